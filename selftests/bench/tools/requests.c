// SPDX-License-Identifier: MIT
/*
 * requests reset|destroy|mimalloc FREED_ONE_IN
 *
 * Serves requests that each make 32 to 2048 blocks and then drop them all. Most
 * blocks are nodes and strings of 16 to 256 bytes; one in 64 is a buffer of 1 to
 * 8 KiB. Each is written to. Unless FREED_ONE_IN is 0, some are freed early.
 */
#include <err.h>
#include <karena/heap.h>
#include <mimalloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../lib/rng.h"
#include "clock.h"

#define REQUESTS 50000
#define MAX_BLOCKS 2048
#define PLAN 8192

enum way {
	RESET,
	DESTROY,
	MIMALLOC
};

struct node {
	struct node *previous;
	size_t bytes;
};

/* Drawn beforehand, so that the generator is not timed. */
static struct {
	uint16_t bytes;
	bool frees_previous;
} plan[PLAN + MAX_BLOCKS];

static void draw_plan(size_t freed_one_in)
{
	struct rng rng = { 1 };

	for (size_t i = 0; i < PLAN + MAX_BLOCKS; i++) {
		plan[i].bytes = rng_below(&rng, 64) ? rng_size(&rng, 4, 8) : rng_size(&rng, 10, 13);
		plan[i].frees_previous = freed_one_in && !rng_below(&rng, freed_one_in);
	}
}

/* Inlined for each way, so that all make direct calls. */
static inline __attribute__((always_inline)) size_t serve(enum way way, void *heap, size_t first,
							  size_t count)
{
	struct node *last = NULL;

	for (size_t i = first; i < first + count; i++) {
		size_t bytes = plan[i].bytes;
		struct node *node = way == MIMALLOC ? mi_heap_malloc(heap, bytes) :
						      karena_heap_alloc(heap, bytes);

		if (!node)
			err(1, "cannot allocate");
		*node = (struct node){ last, bytes };
		if (plan[i].frees_previous && last) {
			node->previous = last->previous;
			way == MIMALLOC ? mi_free(last) : karena_heap_free(heap, last);
		}
		last = node;
	}
	return last ? last->bytes : 0;
}

static inline __attribute__((always_inline)) void run(enum way way)
{
	void *heap = way == RESET ? karena_heap_create(NULL) : NULL;
	size_t blocks = 0, checksum = 0;
	uint64_t start_ns = clock_ns();
	struct rng rng = { 2 };

	for (int request = 0; request < REQUESTS; request++) {
		size_t count = rng_size(&rng, 5, 11);

		if (way != RESET)
			heap = way == MIMALLOC ? (void *)mi_heap_new() : karena_heap_create(NULL);
		if (!heap)
			err(1, "cannot create a heap");
		checksum += serve(way, heap, rng_below(&rng, PLAN), count);
		blocks += count;
		if (way == RESET)
			karena_heap_reset(heap);
		else
			way == MIMALLOC ? mi_heap_destroy(heap) : karena_heap_destroy(heap);
	}
	fprintf(stderr, "@ns %f\n", (double)(clock_ns() - start_ns) / (double)blocks);
	printf("%zu\n", checksum);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: requests reset|destroy|mimalloc FREED_ONE_IN");
	draw_plan(strtoul(argv[2], NULL, 10));
	if (!strcmp(argv[1], "reset"))
		run(RESET);
	else if (!strcmp(argv[1], "destroy"))
		run(DESTROY);
	else if (!strcmp(argv[1], "mimalloc"))
		run(MIMALLOC);
	else
		errx(2, "there is no way called %s", argv[1]);
	return 0;
}
