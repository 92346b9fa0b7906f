// SPDX-License-Identifier: MIT
/* How much a program may allocate between two collections. */
#include "gc/probes.h"
#include "lib/harness.h"

#define MAX_THREADS 64

static pthread_barrier_t barrier;

/* Returns the bytes requested up to the next collection. */
static long allocate_until_collection(void)
{
	uint64_t collection_count = gc_stats().collections;
	long bytes = 0;

	for (; gc_stats().collections == collection_count; bytes += KIB)
		CHECK(karena_gc_alloc_noscan(KIB - 1));
	return bytes;
}

static long measure_budget(void)
{
	allocate_until_collection();
	return allocate_until_collection();
}

TEST(a_dead_large_block_adds_no_budget)
{
	void *block = karena_gc_alloc_noscan(6 * MIB);

	ASSERT_NE(NULL, block);
	ASSERT_EQ(0, karena_gc_collect());
	karena_gc_free(block);
	EXPECT_LT(measure_budget(), 3 * MIB);
}

static void *wait_at_barrier(void *unused)
{
	pthread_barrier_wait(&barrier);
	return unused;
}

static long measure_budget_with_threads(int thread_count)
{
	pthread_t threads[MAX_THREADS];
	long bytes;

	CHECK_OP(pthread_barrier_init(&barrier, NULL, thread_count + 1), ==, 0);
	for (int i = 0; i < thread_count; i++)
		threads[i] = start_thread(wait_at_barrier, NULL);
	bytes = measure_budget();
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < thread_count; i++)
		join_thread(threads[i]);
	pthread_barrier_destroy(&barrier);
	return bytes;
}

TEST(each_thread_adds_to_the_budget_up_to_a_limit)
{
	long single_bytes = measure_budget_with_threads(0);

	EXPECT_GT(measure_budget_with_threads(16), single_bytes + MIB);
	EXPECT_LT(measure_budget_with_threads(MAX_THREADS), single_bytes + 4 * MIB);
}

TEST_HARNESS_MAIN
