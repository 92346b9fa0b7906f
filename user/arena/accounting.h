// SPDX-License-Identifier: MIT
/* The page counts of the whole process, the limit option, and the request for a decay step. */
#ifndef KARENA_ARENA_ACCOUNTING_H
#define KARENA_ARENA_ACCOUNTING_H

#include "arena/arena.h"
#include "base/options.h"

/* Every group, in the order of their registration. */
extern HIDDEN struct arena_group *arena_groups[MAX_ARENA_GROUPS];
extern HIDDEN u32 arena_group_count;

/* Shared by all groups: set here, and read by decay_is_due(). */
struct decay_trigger {
	bool is_due;
	u32 tick_start_ms;
	_Atomic u32 tick_ms;
	size_t share_bytes; /* each group's part of what may stay dirty; 0 with the module */
} CACHE_ALIGNED;

extern HIDDEN struct decay_trigger decay_trigger;

/* The sum of the groups' charged_pages. */
extern HIDDEN size_t charged_pages;
/* With the limit option: the caller has added resident memory since its last decay step. */
extern HIDDEN THREAD_LOCAL_BOOL has_faulted_under_limit;

/* The caller serializes these calls. */
void arena_group_register(struct arena_group *group);

/*
 * If the limit option is set, charges the used pages of @group and @pages that it is about to use.
 * With @may_fail, returns false instead of exceeding the limit.
 */
bool pages_charge_locked(struct arena_group *group, size_t pages, bool may_fail);

/* After pages have stopped being used. */
static inline void pages_uncharge_locked(struct arena_group *group)
{
	if (likely(group->charged_pages <= group->counts.used))
		return;
	counter_add(&charged_pages, group->counts.used - group->charged_pages);
	group->charged_pages = group->counts.used;
}

/* Sets the limit option. Returns 0, or -EBUSY if more than @bytes are in use. */
int pages_set_limit(size_t bytes);

/* Accounts for memory that has no page states. Adding fails if the limit forbids it. */
bool pages_add_plain(size_t bytes);
void pages_remove_plain(size_t bytes);
/* The sums over all groups, with plain memory as used. */
struct page_counts pages_get_totals(void);

static inline size_t page_counts_get_idle(const struct page_counts *counts)
{
	return counts->idle[IDLE_WHOLE] + counts->idle[IDLE_RUNS] + counts->idle[IDLE_SCATTERED];
}

static inline void decay_request(void)
{
	if (!load_relaxed(&decay_trigger.is_due))
		store_relaxed(&decay_trigger.is_due, true);
}

/* Returns a time that is not 0, and requests a decay step if a new tick has begun. */
u32 decay_read_clock(void);

#endif /* KARENA_ARENA_ACCOUNTING_H */
