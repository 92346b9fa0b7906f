// SPDX-License-Identifier: MIT
/* Returning memory: a bounded step at the end of each slow path, and all of it on request. */
#ifndef KARENA_CORE_TRIM_H
#define KARENA_CORE_TRIM_H

#include "arena/decay.h"
#include "core/thread.h"

/* 1 while the reclaimer thread waits for the heap to be used again. */
extern HIDDEN u32 reclaimer_is_parked;

void trim_run_step(size_t requested_bytes);

/*
 * Call this after changing the heap, with no lock held and no call begun on the thread's cache.
 * The step may take longer in proportion to @requested_bytes, the size of the caller's block.
 */
static inline void trim_poll(size_t requested_bytes)
{
	if (unlikely(decay_needs_step() || threads_need_scan()))
		trim_run_step(requested_bytes);
}

/* Carries out a request of base/inspect.h, and returns its result. A trim opens no file. */
int64_t trim_serve_request(size_t kind, u64 value);

/* Leaves a child as little idle memory to inherit as the lazy budget calls for. */
void trim_before_fork(void);

/* Drains the thread caches, frees the empty slabs, and unmaps the empty arenas. */
void trim_caches(void);

/* The same, and releases every idle page. Returns whether any memory went back. */
bool trim_heap(void);

#endif /* KARENA_CORE_TRIM_H */
