// SPDX-License-Identifier: MIT
/*
 * With the delay at zero, threads, forks, exits, exec and mlockall race the worker, the shrinker
 * and trims over checksummed blocks. TEST_ROUNDS makes it longer, and TEST_HIGH is a memory.high
 * for it.
 */
#include "module/module.h"

#include <malloc.h>

#define THREADS 3
#define SLOTS 192
#define STEPS 400 /* in the life of a thread */
#define DEFAULT_ROUNDS 12
#define STRIDE 512 /* every page of a block holds several marks */

struct block {
	size_t bytes;
	uint64_t key;
};

/* Threads take blocks out of these and put others in, so most frees cross threads. */
static struct block *slots[SLOTS];

static uint64_t *word_at(const struct block *block, size_t offset)
{
	return (uint64_t *)((char *)block + offset);
}

static struct block *mark(struct block *block, size_t bytes, uint64_t key)
{
	CHECK(block);
	*block = (struct block){ bytes, key | 1 };
	for (size_t at = STRIDE; at + sizeof(key) <= bytes; at += STRIDE)
		*word_at(block, at) = block->key + 2 * at;
	return block;
}

static void verify(const struct block *block, size_t bytes)
{
	CHECK(block->key & 1);
	for (size_t at = STRIDE; at + sizeof(block->key) <= bytes; at += STRIDE)
		CHECK(*word_at(block, at) == block->key + 2 * at);
}

static struct block *renew(struct rng *rng, struct block *old)
{
	size_t bytes = rng_size(rng, 4, rng_below(rng, 50) ? 18 : 22);
	struct block *block;

	if (old && !rng_below(rng, 4)) {
		block = realloc(old, bytes);
		CHECK(block);
		verify(block, bytes < block->bytes ? bytes : block->bytes);
	} else if (rng_below(rng, 4)) {
		free(old);
		block = malloc(bytes);
	} else {
		free(old);
		block = calloc(1, bytes);
		CHECK(block && is_filled(block, 0, bytes));
	}
	return mark(block, bytes, rng_next(rng));
}

static void *churn(void *seed)
{
	struct rng rng = { *(uint64_t *)seed };

	for (int step = 0; step < STEPS; step++) {
		struct block **slot = &slots[rng_below(&rng, SLOTS)];
		struct block *block = __atomic_exchange_n(slot, NULL, __ATOMIC_ACQ_REL);

		if (block)
			verify(block, block->bytes);
		free(__atomic_exchange_n(slot, renew(&rng, block), __ATOMIC_ACQ_REL));
	}
	return NULL;
}

static void verify_all(void)
{
	for (int i = 0; i < SLOTS; i++)
		if (slots[i])
			verify(slots[i], slots[i]->bytes);
}

SCENARIO(after_exec)
{
	churn(&(uint64_t){ 0 });
	verify_all();
}

static void live_as_a_child(uint64_t seed)
{
	verify_all();
	if (seed % 4 == 0)
		CHECK(!mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT));
	churn(&seed);
	verify_all();
	if (seed % 4 == 1)
		exec_scenario("after_exec", NULL);
	_exit(0);
}

static void disturb(int round)
{
	if (round % 4 == 0)
		cgroup_reclaim(MIB);
	else if (round % 4 == 1)
		malloc_trim(0);
	else if (round % 4 == 2)
		CHECK(!mlockall(MCL_CURRENT | MCL_ONFAULT) && !usleep(10000) && !munlockall());
	else
		CHECK(trim_process(0) >= 0 && get_row(getpid()).stats.arenas);
}

SCENARIO(stress)
{
	long rounds = get_setting("TEST_ROUNDS", DEFAULT_ROUNDS);
	long released = read_total("worker_released_bytes");
	pthread_t threads[THREADS];
	uint64_t seeds[THREADS];

	/* Unless the worker has released that much, there was no race. */
	for (int round = 0;
	     round < rounds || read_total("worker_released_bytes") < released + rounds * MIB;
	     round++) {
		pid_t child;

		for (int i = 0; i < THREADS; i++) {
			seeds[i] = (uint64_t)(round + 1) << 32 | i;
			threads[i] = start_thread(churn, &seeds[i]);
		}
		child = fork_child();
		if (!child)
			live_as_a_child(round + round / 4);
		disturb(round);
		for (int i = 0; i < THREADS; i++)
			join_thread(threads[i]);
		CHECK_OP(wait_for(child), ==, 0);
	}
	verify_all();
}

TEST(no_byte_is_lost)
{
	cgroup_create(0);
	cgroup_write("memory.swap.max", "max");
	cgroup_write("memory.high", getenv("TEST_HIGH") ?: "max");
	cgroup_enter();
	EXPECT_SCENARIO(stress, "backend=device,delay=0");
	cgroup_remove();
}

TEST_HARNESS_MAIN
