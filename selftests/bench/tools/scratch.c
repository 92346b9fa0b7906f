// SPDX-License-Identifier: MIT
/*
 * scratch scratch|alloca|obstack
 *
 * Calls a function that needs three temporary blocks of 16 to 512 bytes, writes to
 * each, and calls itself to a depth of four.
 */
#include <alloca.h>
#include <err.h>
#include <karena/scratch.h>
#include <obstack.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../lib/rng.h"
#include "clock.h"

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

#define TURNS 4000000
#define BLOCKS 3
#define DEPTH 4
#define PLAN 4096

static uint16_t plan[PLAN + BLOCKS * DEPTH];
static __thread struct obstack obstack;

/* The compiler must assume that the block is read, as it would be by any real callee. */
static inline size_t use(char *block, size_t bytes)
{
	if (!block)
		err(1, "cannot allocate");
	block[0] = 1;
	__asm__ volatile("" : : "r"(block) : "memory");
	return bytes;
}

static __attribute__((noinline)) size_t with_scratch(const uint16_t *sizes, int depth)
{
	KARENA_SCRATCH_SCOPE;
	size_t sum = 0;

	for (int i = 0; i < BLOCKS; i++)
		sum += use(karena_scratch_alloc(sizes[i]), sizes[i]);
	return sum + (depth > 1 ? with_scratch(sizes + BLOCKS, depth - 1) : 0);
}

static __attribute__((noinline)) size_t with_alloca(const uint16_t *sizes, int depth)
{
	size_t sum = 0;

	for (int i = 0; i < BLOCKS; i++)
		sum += use(alloca(sizes[i]), sizes[i]);
	return sum + (depth > 1 ? with_alloca(sizes + BLOCKS, depth - 1) : 0);
}

static __attribute__((noinline)) size_t with_obstack(const uint16_t *sizes, int depth)
{
	char *first = obstack_alloc(&obstack, sizes[0]);
	size_t sum = use(first, sizes[0]);

	for (int i = 1; i < BLOCKS; i++)
		sum += use(obstack_alloc(&obstack, sizes[i]), sizes[i]);
	sum += depth > 1 ? with_obstack(sizes + BLOCKS, depth - 1) : 0;
	obstack_free(&obstack, first);
	return sum;
}

static void run(size_t (*function)(const uint16_t *sizes, int depth))
{
	uint64_t start_ns = clock_ns();
	size_t checksum = 0;

	for (size_t turn = 0; turn < TURNS; turn++)
		checksum += function(plan + turn * BLOCKS * DEPTH % PLAN, DEPTH);
	fprintf(stderr, "@ns %f\n", (double)(clock_ns() - start_ns) / TURNS / BLOCKS / DEPTH);
	printf("%zu\n", checksum);
}

int main(int argc, char **argv)
{
	const char *way = argc == 2 ? argv[1] : "";
	struct rng rng = { 1 };

	for (size_t i = 0; i < sizeof(plan) / sizeof(*plan); i++)
		plan[i] = rng_size(&rng, 4, 9);
	obstack_init(&obstack);
	if (!strcmp(way, "scratch"))
		run(with_scratch);
	else if (!strcmp(way, "alloca"))
		run(with_alloca);
	else if (!strcmp(way, "obstack"))
		run(with_obstack);
	else
		errx(2, "usage: scratch scratch|alloca|obstack");
	return 0;
}
