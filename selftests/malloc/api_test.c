// SPDX-License-Identifier: MIT
/* malloc, calloc, realloc and free, with glibc's edge cases. */
#include <dlfcn.h>
#include <karena/karena.h>
#include <karena/mallocx.h>
#include <malloc.h>
#include <sys/param.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

static const size_t impossible[] = {
	SIZE_MAX,    SIZE_MAX - 15,   SIZE_MAX - 4095, SIZE_MAX - 2 * MIB, (size_t)PTRDIFF_MAX + 1,
	PTRDIFF_MAX, (size_t)1 << 60,
};

#define EXPECT_NO_MEMORY(call)            \
	do {                              \
		errno = 0;                \
		EXPECT_EQ(NULL, call);    \
		EXPECT_EQ(ENOMEM, errno); \
	} while (0)

FIXTURE_OF_KINDS(kind);

/* Were this to fail, all the other tests would be testing something else. */
TEST(malloc_is_karenas_on_the_backend_asked_for)
{
	const char *options = getenv("KARENA_OPTIONS");
	Dl_info symbol;

	ASSERT_NE(0, dladdr(dlsym(RTLD_DEFAULT, "malloc"), &symbol));
	EXPECT_CONTAINS(symbol.dli_fname, "libkarena");
	EXPECT_STREQ(KARENA_VERSION, karena_version());
	if (options && strstr(options, "backend="))
		EXPECT_CONTAINS(options, karena_backend());
}

TEST(zero_bytes_give_distinct_blocks)
{
	void *blocks[] = { malloc(0), malloc(0), calloc(0, 8), calloc(8, 0), realloc(NULL, 0) };

	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
		EXPECT_NE(NULL, blocks[i]);
		for (size_t j = 0; j < i; j++)
			EXPECT_NE(blocks[j], blocks[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		free(blocks[i]);
}

TEST(null_is_accepted)
{
	errno = EXDEV;
	free(NULL);
	free_sized(NULL, 0);
	free_aligned_sized(NULL, 64, 0);
	EXPECT_EQ(0, malloc_usable_size(NULL));
	EXPECT_EQ(EXDEV, errno);
}

TEST(every_size_is_aligned_and_not_much_too_large)
{
	for (size_t bytes = 1; bytes <= 2 * SMALL_MAX_BYTES; bytes += bytes < 4 * KIB ? 1 : 15) {
		/* A large block is whole pages. */
		size_t pages_bytes = bytes > SMALL_MAX_BYTES ? roundup(bytes, getpagesize()) : 0;
		void *block = malloc(bytes);

		ASSERT_TRUE(is_aligned(block, 16));
		ASSERT_GE(malloc_usable_size(block), bytes);
		ASSERT_LE(malloc_usable_size(block), MAX(bytes + bytes / 4 + 32, pages_bytes));
		free(block);
	}
}

static void fill_usable_size_among_neighbours(size_t bytes)
{
	void *blocks[3];

	for (int i = 0; i < 3; i++) {
		blocks[i] = malloc(bytes);
		CHECK_OP(malloc_usable_size(blocks[i]), >=, bytes);
	}
	for (int i = 0; i < 3; i++)
		memset(blocks[i], 0xf0 + i, malloc_usable_size(blocks[i]));
	for (int i = 0; i < 3; i++) {
		CHECK(is_filled(blocks[i], 0xf0 + i, malloc_usable_size(blocks[i])));
		free(blocks[i]);
	}
}

TEST(writing_all_of_the_usable_size_harms_nothing)
{
	for (size_t bytes = 1; bytes < MIB; bytes += bytes / 7 + 1)
		fill_usable_size_among_neighbours(bytes);
	for (int offset = -16; offset <= 16; offset += 8)
		fill_usable_size_among_neighbours(SMALL_MAX_BYTES + offset);
	fill_usable_size_among_neighbours(LARGE_MAX_BYTES + 1);
	exercise(1, 2000);
}

TEST(sizes_around_the_huge_bound_work)
{
	for (long offset = -8 * KIB; offset <= 8 * KIB;
	     offset += offset > -40 && offset < 40 ? 8 : 1020) {
		char *block = malloc(LARGE_MAX_BYTES + offset);
		size_t usable = malloc_usable_size(block);

		ASSERT_GE((long)usable, LARGE_MAX_BYTES + offset);
		block[0] = block[usable - 1] = 1;
		free(block);
	}
}

TEST(impossible_sizes_fail_with_enomem)
{
	for (size_t i = 0; i < ARRAY_SIZE(impossible); i++) {
		size_t bytes = opaque_size(impossible[i]);

		EXPECT_NO_MEMORY(malloc(bytes));
		EXPECT_NO_MEMORY(calloc(1, bytes));
		EXPECT_NO_MEMORY(realloc(NULL, bytes));
		EXPECT_NO_MEMORY(memalign(64, bytes));
		EXPECT_NO_MEMORY(aligned_alloc(4 * MIB, bytes));
		EXPECT_NO_MEMORY(valloc(bytes));
		EXPECT_NO_MEMORY(pvalloc(bytes));
	}
}

TEST(products_that_overflow_fail_with_enomem)
{
	size_t half = opaque_size((size_t)1 << 32);

	EXPECT_NO_MEMORY(calloc(half, half));
	EXPECT_NO_MEMORY(calloc(opaque_size(SIZE_MAX / 2 + 2), 2));
	EXPECT_NO_MEMORY(reallocarray(NULL, half, half));
}

TEST_F(kind, failed_realloc_leaves_the_block_alone)
{
	char *block = malloc(variant->bytes);

	memset(block, 7, SMALL_BYTES);
	for (size_t i = 0; i < ARRAY_SIZE(impossible); i++)
		EXPECT_NO_MEMORY(realloc(opaque(block), opaque_size(impossible[i])));
	EXPECT_TRUE(is_filled(block, 7, SMALL_BYTES));
	EXPECT_GE(malloc_usable_size(block), variant->bytes);
	free(block);
}

TEST_F(kind, every_way_to_free_frees_and_keeps_errno)
{
	long before = live_bytes();
	void *blocks[] = { malloc(variant->bytes), malloc(variant->bytes), malloc(variant->bytes),
			   aligned_alloc(4096, variant->bytes) };

	errno = EXDEV;
	free(blocks[0]);
	EXPECT_EQ(NULL, realloc(blocks[1], 0));
	free_sized(blocks[2], variant->bytes);
	free_aligned_sized(blocks[3], 4096, variant->bytes);
	EXPECT_EQ(EXDEV, errno);
	EXPECT_EQ(before, live_bytes());
}

TEST_F(kind, free_sized_takes_the_size_last_asked_of_realloc)
{
	long before = live_bytes();
	size_t bytes = variant->bytes * 2 / 3;

	free_sized(realloc(malloc(variant->bytes), bytes), bytes);
	EXPECT_EQ(before, live_bytes());
}

TEST_F(kind, calloc_zeroes_memory_that_was_used)
{
	for (int turn = 0; turn < 3; turn++) {
		void *block = calloc(variant->bytes / 8, 8);

		ASSERT_TRUE(is_filled(block, 0, variant->bytes));
		memset(block, 0xff, variant->bytes);
		free(block);
		if (turn == 1)
			malloc_trim(0);
	}
}

TEST(calloc_touches_no_fresh_page)
{
	long before = rss_bytes();
	void *blocks[] = { calloc(1, 24 * MIB), calloc(1, 256 * MIB) };

	EXPECT_LT(rss_bytes() - before, 6 * MIB);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
		EXPECT_NE(NULL, blocks[i]);
		free(blocks[i]);
	}
}

TEST(realloc_keeps_the_contents_between_any_two_kinds)
{
	static const size_t sizes[] = {
		1, 24, 5000, SMALL_MAX_BYTES, SMALL_MAX_BYTES + 1, 3 * MIB, HUGE_BYTES, 70 * MIB
	};

	for (size_t from = 0; from < ARRAY_SIZE(sizes); from++)
		for (size_t to = 0; to < ARRAY_SIZE(sizes); to++) {
			size_t kept = sizes[from < to ? from : to];
			size_t head = kept < 70000 ? kept : 70000;
			char *block = malloc(sizes[from]), mark = (char)(from * 8 + to + 1);

			memset(block, mark, head);
			block[kept - 1] = mark;
			block = realloc(block, sizes[to]);
			ASSERT_GE(malloc_usable_size(block), sizes[to]);
			ASSERT_TRUE(is_filled(block, mark, head));
			ASSERT_EQ(mark, block[kept - 1]);
			free(block);
		}
}

TEST(realloc_keeps_bytes_written_up_to_the_usable_size)
{
	for (size_t bytes = 1; bytes < MIB; bytes = bytes * 3 + 1) {
		void *block = malloc(bytes);
		size_t usable = malloc_usable_size(block);

		block = realloc(memset(block, 9, usable), usable * 4);
		EXPECT_TRUE(is_filled(block, 9, usable));
		free(block);
	}
}

TEST(large_blocks_shrink_and_grow_back_in_place)
{
	void *block = malloc(8 * MIB);
	uintptr_t address = (uintptr_t)block;

	block = realloc(block, 2 * MIB);
	EXPECT_EQ(address, (uintptr_t)block);
	EXPECT_LT(malloc_usable_size(block), 3 * MIB);
	block = realloc(block, 8 * MIB);
	EXPECT_EQ(address, (uintptr_t)block);
	free(block);
}

TEST(freed_neighbours_coalesce)
{
	struct blocks blocks = blocks_make(256);
	struct karena_stats before, after;
	struct rng rng = { 1 };

	/* Without coalescing, each round would need addresses of its own. */
	for (size_t bytes = 128 * KIB; bytes <= 8 * MIB; bytes *= 2) {
		blocks_fill(&blocks, bytes, 24 * MIB);
		ASSERT_EQ(0, karena_stats(bytes == 128 * KIB ? &before : &after));
		rng_shuffle(&rng, blocks.items, blocks.count);
		blocks_free(&blocks);
	}
	EXPECT_LE(after.mapped_bytes, before.mapped_bytes + 64 * MIB);
	EXPECT_LT(peak_rss_bytes(), 2 * 24 * MIB);
}

TEST(libc_allocates_from_the_same_heap)
{
	long before = live_bytes();
	char *copy = strdup("karena");

	EXPECT_GT(live_bytes(), before);
	copy = reallocarray(copy, 100, 10);
	EXPECT_STREQ("karena", copy);
	free(copy);
	EXPECT_EQ(before, live_bytes());
}

TEST_HARNESS_MAIN
