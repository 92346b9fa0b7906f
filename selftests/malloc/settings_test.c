// SPDX-License-Identifier: MIT
/* karena_set(): options that change while the heap is in use. */
#include <karena/heap.h>
#include <karena/karena.h>
#include <stdatomic.h>

#include "lib/harness.h"
#include "lib/heap_check.h"
#include "lib/rng.h"

#define THREAD_COUNT 4
#define SLOT_COUNT 16
#define STEP_COUNT 2000

static bool can_allocate(size_t bytes)
{
	void *block = malloc(bytes);

	free(block);
	return block;
}

SCENARIO(set_and_remove_a_limit)
{
	void *span = malloc(20 * MIB), *mapping = malloc(40 * MIB);

	CHECK(karena_set("limit=50M") == -1 && errno == EBUSY);
	CHECK(can_allocate(100 * MIB));
	CHECK(!karena_set("limit=80M"));
	check_heap();
	CHECK(can_allocate(10 * MIB) && !can_allocate(30 * MIB));
	free(span);
	free(mapping);
	CHECK(can_allocate(70 * MIB) && !can_allocate(90 * MIB));
	CHECK(!karena_set("limit=off") && can_allocate(90 * MIB));
	check_heap();
}

TEST(a_new_limit_counts_what_is_in_use)
{
	EXPECT_SCENARIO(set_and_remove_a_limit, NULL);
}

SCENARIO(pass_invalid_settings)
{
	static const char *const texts[] = {
		NULL,	       "limit=10M,delay=soon", "limit=10M,check=1",
		"limit=10M,x", "limit=10M,sample=2G",  "limit"
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		CHECK(karena_set(texts[i]) == -1 && errno == EINVAL);
		CHECK(can_allocate(20 * MIB));
	}
	CHECK(!karena_set("") && !karena_set(" Limit = 10 M\r\n\r\n") && !can_allocate(20 * MIB));
}

TEST(an_invalid_item_changes_nothing)
{
	EXPECT_SCENARIO(pass_invalid_settings, NULL);
}

static atomic_int running_count = THREAD_COUNT;

static void *churn_blocks(void *seed)
{
	struct karena_heap *heap = karena_heap_create(NULL);
	struct rng rng = { (uintptr_t)seed };
	void *blocks[SLOT_COUNT] = {};

	CHECK(heap);
	for (int step = 0; step < STEP_COUNT; step++) {
		size_t index = rng_below(&rng, SLOT_COUNT), bytes = rng_size(&rng, 4, 20);

		free(blocks[index]);
		blocks[index] = index % 2 ? malloc(bytes) : karena_heap_alloc(heap, bytes);
		CHECK(blocks[index]);
	}
	for (int i = 0; i < SLOT_COUNT; i++)
		free(blocks[i]);
	karena_heap_destroy(heap);
	running_count--;
	return NULL;
}

SCENARIO(toggle_settings_under_load)
{
	pthread_t threads[THREAD_COUNT];

	for (uintptr_t i = 0; i < THREAD_COUNT; i++)
		threads[i] = start_thread(churn_blocks, (void *)i);
	while (running_count) {
		CHECK(!karena_set("limit=4G,delay=0,cache=0"));
		CHECK(!karena_set("limit=0,delay=1s,cache=64M"));
		usleep(100);
	}
	for (int i = 0; i < THREAD_COUNT; i++)
		join_thread(threads[i]);
	CHECK(!karena_set("limit=200M"));
	check_heap();
	CHECK(can_allocate(160 * MIB) && !can_allocate(200 * MIB));
}

TEST(changes_under_load_keep_the_accounting_exact)
{
	EXPECT_SCENARIO(toggle_settings_under_load, NULL);
}

TEST_HARNESS_MAIN
