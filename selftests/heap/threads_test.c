// SPDX-License-Identifier: MIT
/* Shared heaps: threads that free each other's blocks, and fork in the midst of them. */
#include "heap/heaps.h"

#define THREADS 4
#define SLOTS 512
#define STEPS 100000
#define FORKS 40

static struct karena_heap *heap;
static size_t *slots[SLOTS];
static bool is_forking;

static void *churn(void *seed)
{
	struct rng rng = { (uintptr_t)seed };

	for (int i = 0; i < STEPS || __atomic_load_n(&is_forking, __ATOMIC_RELAXED); i++) {
		size_t bytes = rng_size(&rng, 4, 13), *block = karena_heap_alloc(heap, bytes);

		CHECK(block);
		*(size_t *)memset(block, (int)bytes, bytes) = bytes;
		block = __atomic_exchange_n(&slots[rng_below(&rng, SLOTS)], block,
					    __ATOMIC_ACQ_REL);
		CHECK(!block || is_filled(block + 1, (int)(*block % 256), *block - sizeof(*block)));
		i % 2 ? free(block) : karena_heap_free(heap, block);
		if (i % 1000 == 0)
			karena_heap_destroy(create_heap(.flags = KARENA_HEAP_SHARED));
	}
	return NULL;
}

static void use_in_child(void *unused)
{
	(void)unused;
	CHECK(karena_heap_alloc(heap, MIB));
	CHECK_WHOLE(heap);
	karena_heap_destroy(create_heap(.flags = KARENA_HEAP_SHARED));
}

static void run(int forks)
{
	pthread_t threads[THREADS];
	struct outcome outcome;

	is_forking = true;
	for (uintptr_t i = 0; i < THREADS; i++)
		threads[i] = start_thread(churn, (void *)i);
	while (forks--) {
		run_function(&outcome, use_in_child, NULL);
		CHECK_OP(outcome.status, ==, 0);
	}
	__atomic_store_n(&is_forking, false, __ATOMIC_RELAXED);
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	CHECK_WHOLE(heap);
	CHECK_OP(usage_of(heap).live_blocks, ==, SLOTS);
}

static void allocate_in_handler(void)
{
	karena_heap_free(heap, karena_heap_alloc(heap, 100));
}

TEST(shared_with_forks)
{
	ASSERT_EQ(0, pthread_atfork(allocate_in_handler, allocate_in_handler, allocate_in_handler));
	heap = create_heap(.flags = KARENA_HEAP_SHARED);
	run(FORKS);
}

TEST(shared_in_real_time)
{
	heap = create_heap(.flags = KARENA_HEAP_SHARED | KARENA_HEAP_REALTIME,
			   .limit_bytes = 4 * MIB);
	run(0);
}

TEST_HARNESS_MAIN
