// SPDX-License-Identifier: MIT
/* jemalloc's calls, alone and mixed with the standard ones. */
#include <karena/mallocx.h>
#include <malloc.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

/* As a program built against jemalloc's own header passes them. */
#define JEMALLOC_ZERO 0x40
#define JEMALLOC_TCACHE_NONE 0x100
#define JEMALLOC_ARENA_0 0x100000

FIXTURE_OF_KINDS(kind);

TEST(flags_have_jemallocs_values)
{
	EXPECT_EQ(JEMALLOC_ZERO, MALLOCX_ZERO);
	EXPECT_EQ(12, MALLOCX_LG_ALIGN(12));
	EXPECT_EQ(12, MALLOCX_ALIGN(4096));
	EXPECT_EQ(JEMALLOC_TCACHE_NONE, MALLOCX_TCACHE_NONE);
	EXPECT_EQ(0x500, MALLOCX_TCACHE(3));
	EXPECT_EQ(JEMALLOC_ARENA_0, MALLOCX_ARENA(0));
}

TEST_F(kind, the_highest_arena_and_tcache_indices_change_no_other_flag)
{
	const int indices = MALLOCX_ARENA(4094) | MALLOCX_TCACHE(4093);
	const int flags = indices | MALLOCX_ALIGN(4096) | MALLOCX_ZERO;
	size_t bytes = variant->bytes;
	void *block;

	EXPECT_EQ(nallocx(bytes, 0), nallocx(bytes, indices));
	free(memset(mallocx(bytes, MALLOCX_ALIGN(4096)), 0xff, bytes));
	block = rallocx(mallocx(bytes, flags), bytes + 5000, flags);
	ASSERT_TRUE(is_aligned(block, 4096));
	EXPECT_TRUE(is_filled(block, 0, sallocx(block, flags)));
	sdallocx(block, bytes + 5000, flags);
}

TEST_F(kind, calls_mix_with_malloc_and_free)
{
	size_t bytes = variant->bytes;
	long before = live_bytes();

	free(mallocx(bytes, 0));
	free(mallocx(bytes, JEMALLOC_TCACHE_NONE | JEMALLOC_ARENA_0));
	free(rallocx(malloc(bytes), 2 * bytes, 0));
	dallocx(malloc(bytes), 0);
	dallocx(realloc(mallocx(bytes, 0), 2 * bytes), JEMALLOC_TCACHE_NONE);
	sdallocx(malloc(bytes), bytes, 0);
	sdallocx(malloc(bytes), nallocx(bytes, 0), 0);
	sdallocx(mallocx(bytes, MALLOCX_ALIGN(4096)), bytes, MALLOCX_ALIGN(4096));
	EXPECT_EQ(before, live_bytes());
}

/* Containers round a capacity up with nallocx() and then use all of it. */
TEST(nallocx_promises_no_more_than_a_block_has)
{
	for (int shift = 0; shift <= 22; shift += shift ? 3 : 4)
		for (size_t bytes = 1; bytes < 80 * MIB; bytes += bytes / 3 + 1) {
			size_t promised = nallocx(bytes, MALLOCX_LG_ALIGN(shift));
			void *block = mallocx(bytes, MALLOCX_LG_ALIGN(shift));

			ASSERT_TRUE(is_aligned(block, (size_t)1 << shift));
			ASSERT_GE(promised, bytes);
			ASSERT_GE(sallocx(block, 0), promised)
			TH_LOG("%zu bytes, shift %d", bytes, shift);
			ASSERT_EQ(malloc_usable_size(block), sallocx(block, 0));
			free(block);
		}
}

TEST(impossible_sizes_fail)
{
	void *block = mallocx(8, 0);

	EXPECT_EQ(0, nallocx(opaque_size(SIZE_MAX), 0));
	EXPECT_EQ(NULL, mallocx(opaque_size(SIZE_MAX), 0));
	EXPECT_EQ(NULL, mallocx(8, MALLOCX_LG_ALIGN(63)));
	EXPECT_EQ(NULL, rallocx(block, opaque_size(SIZE_MAX), 0));
	EXPECT_EQ(sallocx(block, 0), xallocx(block, opaque_size(SIZE_MAX), 0, 0));
	free(block);
}

TEST_F(kind, zero_flag_covers_the_usable_size_and_what_rallocx_adds)
{
	size_t bytes = variant->bytes, usable;
	char *block;

	free(memset(malloc(bytes), 0xff, bytes));
	free(memset(malloc(bytes + bytes / 2), 0xff, bytes + bytes / 2));
	block = mallocx(bytes - 7, MALLOCX_ZERO);
	usable = sallocx(block, 0);
	ASSERT_TRUE(is_filled(block, 0, usable));
	block = rallocx(memset(block, 5, usable), bytes + bytes / 2, MALLOCX_ZERO);
	EXPECT_TRUE(is_filled(block, 5, usable));
	EXPECT_TRUE(is_filled(block + usable, 0, sallocx(block, 0) - usable));
	free(block);
}

TEST(rallocx_keeps_an_alignment)
{
	void *block = memset(mallocx(10, 0), 6, 10);

	for (size_t bytes = 10; bytes < 300 * MIB; bytes *= 3) {
		block = rallocx(block, bytes, MALLOCX_ALIGN(4 * MIB));
		ASSERT_TRUE(is_aligned(block, 4 * MIB));
		ASSERT_TRUE(is_filled(block, 6, 10));
	}
	free(block);
}

TEST_F(kind, xallocx_never_moves_and_tells_the_real_size)
{
	const size_t sizes[] = { variant->bytes * 2, variant->bytes / 2, variant->bytes, 1 };
	char *block = mallocx(variant->bytes, 0);

	block[0] = 8;
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		size_t before = sallocx(block, 0);
		size_t after = xallocx(block, sizes[i], 100, 0);

		EXPECT_EQ(sallocx(block, 0), after);
		EXPECT_TRUE(after >= sizes[i] || after == before);
		block[after - 1] = 1;
	}
	EXPECT_EQ(8, block[0]);
	free(block);
}

TEST_HARNESS_MAIN
