// SPDX-License-Identifier: MIT
/* The large blocks that a thread keeps for its next requests behave as if they were freed. */
#include <karena/mallocx.h>
#include <malloc.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define SLEEPERS 64
#define BIG_BYTES (12 * MIB)
#define TIMEOUT_MS 30000
#define WARM_UP_COUNT 2000

/* Frees a written block of @bytes after many more of that size, so that the thread keeps it. */
static void *keep_block(size_t bytes)
{
	void *block;

	for (int turn = 0; turn < WARM_UP_COUNT; turn++)
		free(opaque(malloc(bytes)));
	block = memset(malloc(bytes), 'x', bytes);
	free(opaque(block));
	return block;
}

TEST(a_kept_block_serves_the_next_request_of_its_size)
{
	void *kept = keep_block(LARGE_BYTES), *larger = malloc(2 * LARGE_BYTES);
	void *smaller = malloc(LARGE_BYTES / 2), *same = malloc(LARGE_BYTES);

	EXPECT_NE(kept, larger);
	EXPECT_NE(kept, smaller);
	EXPECT_EQ(kept, same);
	EXPECT_EQ(nallocx(LARGE_BYTES, 0), malloc_usable_size(same));
	free(larger);
	free(smaller);
	free(same);
}

TEST(a_kept_block_is_not_live)
{
	long before = live_bytes();

	EXPECT_EQ(0, malloc_usable_size(keep_block(MIB)));
	EXPECT_EQ(before, live_bytes());
}

TEST(calloc_clears_a_kept_block)
{
	void *kept = keep_block(LARGE_BYTES);
	char *block = calloc(1, LARGE_BYTES);

	EXPECT_EQ(kept, block);
	for (size_t at = 0; at < LARGE_BYTES; at++)
		CHECK(!block[at]);
	free(block);
}

TEST(a_kept_block_is_passed_over_if_it_is_not_aligned)
{
	for (size_t align = 4 * KIB; align <= 8 * MIB; align *= 2) {
		void *block;

		keep_block(LARGE_BYTES);
		block = memalign(align, LARGE_BYTES);
		EXPECT_TRUE(is_aligned(block, align));
		free(block);
	}
}

static void free_a_kept_block(void *unused)
{
	(void)unused;
	free(keep_block(LARGE_BYTES));
}

TEST(freeing_a_kept_block_is_a_double_free)
{
	struct outcome child;

	run_function(&child, free_a_kept_block, NULL);
	EXPECT_EQ(SIGABRT, child.signal);
	EXPECT_NE(NULL, strstr(child.err, "karena: double free"));
}

static pthread_barrier_t barrier;

static void *keep_and_sleep(void *unused)
{
	pthread_barrier_wait(&barrier);
	keep_block(LARGE_BYTES);
	keep_block(MIB);
	pthread_barrier_wait(&barrier);
	pause();
	return unused;
}

TEST(many_sleeping_threads_keep_little_between_them)
{
	long before;

	pthread_barrier_init(&barrier, NULL, SLEEPERS + 1);
	for (int i = 0; i < SLEEPERS; i++)
		start_thread(keep_and_sleep, NULL);
	before = rss_bytes();
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	malloc_trim(0);
	EXPECT_LT(rss_bytes() - before, 10 * MIB);
}

TEST(trim_returns_a_kept_block)
{
	long before;

	keep_block(MIB);
	before = rss_bytes();
	malloc_trim(0);
	EXPECT_LT(rss_bytes(), before - MIB / 2);
}

/* One turn is no evidence of reuse, so the span is free for a block of any size. */
TEST(a_block_of_a_size_that_is_seldom_used_is_not_kept)
{
	uintptr_t address = 0;
	char *smaller;

	for (int turn = 0; turn < 3; turn++) {
		void *block = malloc(LARGE_BYTES);

		address = (uintptr_t)block;
		free(block);
	}
	smaller = malloc(LARGE_BYTES / 2);
	EXPECT_EQ(address / getpagesize(), (uintptr_t)smaller / getpagesize());
	free(smaller);
}

/* Too large for a thread's cache, so it becomes the shard's spare block. */
SCENARIO(loop_over_a_big_temporary)
{
	long old_live_bytes = live_bytes(), limit_bytes = rss_bytes() + BIG_BYTES / 2;
	char *block = keep_block(BIG_BYTES);
	struct outcome child;

	CHECK_OP(malloc_usable_size(block), ==, 0);
	CHECK_OP(live_bytes(), ==, old_live_bytes);
	run_function(&child, free, block);
	CHECK(child.signal == SIGABRT && strstr(child.err, "karena: double free"));
	keep_block(BIG_BYTES);
	block = calloc(1, BIG_BYTES);
	CHECK(is_filled(block, 0, BIG_BYTES));
	free(block);
	keep_block(BIG_BYTES);
	CHECK_OP(wait_for_rss_below(limit_bytes, TIMEOUT_MS), <, limit_bytes);
}

TEST(a_big_temporary_behaves_as_freed_and_goes_by_age)
{
	EXPECT_SCENARIO(loop_over_a_big_temporary, "backend=mmap,background=1,delay=200ms");
}

TEST_HARNESS_MAIN
