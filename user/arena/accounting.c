// SPDX-License-Identifier: MIT
#include "arena/accounting.h"

#include <errno.h>

struct arena_group *arena_groups[MAX_ARENA_GROUPS];
u32 arena_group_count;
struct decay_trigger decay_trigger;
size_t charged_pages;
THREAD_LOCAL_BOOL has_faulted_under_limit;

static size_t plain_pages;

void arena_group_register(struct arena_group *group)
{
	arena_groups[arena_group_count] = group;
	store_release(&arena_group_count, arena_group_count + 1);
}

u32 decay_read_clock(void)
{
	u32 now_ms = max_size((u32)os_now_ms(), 1);

	if (now_ms - load_relaxed(&decay_trigger.tick_start_ms) >= decay_trigger.tick_ms)
		decay_request();
	return now_ms;
}

/* The decay step that follows makes room among the idle pages. */
static bool exceeds_limit(size_t used_pages)
{
	size_t limit_bytes = options.limit_bytes;

	return limit_bytes && used_pages > limit_bytes >> page_shift;
}

bool pages_charge_locked(struct arena_group *group, size_t pages, bool may_fail)
{
	size_t total_pages =
		counter_add(&charged_pages, group->counts.used + pages - group->charged_pages);

	group->charged_pages = group->counts.used + pages;
	if (!pages || !may_fail || !exceeds_limit(total_pages + load_relaxed(&plain_pages)))
		return true;
	pages_uncharge_locked(group);
	return false;
}

int pages_set_limit(size_t bytes)
{
	if (bytes && pages_get_totals().used > bytes >> page_shift)
		return -EBUSY;
	options.limit_bytes = bytes;
	/* A group that a fork holds is charged when it next uses a page. */
	for (u32 i = 0; bytes && i < load_acquire(&arena_group_count); i++) {
		if (!lock_acquire_unless_forking(&arena_groups[i]->lock))
			continue;
		pages_charge_locked(arena_groups[i], 0, false);
		lock_release(&arena_groups[i]->lock);
	}
	decay_request();
	return 0;
}

bool pages_add_plain(size_t bytes)
{
	if (exceeds_limit(counter_add(&plain_pages, bytes >> page_shift) +
			  load_relaxed(&charged_pages)) &&
	    bytes) {
		pages_remove_plain(bytes);
		return false;
	}
	has_faulted_under_limit = options.limit_bytes;
	decay_request();
	return true;
}

void pages_remove_plain(size_t bytes)
{
	counter_add(&plain_pages, -(bytes >> page_shift));
}

struct page_counts pages_get_totals(void)
{
	struct page_counts totals = { .used = load_relaxed(&plain_pages) };

	for (u32 i = 0; i < load_acquire(&arena_group_count); i++) {
		const struct page_counts *counts = &arena_groups[i]->counts;

		totals.used += load_relaxed(&counts->used);
		totals.dirty += load_relaxed(&counts->dirty);
		for (size_t kind = 0; kind < IDLE_KINDS; kind++)
			totals.idle[kind] += load_relaxed(&counts->idle[kind]);
		for (size_t cause = 0; cause < RELEASE_CAUSES; cause++)
			totals.refaulted[cause] += load_relaxed(&counts->refaulted[cause]);
	}
	return totals;
}
