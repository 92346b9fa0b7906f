// SPDX-License-Identifier: MIT
/*
 * Pages are marked absent and accounted for under the group's lock, and discarded after it,
 * under reclaim_lock. So only a thread that needs the very chunk waits for the system calls.
 */
#include "arena/reclaim.h"

#include <string.h>
#include <sys/mman.h>

#include "arena/device.h"
#include "arena/zero.h"

/* Runs of idle pages alternate with used ones at worst. */
#define MAX_RUNS (KARENA_CHUNK_PAGES / 2)

struct page_run {
	u16 first, end;
};

struct reclaim_plan {
	char *start;
	bool needs_split;
	size_t min_run_pages, run_count;
	struct page_run runs[MAX_RUNS];
};

static u8 get_age(u8 state)
{
	return state & KARENA_PAGE_AGE_MASK & ~KARENA_PAGE_LAZY;
}

/* An @age_increment of 0 leaves every page to the module, which is about to release the oldest. */
static bool is_due(u8 state, u8 age_increment)
{
	return age_increment && state & KARENA_PAGE_IDLE &&
	       get_age(state) + age_increment >= KARENA_RELEASE_AGE;
}

/* Only without the module, which ages pages itself. */
static void age_pages(u8 *states, u8 age_increment)
{
	for (size_t page = 0; page < KARENA_CHUNK_PAGES; page++)
		if (states[page] & KARENA_PAGE_IDLE)
			states[page] +=
				min_size(age_increment, KARENA_RELEASE_AGE - get_age(states[page]));
}

/* One that the module makes absent meanwhile stays idle, which only overstates what is resident. */
static void mark_lazy(u8 *states, size_t count)
{
	for (size_t page = 0; page < count; page++) {
		u8 state = load_relaxed(&states[page]);

		if (state != KARENA_PAGE_ABSENT)
			store_relaxed(&states[page], state | KARENA_PAGE_LAZY);
	}
}

static bool can_discard(struct reclaim_scan *scan)
{
	if (!scan->has_checked_discard)
		scan->can_discard = os_discard_works();
	scan->has_checked_discard = true;
	return scan->can_discard;
}

/*
 * Marks runs of due pages absent or lazy, as far as the budget goes, and adds them to @plan. A run
 * continues over absent pages, which saves calls and lets the kernel free an empty page table.
 * Returns false if due pages are left.
 */
static bool plan_runs(u8 *states, size_t pages, u8 age_increment, struct reclaim_scan *scan,
		      struct reclaim_plan *plan)
{
	for (size_t page = 0; page < pages; page++) {
		size_t first = page, due_pages = 0;

		for (; page < pages; page++) {
			u8 state = load_relaxed(&states[page]);

			if (state != KARENA_PAGE_ABSENT && !is_due(state, age_increment))
				break;
			due_pages += state != KARENA_PAGE_ABSENT &&
				     !(scan->is_lazy && state & KARENA_PAGE_LAZY);
		}
		if (due_pages < plan->min_run_pages)
			continue;
		if (scan->budget_bytes <= 0 || !can_discard(scan))
			return scan->budget_bytes > 0;
		if (scan->is_lazy)
			mark_lazy(states + first, page - first);
		else
			memset(states + first, KARENA_PAGE_ABSENT, page - first);
		plan->runs[plan->run_count++] = (struct page_run){ first, page };
		scan->released_pages += scan->is_lazy ? 0 : due_pages;
		scan->budget_bytes -= RECLAIM_CALL_COST_BYTES + (due_pages << page_shift);
	}
	return true;
}

static struct karena_range get_run_range(const struct reclaim_plan *plan, size_t index)
{
	const struct page_run *run = &plan->runs[index];

	return (struct karena_range){ (uintptr_t)plan->start + ((size_t)run->first << page_shift),
				      (size_t)(run->end - run->first) << page_shift };
}

/* All runs or none: the module refuses the request if one of them is locked. */
static NOINLINE bool execute_plan_by_ioctl(const struct reclaim_plan *plan)
{
	struct karena_range ranges[MAX_RUNS];
	struct karena_release request = { .ranges = (uintptr_t)ranges, .count = plan->run_count };

	for (size_t i = 0; i < plan->run_count; i++)
		ranges[i] = get_run_range(plan, i);
	/* The ioctl splits no huge page. */
	if (plan->needs_split)
		os_advise((void *)get_run_range(plan, 0).start, page_bytes, MADV_COLD);
	return device_call(KARENA_IOC_RELEASE, &request);
}

static void execute_plan(const struct reclaim_plan *plan, bool is_lazy)
{
	for (size_t i = 0; i < plan->run_count; i++) {
		char *start = (char *)get_run_range(plan, i).start;
		size_t bytes = get_run_range(plan, i).bytes;

		/* MADV_FREE fails on locked memory, and under some seccomp filters. */
		if (is_lazy && os_advise(start, bytes, MADV_FREE))
			continue;
		/* Part of a huge page is freed only after a split, which MADV_COLD does. */
		if (plan->needs_split && !i)
			os_advise(start, page_bytes, MADV_COLD);
		/* Absent pages must read as zero, whatever the kernel refuses. */
		if (!os_discard(start, bytes))
			zero_written_pages(start, bytes);
	}
}

static void record_release(struct chunk *chunk, size_t pages, struct reclaim_scan *scan,
			   struct reclaim_plan *plan)
{
	bool is_repeat = chunk->release_cause == scan->cause;

	chunk->released_pages =
		min_size(is_repeat * chunk->released_pages + pages, KARENA_CHUNK_PAGES);
	chunk->release_cause = scan->cause;
	chunk->release_ms = scan->now_ms;
	if (scan->cause != RELEASE_FINAL && pages > KARENA_CHUNK_PAGES / 2 && !chunk->used_pages &&
	    free_range_is_written(plan->start, pages << page_shift))
		thp_record_release(pages << page_shift);
	plan->needs_split = chunk->may_be_thp && pages < KARENA_CHUNK_PAGES;
	chunk->may_be_thp = false;
	scan->budget_bytes -= plan->needs_split * RECLAIM_SPLIT_COST_BYTES;
}

void reclaim_chunk_and_unlock(struct chunk *chunk, u8 age_increment, struct reclaim_scan *scan)
{
	struct arena *arena = chunk->arena;
	struct arena_group *group = arena->group;
	size_t index = chunk - arena->chunks, old_released_pages = scan->released_pages;
	u8 *states = arena->states + index * KARENA_CHUNK_PAGES;
	struct reclaim_plan plan;
	bool is_complete;

	plan.start = arena_chunk_address(arena, index);
	plan.min_run_pages = chunk->used_pages ? max_size(scan->min_run_bytes >> page_shift, 1) : 1;
	plan.run_count = 0;
	plan.needs_split = false;
	lock_acquire(&group->reclaim_lock);
	is_complete =
		plan_runs(states, arena_chunk_pages(arena, index), age_increment, scan, &plan);
	/* A released sample would pass for untouched. */
	if (plan.run_count && group->thp.pending_mask && !group->has_unwritten_sample)
		arena_group_probe_locked(group);
	if (plan.run_count && !scan->is_lazy)
		record_release(chunk, scan->released_pages - old_released_pages, scan, &plan);
	if (is_complete && age_increment < KARENA_RELEASE_AGE && !device.reclaims)
		age_pages(states, age_increment);
	/* Counting the states again also finds what the module has released. */
	chunk_recount_locked(chunk, is_complete && scan->min_run_bytes);
	if (is_complete && chunk->idle_pages && !scan->is_lazy) {
		struct list *list = &group->idle_chunks[chunk_get_idle_kind(chunk)];

		chunk->visit_ms = scan->now_ms;
		list_remove(list, &chunk->link);
		list_append(list, &chunk->link);
	}
	scan->budget_bytes -= RECLAIM_CALL_COST_BYTES;
	scan->call_count += plan.run_count;
	if (!scan->is_lazy && (plan.run_count || !chunk->idle_pages)) {
		chunk_reset_advice_locked(arena, chunk);
		store_relaxed(&group->has_released, true);
	}
	store_relaxed(&group->reclaim_range, plan.run_count ? chunk : NULL);
	arena_group_unlock(group);
	/* The module counts what it releases. */
	if (plan.run_count && !(scan->uses_ioctl && execute_plan_by_ioctl(&plan))) {
		execute_plan(&plan, scan->is_lazy);
		counter_add(&control_block.released_bytes,
			    (scan->released_pages - old_released_pages) << page_shift);
	}
	store_release(&group->reclaim_range, NULL);
	lock_release(&group->reclaim_lock);
}
