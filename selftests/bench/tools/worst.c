// SPDX-License-Identifier: MIT
/*
 * worst FREE_BLOCKS
 *
 * Leaves that many free blocks between the live ones of a heap with segregated fit,
 * makes calls of every size and alignment on it, and reports the instructions of the
 * longest of each kind. A parent counts them by stepping its child.
 */
#include <err.h>
#include <karena/heap.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../lib/rng.h"

#define CALLS 96
/* The calls work on the blocks that come first, which any run has. */
#define NEAR_BLOCKS 1000
#define BYTES_PER_HOLE 512
#define MAX_ALIGN 4096UL
#define LIVE_BYTES 24

enum call {
	NONE,
	ALLOC,
	ALIGNED_ALLOC,
	FREE,
	CALL_KINDS
};

static const char *const names[] = { NULL, "alloc", "aligned_alloc", "free" };
/* Some share a list with larger ones, so that a search has blocks to pass over. */
static const size_t hole_bytes[] = { 24, 40, 56, 72, 104, 136, 200, 264, 504, 1016 };

static volatile enum call *current_call;

static void *checked(void *block)
{
	if (!block)
		err(1, "cannot allocate");
	return block;
}

static void *map(size_t bytes, int flags)
{
	void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);

	return checked(start == MAP_FAILED ? NULL : start);
}

static struct karena_heap *make_heap(size_t holes, void **live)
{
	struct karena_heap_config config = { .limit_bytes = holes * BYTES_PER_HOLE };
	void **blocks = map(holes * sizeof(*blocks), MAP_PRIVATE);
	struct karena_heap_usage usage;
	struct karena_heap *heap;
	void *padding;

	config.memory = map(config.limit_bytes, MAP_PRIVATE);
	heap = checked(karena_heap_create(&config));
	/* So that the near blocks have the same alignments, whatever the size of the heap. */
	padding = checked(karena_heap_alloc(heap, 1));
	checked(karena_heap_realloc(heap, padding, 2 * MAX_ALIGN - (uintptr_t)padding % MAX_ALIGN));
	for (size_t i = 0; i < holes; i++) {
		size_t bytes = hole_bytes[i % (sizeof(hole_bytes) / sizeof(*hole_bytes))];

		blocks[i] = checked(karena_heap_alloc(heap, bytes));
		live[i < NEAR_BLOCKS ? i : NEAR_BLOCKS] =
			checked(karena_heap_alloc(heap, LIVE_BYTES));
	}
	while (holes--)
		karena_heap_free(heap, blocks[holes]);
	karena_heap_get_usage(heap, &usage);
	fprintf(stderr, "@free_blocks %ju\n", (uintmax_t)usage.free_blocks);
	return heap;
}

static void counted_free(struct karena_heap *heap, void *block)
{
	*current_call = FREE;
	karena_heap_free(heap, block);
	*current_call = NONE;
}

static void make_calls(struct karena_heap *heap, void **live)
{
	struct rng rng = { 1 };

	for (int i = 0; i < CALLS; i++) {
		size_t bytes = rng_size(&rng, 3, 11), align = MAX_ALIGN >> rng_below(&rng, 8);
		void *block;

		*current_call = i % 2 ? ALLOC : ALIGNED_ALLOC;
		block = i % 2 ? karena_heap_alloc(heap, bytes) :
				karena_heap_aligned_alloc(heap, align, bytes);
		*current_call = NONE;
		counted_free(heap, checked(block));
		/* This one merges on both sides. */
		if (i % 8 == 0)
			counted_free(heap, live[i + i / 8]);
	}
}

static void count_steps(pid_t child)
{
	size_t worst[CALL_KINDS] = { 0 }, steps = 0;
	int status = 0;

	while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
		if (WSTOPSIG(status) != SIGSTOP && WSTOPSIG(status) != SIGTRAP)
			errx(1, "the child got signal %d", WSTOPSIG(status));
		steps = *current_call == NONE ? 0 : steps + 1;
		if (steps > worst[*current_call])
			worst[*current_call] = steps;
		if (ptrace(PTRACE_SINGLESTEP, child, NULL, NULL))
			err(1, "cannot step");
	}
	if (status)
		errx(1, "the child failed");
	for (int call = ALLOC; call < CALL_KINDS; call++)
		fprintf(stderr, "@%s %zu\n", names[call], worst[call]);
}

int main(int argc, char **argv)
{
	size_t holes = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
	static void *live[NEAR_BLOCKS + 1];
	struct karena_heap *heap;
	pid_t child;

	if (holes < NEAR_BLOCKS)
		errx(2, "usage: worst FREE_BLOCKS, at least %d", NEAR_BLOCKS);
	current_call = map(sizeof(*current_call), MAP_SHARED);
	heap = make_heap(holes, live);
	child = fork();
	if (child < 0)
		err(1, "cannot fork");
	if (!child) {
		if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) || raise(SIGSTOP))
			err(1, "cannot be traced");
		make_calls(heap, live);
		_exit(0);
	}
	count_steps(child);
	return 0;
}
