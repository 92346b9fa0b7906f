/* SPDX-License-Identifier: MIT */
/* Blocks too large for a slab: malloc's large and mmap blocks, which the collector takes over. */
#ifndef KARENA_GC_SPANS_H
#define KARENA_GC_SPANS_H

#include "gc/state.h"

struct alloc_request {
	enum collected kind;
	size_t bytes;
	size_t capacity_bytes; /* at least @bytes */
	size_t align;
};

/* Returns NULL without memory, or past the heap limit. Takes gc.lock. */
void *gc_span_alloc(const struct alloc_request *request);

/* Records that @bytes of the block are in use now, and returns how many were. */
size_t gc_span_set_used_locked(const char *block, size_t bytes);

void gc_span_free_locked(void *block);

void spans_mark_roots_locked(void);
/* Frees the dead ones. */
void spans_sweep_locked(void);

/* The total size of the live large blocks. */
size_t spans_count_live_bytes_locked(void);

#endif /* KARENA_GC_SPANS_H */
