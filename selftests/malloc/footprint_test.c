// SPDX-License-Identifier: MIT
/* How much memory stays, and how often it is faulted in or copied. */
#include <malloc.h>
#include <sys/prctl.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define THREADS 8

static pthread_barrier_t barrier;

static void *fill_free_and_sleep(void *rng)
{
	size_t capacity = 150000;
	struct blocks blocks = blocks_make(capacity);

	blocks_fill_mixed(&blocks, rng, 512 * MIB / THREADS);
	pthread_barrier_wait(&barrier);
	rng_shuffle(rng, blocks.items, blocks.count);
	blocks_free(&blocks);
	munmap(blocks.items, capacity * sizeof(void *));
	pthread_barrier_wait(&barrier);
	pause();
	return NULL;
}

TEST(trim_empties_the_heap_of_sleeping_threads)
{
	static struct rng rngs[THREADS];

	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++) {
		rngs[i].state = i;
		start_thread(fill_free_and_sleep, &rngs[i]);
	}
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	EXPECT_GE(peak_rss_bytes(), 500 * MIB);
	malloc_trim(0);
	EXPECT_LT(rss_bytes(), 16 * MIB);
}

static long pages_touched(const void *block, size_t bytes)
{
	uintptr_t page = getpagesize();

	return (long)(((uintptr_t)block + bytes - 1) / page - (uintptr_t)block / page + 1);
}

TEST(trim_leaves_little_more_than_the_pages_of_survivors)
{
	struct blocks blocks = blocks_make(100000);
	struct rng rng = { 1 };
	long before = rss_bytes(), pages = 0;

	while (blocks.count < blocks.capacity)
		blocks_add(&blocks, rng_between(&rng, 512, 2 * KIB));
	rng_shuffle(&rng, blocks.items, blocks.count);
	for (size_t i = 0; i < blocks.count; i++)
		if (i % 100)
			free(blocks.items[i]);
		else
			pages +=
				pages_touched(blocks.items[i], malloc_usable_size(blocks.items[i]));
	malloc_trim(0);
	EXPECT_LT(rss_bytes() - before, pages * getpagesize() * 5 / 4 + 3 * MIB);
	for (size_t i = 0; i < blocks.count; i += 100)
		ASSERT_EQ(1, *(char *)blocks.items[i]);
}

SCENARIO(reuse_one_mib)
{
	long faults;

	/* Until the thread's cache has grown to hold it. */
	for (int turn = 0; turn < 2000; turn++)
		free(touch(malloc(MIB), MIB));
	faults = page_faults();
	for (int turn = 0; turn < 1000; turn++)
		free(touch(malloc(MIB), MIB));
	CHECK_OP(page_faults() - faults, <, 32);
}

/* Huge pages would hide the faults. */
TEST(a_block_in_steady_reuse_is_not_faulted_again)
{
	ASSERT_EQ(0, prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
	EXPECT_SCENARIO(reuse_one_mib, NULL);
}

/* A count of bytes moved stands in for time. Other blocks get in the way of growing in place. */
TEST(growing_by_8_bytes_moves_a_linear_amount)
{
	struct blocks obstacles = blocks_make(1000);
	size_t final_bytes = 4 * MIB, moved_bytes = 0;
	uint64_t *block = NULL;

	for (size_t bytes = 8; bytes <= final_bytes; bytes += 8) {
		uintptr_t before = (uintptr_t)block;

		block = realloc(block, bytes);
		CHECK(block);
		block[bytes / 8 - 1] = bytes;
		if ((uintptr_t)block != before)
			moved_bytes += bytes - 8;
		if (bytes % (32 * KIB) == 0)
			blocks_add(&obstacles, 100 * KIB);
	}
	EXPECT_LT(moved_bytes, 16 * final_bytes);
	for (size_t bytes = 8; bytes <= final_bytes; bytes += 8)
		CHECK_OP(block[bytes / 8 - 1], ==, bytes);
	free(block);
}

TEST(growing_a_full_400_mib_block_does_not_double_the_peak)
{
	char *block = touch(malloc(400 * MIB), 400 * MIB);
	long faults = page_faults();

	for (size_t bytes = 400 * MIB + 8; bytes < 400 * MIB + 80000; bytes += 8)
		block = realloc(block, bytes);
	for (size_t bytes = 450 * MIB; bytes <= 900 * MIB; bytes += 150 * MIB)
		block = realloc(block, bytes);
	ASSERT_NE(NULL, block);
	EXPECT_LT(peak_rss_bytes(), 420 * MIB);
	EXPECT_LT(page_faults() - faults, 1000);
	for (size_t at = 0; at < 400 * MIB; at += MIB)
		ASSERT_EQ(1, block[at]);

	block = realloc(block, 40 * MIB);
	malloc_trim(0);
	EXPECT_LT(rss_bytes(), 50 * MIB);
	free(block);
}

TEST_HARNESS_MAIN
