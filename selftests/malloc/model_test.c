// SPDX-License-Identifier: MIT
/* Seeded random use against a model, alone and with threads, trims and forks. */
#include <malloc.h>

#include "lib/harness.h"
#include "malloc/blocks.h"
#include "malloc/model.h"

#define THREADS 4
#define SLOTS 2048
#define GENERATIONS 4
#define STEPS (in_guest() ? 3000 : 8000)

TEST(one_thread)
{
	long before = live_bytes();

	for (uint64_t seed = 1; seed <= 3; seed++)
		exercise(seed, 4 * STEPS);
	EXPECT_EQ(before, live_bytes());
}

/* Any thread takes any slot, so most blocks are freed by another than the one that made them. */
static struct slot {
	pthread_mutex_t lock;
	struct model model;
} slots[SLOTS];

static void *step_shared_slots(void *rng)
{
	for (int i = 0; i < STEPS; i++) {
		struct slot *slot = &slots[rng_below(rng, SLOTS)];

		pthread_mutex_lock(&slot->lock);
		model_step(&slot->model, rng);
		pthread_mutex_unlock(&slot->lock);
		if (!rng_below(rng, 4000))
			malloc_trim(0);
	}
	return NULL;
}

/* In a forked child, a slot that is locked was being changed by a thread that no longer exists. */
static void free_unlocked_slots(void)
{
	for (int i = 0; i < SLOTS; i++)
		if (!pthread_mutex_trylock(&slots[i].lock))
			model_free(&slots[i].model);
}

static void check_in_a_child(void)
{
	pid_t pid = fork();

	if (!pid) {
		free_unlocked_slots();
		exercise(9, 500);
		_exit(0);
	}
	CHECK_OP(wait_for(pid), ==, 0);
}

SCENARIO(share_blocks)
{
	pthread_t threads[THREADS];
	struct rng rngs[THREADS];

	for (int generation = 0; generation < GENERATIONS; generation++) {
		for (int i = 0; i < THREADS; i++) {
			rngs[i].state = generation * THREADS + i;
			threads[i] = start_thread(step_shared_slots, &rngs[i]);
		}
		check_in_a_child();
		for (int i = 0; i < THREADS; i++)
			join_thread(threads[i]);
	}
	free_unlocked_slots();
	CHECK_OP(live_bytes(), <, 64 * KIB);
}

TEST(threads_that_share_blocks_exit_and_fork)
{
	EXPECT_SCENARIO(share_blocks, NULL);
}

TEST(the_same_while_pages_are_released_at_once)
{
	EXPECT_SCENARIO(share_blocks, "delay=0");
}

TEST(the_same_against_the_background_thread)
{
	EXPECT_SCENARIO(share_blocks, "backend=mmap,background=1,delay=0,cache=0");
}

TEST_HARNESS_MAIN
