// SPDX-License-Identifier: MIT
/* The library as a releaser: it returns the idle pages of one chunk at a time with madvise(). */
#ifndef KARENA_ARENA_RECLAIM_H
#define KARENA_ARENA_RECLAIM_H

#include "arena/page_state.h"

/* The state of one pass over any number of chunks. */
struct reclaim_scan {
	ptrdiff_t budget_bytes; /* the work that is left: see RECLAIM_BUDGET_BYTES */
	u32 now_ms;
	enum release_cause cause;
	bool is_lazy; /* dirty pages get MADV_FREE and stay idle, whatever their age */
	bool uses_ioctl; /* one KARENA_IOC_RELEASE for each chunk, with madvise() as the fallback */
	size_t min_run_bytes; /* shorter runs stay, in a chunk that has used pages */
	size_t released_pages, call_count;
	bool has_checked_discard, can_discard;
};

/*
 * Adds @age_increment to the age of the chunk's idle pages, and releases those that reach
 * KARENA_RELEASE_AGE. The caller holds the lock of its group, which this drops before any
 * system call. A chunk that the budget did not cover stays first on its list.
 */
void reclaim_chunk_and_unlock(struct chunk *chunk, u8 age_increment, struct reclaim_scan *scan);

#endif /* KARENA_ARENA_RECLAIM_H */
