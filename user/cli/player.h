/* SPDX-License-Identifier: MIT */
/* Plays the calls of a trace on an allocator, with no parsing or searching on the clock. */
#ifndef KARENA_CLI_PLAYER_H
#define KARENA_CLI_PLAYER_H

#include <karena/heap.h>
#include <malloc.h>

#include "cli/trace.h"

struct step {
	u32 block;
	u64 call : 64 - TRACE_SIZE_BITS;
	u64 bytes : TRACE_SIZE_BITS;
} __attribute__((packed));

struct script {
	int fd; /* of a file of steps */
	u64 steps;
	u64 blocks; /* one more than the highest number */
	u64 peak_bytes;
	u64 peak_step; /* how many have been played when that much is live */
};

/* An explicit heap; or, if @heap is null, a malloc. */
struct allocator {
	const char *name;
	struct karena_heap *heap;
	void *(*heap_alloc)(struct karena_heap *heap, size_t bytes);
	void *(*heap_realloc)(struct karena_heap *heap, void *block, size_t bytes);
	void (*heap_free)(struct karena_heap *heap, void *block);
	void (*heap_get_usage)(struct karena_heap *heap, struct karena_heap_usage *usage);
	void *(*malloc)(size_t bytes);
	void *(*realloc)(void *block, size_t bytes);
	void (*free)(void *block);
	struct mallinfo2 (*mallinfo2)(void);
};

struct outcome {
	u64 steps; /* fewer than all if memory or time ran out */
	bool out_of_memory;
	double seconds;
	u64 footprint_bytes; /* at its largest */
};

/* Shows progress on standard error if it takes long. Frees nothing that the trace does not. */
struct outcome play(const struct script *script, const struct allocator *allocator,
		    double max_seconds);

#endif /* KARENA_CLI_PLAYER_H */
