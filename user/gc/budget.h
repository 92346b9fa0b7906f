/* SPDX-License-Identifier: MIT */
/* The budget: what the program may allocate before the next collection. */
#ifndef KARENA_GC_BUDGET_H
#define KARENA_GC_BUDGET_H

#include "gc/state.h"
#include "mark/marking.h"

/* Whether allocating @more_bytes would use it up. It needs no lock. */
static inline bool budget_is_exhausted(size_t more_bytes)
{
	return load_relaxed(&gc.allocated_bytes) + load_relaxed(&gc.record_bytes) + more_bytes >=
	       load_relaxed(&gc.budget_bytes);
}

/* The work of one collection. */
struct collection_cost {
	struct marked marked;
	size_t root_bytes; /* scanned besides the blocks in @marked */
	size_t thread_count; /* without the collecting thread */
};

/* Sets the next budget after a collection. */
void budget_reset_locked(struct collection_cost cost, enum collection_reason reason);

/* After an attempt that failed: the next may wait as long again, so it must not come soon. */
void budget_postpone_locked(void);

/* Lets the heap grow by @bytes more without collecting, for good. False past the heap limit. */
bool budget_reserve_heap(size_t bytes);

#endif /* KARENA_GC_BUDGET_H */
