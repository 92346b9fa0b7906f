// SPDX-License-Identifier: MIT
/* Allocating, resizing, freeing and pausing, with what each refuses. */
#include <sys/resource.h>

#include "gc/probes.h"
#include "lib/harness.h"

#define EXPECT_FAILS(error, failed)      \
	do {                             \
		errno = 0;               \
		EXPECT_TRUE(failed);     \
		EXPECT_EQ(error, errno); \
	} while (0)

static const size_t sizes[] = { 0, 1, 15, 16, 31, 32, 500, 4096, 65535, 65536, MIB, 34 * MIB };
#define SIZES (int)(sizeof(sizes) / sizeof(*sizes))

static char *volatile kept[PROBES];

TEST(blocks_are_aligned_and_zero_when_reused)
{
	struct rng rng = { 1 };

	for (int i = 0; i < 40000; i++) {
		size_t bytes = rng_size(&rng, 1, i % 100 ? 11 : 19);
		char *block = karena_gc_alloc(bytes);
		size_t usable = karena_gc_usable_size(block);

		ASSERT_EQ(0, (uintptr_t)block % 16);
		ASSERT_GE(usable, bytes);
		ASSERT_TRUE(is_filled(block, 0, usable));
		memset(block, 1, usable);
		/* Survivors make the next round reuse scattered slots. */
		kept[rng_below(&rng, PROBES)] = i % 7 ? NULL : block;
	}
	EXPECT_GT(gc_stats().collections, 10);
}

static void keep_middles_and_ends(void)
{
	for (int i = 0; i < SIZES; i++) {
		kept[i] = watched_block(i, sizes[i]) + sizes[i] / 2;
		kept[SIZES + i] = watched_block(SIZES + i, sizes[i]) + sizes[i];
	}
}

TEST(a_pointer_into_a_block_or_just_past_it_keeps_it)
{
	apart(keep_middles_and_ends);
	collect();
	for (int i = 0; i < 2 * SIZES; i++) {
		EXPECT_TRUE(is_intact(i));
		kept[i] = NULL;
	}
	collect();
	for (int i = 0; i < 2 * SIZES; i++)
		EXPECT_FALSE(is_alive(i));
}

static void hold_in_last_words(void)
{
	for (int i = 3; i < SIZES; i++) {
		size_t last = sizes[i] / sizeof(void *) - 1;
		void **scanned = karena_gc_alloc(sizes[i]),
		     **leaf = karena_gc_alloc_noscan(sizes[i]);

		scanned[last] = watched_block(i, 8);
		leaf[last] = watched_block(SIZES + i, 8);
		kept[i] = (char *)scanned;
		kept[SIZES + i] = (char *)leaf;
	}
}

TEST(only_scanned_blocks_keep_others)
{
	apart(hold_in_last_words);
	collect();
	for (int i = 3; i < SIZES; i++) {
		EXPECT_TRUE(is_intact(i));
		EXPECT_FALSE(is_alive(SIZES + i));
	}
}

static uintptr_t hidden[2];

static void make_root_blocks(void)
{
	for (int i = 0; i < 2; i++) {
		void **block = karena_gc_realloc(karena_gc_alloc_root(8), i ? MIB : 100);

		*block = watched_block(i, 8);
		hidden[i] = ~(uintptr_t)block;
	}
}

static void free_root_blocks(void)
{
	for (int i = 0; i < 2; i++)
		karena_gc_free((void *)~hidden[i]);
}

TEST(a_root_block_lives_until_it_is_freed)
{
	apart(make_root_blocks);
	/* More collections than there are values of a mark. */
	for (int i = 0; i < 300; i++)
		collect();
	EXPECT_TRUE(is_intact(0) && is_intact(1));
	apart(free_root_blocks);
	collect();
	EXPECT_FALSE(is_alive(0) || is_alive(1));
}

TEST(resizing_keeps_contents_and_zeroes_the_rest)
{
	struct rng rng = { 2 };
	char *block = NULL;
	size_t bytes = 0;

	for (int i = 0; i < 3000; i++) {
		size_t next = i % 3 ? rng_between(&rng, bytes * 3 / 4 + 1, bytes * 5 / 4 + 1) :
				      rng_size(&rng, 0, 19);
		size_t common = next < bytes ? next : bytes;

		block = karena_gc_realloc(block, next);
		ASSERT_TRUE(is_filled(block, 7, common));
		ASSERT_TRUE(is_filled(block + common, 0, next - common));
		memset(block, 7, next);
		bytes = next;
	}
	EXPECT_EQ(NULL, karena_gc_realloc(block, 0));
}

TEST(growing_in_small_steps_copies_little)
{
	char *block = NULL;

	for (size_t bytes = 64; bytes <= 16 * MIB; bytes += 64)
		block = karena_gc_realloc(block, bytes);
	EXPECT_LT(gc_stats().total_allocated_bytes, 8 * 16 * MIB);
}

TEST(what_is_freed_early_is_reused_without_collecting)
{
	static void *blocks[5000];
	struct rng rng = { 3 };

	karena_gc_pause();
	for (int i = 0; i < 1000000; i++) {
		/* First in bursts, and then at random. */
		size_t index = i < 500000 ? (size_t)i % 100 : rng_below(&rng, 5000);

		karena_gc_free(blocks[index]);
		blocks[index] = karena_gc_alloc(i % 10000 ? 100 : 100000);
		ASSERT_TRUE(is_filled(blocks[index], 0, 100));
		memset(blocks[index], 1, 100);
	}
	EXPECT_LT(gc_stats().heap_bytes, 2 * MIB);
}

TEST(base_and_size_know_only_collected_blocks)
{
	char *small = karena_gc_alloc(100), *large = karena_gc_alloc_noscan(5 * MIB);
	char *plain = malloc(100);

	EXPECT_EQ(small, karena_gc_base(small + 100));
	EXPECT_EQ(large, karena_gc_base(large + 5 * MIB));
	EXPECT_EQ(NULL, karena_gc_base(plain));
	EXPECT_EQ(NULL, karena_gc_base(NULL));
	EXPECT_EQ(NULL, karena_gc_base((void *)-1));
	EXPECT_EQ(NULL, karena_gc_base(small + 4 * GIB));
	EXPECT_EQ(0, karena_gc_usable_size(small + 1));
	EXPECT_EQ(0, karena_gc_usable_size(plain));
	EXPECT_EQ(0, karena_gc_usable_size(NULL));
	free(plain);
}

static void make_garbage(size_t bytes)
{
	for (; bytes; bytes -= 64)
		CHECK(karena_gc_alloc(60));
}

TEST(pauses_nest)
{
	karena_gc_resume();
	karena_gc_pause();
	karena_gc_pause();
	karena_gc_resume();
	make_garbage(16 * MIB);
	EXPECT_TRUE(karena_gc_is_paused());
	EXPECT_FAILS(EBUSY, karena_gc_collect() == -1);
	EXPECT_EQ(0, gc_stats().collections);
	karena_gc_resume();
	make_garbage(MIB);
	EXPECT_GT(gc_stats().collections, 0);
}

TEST(the_heap_levels_off_and_the_figures_add_up)
{
	struct karena_gc_stats stats;

	kept[0] = karena_gc_alloc_noscan(4 * MIB);
	make_garbage(256 * MIB);
	EXPECT_LT(gc_stats().heap_bytes, 12 * MIB);
	collect();
	stats = gc_stats();
	/* The kept block has a byte past its end, and so one more page. */
	EXPECT_LT(stats.live_bytes - 4 * MIB, 60 * KIB + (size_t)getpagesize());
	EXPECT_LT(stats.total_allocated_bytes - 260 * MIB, 2 * MIB);
	EXPECT_LT(stats.heap_bytes, 5 * MIB);
	EXPECT_GT(stats.total_pause_ns, stats.longest_pause_ns);
	EXPECT_EQ(0, stats.failed_collections);
	EXPECT_FAILS(EINVAL, karena_gc_stats(NULL) == -1);
}

TEST(garbage_of_one_size_makes_room_for_another)
{
	for (size_t bytes = 16; bytes <= MIB; bytes += bytes / 4)
		for (size_t total = 0; total < 4 * MIB; total += bytes) {
			ASSERT_NE(NULL, karena_gc_alloc(bytes));
			if (bytes > KIB)
				ASSERT_LT(gc_stats().heap_bytes, 8 * MIB);
		}
}

static void *give_reserve(size_t size)
{
	return size == SIZE_MAX ? (void *)kept : NULL;
}

TEST(impossible_sizes_fail)
{
	char *block = karena_gc_alloc(1);

	EXPECT_FAILS(ENOMEM, !karena_gc_alloc(SIZE_MAX));
	EXPECT_FAILS(ENOMEM, !karena_gc_alloc_noscan((size_t)1 << 47));
	EXPECT_FAILS(ENOMEM, !karena_gc_realloc(block, SIZE_MAX));
	EXPECT_EQ(block, karena_gc_base(block));
	karena_gc_set_oom_handler(give_reserve);
	EXPECT_EQ((void *)kept, karena_gc_alloc(SIZE_MAX));
}

static void *lift_heap_limit(size_t size)
{
	karena_gc_set_heap_limit(0);
	return karena_gc_alloc(size);
}

TEST(a_resized_block_moves_to_what_the_handler_returns)
{
	char *block = memset(karena_gc_alloc(100), 7, 100);

	karena_gc_set_heap_limit(MIB);
	karena_gc_set_oom_handler(lift_heap_limit);
	ASSERT_NE(NULL, block = karena_gc_realloc(block, 2 * MIB));
	EXPECT_TRUE(is_filled(block, 7, 100));
}

static size_t filled_bytes;

static void fill_until_failure(void)
{
	void **head = NULL, **next;

	for (filled_bytes = 0; (next = karena_gc_alloc(1000)); filled_bytes += 1024) {
		*next = head;
		head = next;
	}
	CHECK_OP(errno, ==, ENOMEM);
	for (size_t left = filled_bytes; left; left -= 1024, head = *head)
		CHECK(head);
}

/* Each round needs all that the last one left as garbage. */
static void check_fills_repeatedly(size_t least_bytes)
{
	for (int round = 0; round < 3; round++) {
		apart(fill_until_failure);
		CHECK_OP(filled_bytes, >, least_bytes);
	}
	CHECK(karena_gc_alloc(least_bytes / 2));
}

SCENARIO(limit_option)
{
	check_fills_repeatedly(28 * MIB);
}

SCENARIO(address_limit)
{
	CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){ 128 * MIB, 128 * MIB }));
	check_fills_repeatedly(64 * MIB);
}

TEST(the_heap_limit_holds)
{
	karena_gc_set_heap_limit(16 * MIB);
	check_fills_repeatedly(14 * MIB);
	EXPECT_LE(filled_bytes, 16 * MIB);
	EXPECT_FAILS(ENOMEM, !karena_gc_alloc(16 * MIB));
	karena_gc_set_heap_limit(0);
	EXPECT_NE(NULL, karena_gc_alloc(16 * MIB));
}

TEST(it_collects_before_it_fails)
{
	EXPECT_SCENARIO(limit_option, "limit=32M");
}

TEST(it_collects_before_it_runs_out_of_addresses)
{
	EXPECT_SCENARIO(address_limit, NULL);
}

static void free_twice(void *bytes)
{
	void *block = karena_gc_alloc((size_t)bytes);

	karena_gc_free(block);
	karena_gc_free(block);
}

static void free_interior(void *bytes)
{
	karena_gc_free((char *)karena_gc_alloc((size_t)bytes) + 16);
}

static void free_block_of_malloc(void *bytes)
{
	kept[0] = malloc((size_t)bytes);
	karena_gc_free(kept[0]);
}

static void give_to_free(void *bytes)
{
	free(karena_gc_alloc((size_t)bytes));
}

static void give_to_realloc(void *bytes)
{
	kept[0] = realloc(karena_gc_alloc((size_t)bytes), 10);
}

TEST(misuse_aborts)
{
	void (*const misuses[])(void *) = { free_twice, free_interior, free_block_of_malloc,
					    give_to_free, give_to_realloc };
	const size_t bytes[] = { 100, 40000, MIB, 40 * MIB };
	struct outcome outcome;

	for (int i = 0; i < 5; i++) {
		for (int j = 0; j < 4; j++) {
			run_function(&outcome, misuses[i], (void *)bytes[j]);
			EXPECT_EQ(SIGABRT, outcome.signal);
			EXPECT_CONTAINS(outcome.err,
					i ? "karena: invalid free" : "karena: double free");
		}
	}
}

TEST_HARNESS_MAIN
