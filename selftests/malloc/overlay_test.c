// SPDX-License-Identifier: MIT
/* Size classes share the holes between survivors, and every call still finds each block. */
#include <malloc.h>
#include <stdatomic.h>
#include <unistd.h>

#include "lib/harness.h"
#include "lib/heap_check.h"
#include "malloc/blocks.h"

#define PHASE_BYTES (16 * MIB)
#define FIRST_BYTES 64
#define SURVIVOR_PERIOD 64
#define THREAD_COUNT 3
#define SHARED_BLOCK_COUNT 40000

/* A block starts with its size, and is filled with a byte that depends on its address. */
static void *fill_block(size_t *block, size_t bytes)
{
	CHECK(block);
	memset(block, (int)((uintptr_t)block >> 4), bytes);
	*block = bytes;
	return block;
}

static void check_block(size_t *block)
{
	CHECK_OP(malloc_usable_size(block), >=, *block);
	CHECK(is_filled(block + 1, (uint8_t)((uintptr_t)block >> 4), *block - sizeof(*block)));
}

static void check_and_free(void *block)
{
	if (block)
		check_block(block);
	free(block);
}

/* Fills PHASE_BYTES, and adds a random one in @period of the blocks to @survivors. */
static void run_phase(struct blocks *survivors, struct rng *rng, size_t bytes, size_t period)
{
	size_t first = survivors->count, count = PHASE_BYTES / bytes;

	for (size_t i = first; i < first + count; i++) {
		void *block = i % 2 ? malloc(bytes) : calloc(1, bytes);

		CHECK(block && (i % 2 || is_filled(block, 0, bytes)));
		survivors->items[i] = fill_block(block, bytes);
	}
	check_heap();
	for (size_t i = first; i < first + count; i++)
		if (rng_below(rng, period))
			check_and_free(survivors->items[i]);
		else
			survivors->items[survivors->count++] = survivors->items[i];
}

static struct blocks make_survivors()
{
	return blocks_make(2 * PHASE_BYTES / FIRST_BYTES);
}

/* Returns how far the peak rose. A page of 4 KiB seldom lacks a survivor in these phases. */
static long run_phases(const size_t sizes[static 5], uint64_t seed)
{
	struct blocks survivors = make_survivors();
	struct rng rng = { seed };
	long base_bytes;

	reset_peak_rss();
	base_bytes = peak_rss_bytes();
	for (size_t i = 0; i < 5; i++)
		run_phase(&survivors, &rng, sizes[i], 20);
	rng_shuffle(&rng, survivors.items, survivors.count);
	for (size_t i = 0; i < survivors.count; i++) {
		check_and_free(survivors.items[i]);
		if (i == survivors.count / 2)
			check_heap();
	}
	check_heap();
	return peak_rss_bytes() - base_bytes;
}

/* With no sharing, either order peaks at about four phases. */
SCENARIO(grow_sizes)
{
	CHECK_OP(run_phases((size_t[]){ 64, 96, 144, 208, 320 }, 1), <, PHASE_BYTES * 5 / 2);
}

SCENARIO(shrink_sizes)
{
	CHECK_OP(run_phases((size_t[]){ 320, 208, 144, 96, 64 }, 2), <, PHASE_BYTES * 5 / 2);
}

TEST(phases_with_survivors_share_pages)
{
	EXPECT_SCENARIO(grow_sizes, NULL);
	EXPECT_SCENARIO(shrink_sizes, NULL);
}

SCENARIO(mix_slab_sizes)
{
	run_phases((size_t[]){ 5000, 80, 2500, 20000, 600 }, 3);
}

TEST(slots_of_any_size_keep_their_contents_in_a_shared_span)
{
	EXPECT_SCENARIO(mix_slab_sizes, NULL);
	EXPECT_SCENARIO(mix_slab_sizes, "delay=0");
}

/* Returns a block of FIRST_BYTES that shares its page with a later block of another size. */
static char *make_covered_survivor()
{
	static struct blocks survivors;
	struct rng rng = { 4 };
	size_t count;

	survivors = make_survivors();
	run_phase(&survivors, &rng, FIRST_BYTES, SURVIVOR_PERIOD);
	count = survivors.count;
	run_phase(&survivors, &rng, 208, SURVIVOR_PERIOD);
	for (size_t i = 0; i < count; i++)
		for (size_t j = count; j < survivors.count; j++)
			if ((uintptr_t)survivors.items[i] / (4 * KIB) ==
			    (uintptr_t)survivors.items[j] / (4 * KIB))
				return survivors.items[i];
	check_failed(__FILE__, __LINE__, "no page holds blocks of both sizes");
}

SCENARIO(free_a_survivor_twice)
{
	char *block = make_covered_survivor();

	free(opaque(block));
	free(opaque(block));
}

SCENARIO(free_inside_a_survivor)
{
	free(opaque(make_covered_survivor() + 16));
}

TEST(misuse_of_a_survivor_aborts)
{
	struct outcome child;

	run_scenario(&child, "free_a_survivor_twice", NULL);
	EXPECT_EQ(SIGABRT, child.signal);
	EXPECT_CONTAINS(child.err, "karena: double free");
	run_scenario(&child, "free_inside_a_survivor", NULL);
	EXPECT_EQ(SIGABRT, child.signal);
	EXPECT_CONTAINS(child.err, "karena: invalid free");
}

SCENARIO(point_from_a_survivor)
{
	void **block = (void **)make_covered_survivor();

	block[1] = malloc(3000);
}

TEST(the_leak_finder_follows_pointers_in_a_survivor)
{
	struct outcome child;

	run_scenario(&child, "point_from_a_survivor", "leaks=1,frames=1");
	EXPECT_SUCCESS(&child);
	EXPECT_STREQ("", child.err);
}

static _Atomic(void *) shared_blocks[SHARED_BLOCK_COUNT];

static void replace_shared_block(struct rng *rng, size_t bytes)
{
	_Atomic(void *) *slot = &shared_blocks[rng_below(rng, SHARED_BLOCK_COUNT)];
	void *block = atomic_exchange(slot, NULL);

	if (block && !rng_below(rng, 4)) {
		check_block(block);
		block = realloc(block, bytes);
	} else {
		check_and_free(block);
		block = malloc(bytes);
	}
	check_and_free(atomic_exchange(slot, fill_block(block, bytes)));
}

static void *replace_with_drifting_sizes(void *seed)
{
	struct rng rng = { (uintptr_t)seed };

	for (size_t step = 0; step < 12; step++) {
		size_t bytes = (size_t)256 << step % 3 * (step / 3 % 2 + 1) / 2;

		for (size_t i = 0; i < SHARED_BLOCK_COUNT / 2; i++)
			replace_shared_block(&rng, rng_between(&rng, bytes, bytes * 5 / 4));
	}
	return NULL;
}

/* Each fork defers the frees that meet it, survivors among them. */
SCENARIO(drift_in_threads)
{
	pthread_t threads[THREAD_COUNT];

	for (uintptr_t i = 0; i < THREAD_COUNT; i++)
		threads[i] = start_thread(replace_with_drifting_sizes, (void *)i);
	for (int i = 0; i < 10; i++) {
		pid_t pid = fork();

		if (!pid)
			_exit(EXIT_SUCCESS);
		CHECK(pid > 0 && !wait_for(pid));
		check_heap();
	}
	for (size_t i = 0; i < THREAD_COUNT; i++)
		join_thread(threads[i]);
	for (size_t i = 0; i < SHARED_BLOCK_COUNT; i++)
		check_and_free(shared_blocks[i]);
	check_heap();
}

TEST(threads_free_survivors_while_others_cover_them)
{
	EXPECT_SCENARIO(drift_in_threads, NULL);
}

TEST_HARNESS_MAIN
