// SPDX-License-Identifier: MIT
/*
 * Marking pages used and idle: the process's side of the protocol in <linux/karena.h>,
 * with all the counts that follow from it.
 *
 * An idle page may be zeroed at any moment, so it can hold no link or tag. A lazy one is not
 * known to be zero, and may turn zero until it is written. A name that ends in _locked needs the
 * lock of the arena's group.
 */
#ifndef KARENA_ARENA_PAGE_STATE_H
#define KARENA_ARENA_PAGE_STATE_H

#include "arena/accounting.h"
#include "arena/tuning.h"

struct page_request {
	void *start;
	size_t bytes;
	size_t block_bytes; /* of the blocks in the range, for the THP policy; 0 for base pages */
	bool is_zeroed; /* pages_zero() will follow */
	bool may_exceed_limit; /* for metadata, and for pages that the caller has reserved */
};

struct page_state_counts {
	size_t used, idle, clean, dirty;
};

void arena_group_add_locked(struct arena_group *group, struct arena *arena);
/* Whatever the state of its pages. It can then be added to another group, or discarded. */
void arena_group_remove_locked(struct arena *arena);
/* Destroys an arena that is in no group, and counts its pages as released. */
void arena_discard(struct arena *arena);

/* Marks every page that the range touches. False, with no change, if the limit forbids it. */
bool pages_mark_used_locked(struct arena *arena, const struct page_request *request);
/* Zeroes the range of a request with @is_zeroed, but no page that is zero. Needs no lock. */
void pages_zero(struct arena *arena, void *start, size_t bytes);

/* Marks the pages that lie wholly in the range, all of which are used. */
void pages_mark_idle_locked(struct arena *arena, const void *start, const void *end);

/* Withdraws any MADV_HUGEPAGE that the program gave a block, which it is freeing. */
void pages_reset_advice_locked(struct arena *arena, char *start, size_t bytes, bool was_fresh);

/* The bytes of the pages that the range touches, and that are not used. */
size_t pages_count_unused_bytes(const struct arena *arena, const void *start, size_t bytes);
struct page_state_counts pages_count_states(const u8 *states, size_t count);
/* Used and idle ones, without those that the module has released. */
size_t arena_count_resident_pages(const struct arena *arena);

/* For reclaim.c: counts the idle pages of a chunk again, and moves it to the right lists. */
void chunk_recount_locked(struct chunk *chunk, bool is_searched);
/* Probes the THP samples. Returns the resident bytes of all groups. */
size_t arena_group_probe_locked(struct arena_group *group);
/* Ends the MADV_HUGEPAGE range of the group, and accounts for its unused pages. */
void arena_group_end_thp_locked(struct arena_group *group);
void chunk_reset_advice_locked(struct arena *arena, struct chunk *chunk);

static inline enum idle_kind chunk_get_idle_kind(const struct chunk *chunk)
{
	if (!chunk->used_pages)
		return IDLE_WHOLE;
	return (size_t)chunk->unsearched_pages << page_shift >= RECLAIM_RUN_BYTES ? IDLE_RUNS :
										    IDLE_SCATTERED;
}

/* Whether the page at @address has not been written since it was last faulted in, if it has. */
static inline bool page_is_fresh(const struct arena *arena, const void *address)
{
	u8 state = load_relaxed(&arena->states[arena_page_index(arena, address)]);

	return state == KARENA_PAGE_ABSENT || state & KARENA_PAGE_CLEAN;
}

static inline void arena_group_unlock(struct arena_group *group)
{
	group->now_ms = 0;
	lock_release(&group->lock);
}

#endif /* KARENA_ARENA_PAGE_STATE_H */
