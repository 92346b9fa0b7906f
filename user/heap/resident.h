/* SPDX-License-Identifier: MIT */
/*
 * The memory of a real-time heap. It holds all that the heap's calls write. This
 * record lies outside it, because the child of a fork has to do without.
 */
#ifndef KARENA_HEAP_RESIDENT_H
#define KARENA_HEAP_RESIDENT_H

#include "core/pagemap.h"
#include "core/shard.h"

struct resident {
	struct link link;
	char *start;
	size_t bytes;
	struct karena_arena *entry;
	struct shard *shard;
};

/* The statistics and the limit option count it as one mmap block. NULL with ENOMEM. */
struct resident *resident_create(size_t bytes, const struct block_ops *ops);
void resident_destroy(struct resident *resident);

/* In the child of a fork, where the memory is gone. */
void resident_forget(struct resident *resident);

#endif /* KARENA_HEAP_RESIDENT_H */
