// SPDX-License-Identifier: MIT
/*
 * Idle pages go when they are older than the delay option, and earlier to keep these bounds:
 *
 *	resident     <= limit option
 *	resident     <= peak_used + growth slack
 *	idle (whole) <= dirty_limit + used / DIRTY_USED_DIVISOR
 *	idle         <= dirty_limit + used * DIRTY_PARTIAL_RATIO + DIRTY_PARTIAL_BYTES
 *
 * The second makes growth reuse first: pages that could not serve a request go back as fast as
 * new ones are faulted in. The last two bound what a sleeping process
 * keeps, so the module makes them unnecessary. Of the idle pages that stay, all but a budget are
 * lazy, so that the kernel can take them instead of killing the process.
 *
 * The dirty limit and the growth slack each have a count of the pages that were released for that
 * bound and faulted in again within the delay, less those that have aged out. It raises the bound.
 *
 * With no timer, nothing ages what a program keeps when it goes to sleep. So it spends a share of
 * its time on staying small, REFAULT_RATE_BYTES of faults a second. While that credit lasts,
 * refaults do not raise the dirty limit, and the bound on whole chunks applies to all idle pages.
 */
#include "arena/decay.h"

#include "arena/device.h"
#include "arena/reclaim.h"
#include "base/cgroup.h"
#include "base/options.h"

struct lock decay_lock;

/* Written under decay_lock, and read without it. */
static struct {
	size_t adaptive_bytes, growth_refault_bytes;
	size_t peak_used_bytes; /* never more than was resident at the last tick */
	size_t low_used_bytes; /* the last trough, or the last new peak */
	size_t high_used_bytes; /* the most since the last fall */
	size_t peak_resident_bytes;
	struct page_counts last_totals;
	size_t credit_bytes;
	u32 credit_ms; /* when that was last updated */
	size_t lazy_budget_bytes;
	u32 timer_stop_ms;
	bool has_timer;
	bool is_low_old; /* a tick has begun since @low_used_bytes was set */
	size_t aged_pages, call_count; /* since the last step; any thread adds to them */
	bool is_ageing; /* some chunk has not been visited in this tick */
} policy CACHE_ALIGNED;

struct release_goal {
	enum release_cause cause;
	enum idle_kind kind;
	bool is_mandatory, is_lazy;
};

/* M_TRIM_THRESHOLD of -1, with which a real-time program keeps its reserve. */
static bool is_release_disabled(void)
{
	return load_relaxed(&options.trim_threshold_bytes) == SIZE_MAX;
}

void decay_init(void)
{
	decay_trigger.tick_ms = max_size(options.delay_ms / KARENA_RELEASE_AGE, 1);
	store_relaxed(&control_block.delay_ms,
		      is_release_disabled() ? UINT32_MAX : options.delay_ms);
}

void decay_read_memory_limit(void)
{
	size_t bytes = cgroup_get_memory_limit() / LAZY_BUDGET_DIVISOR;

	store_relaxed(&policy.lazy_budget_bytes,
		      max_size(sub_sat(bytes, LAZY_RESERVE_BYTES), bytes / 8));
}

/* What the timer would have aged out goes now, unless the program keeps restarting its threads. */
void decay_set_timer(bool has_timer)
{
	u32 now_ms = decay_read_clock();

	store_relaxed(&policy.has_timer, has_timer);
	if (!has_timer && now_ms - exchange(&policy.timer_stop_ms, now_ms) >= options.delay_ms) {
		store_relaxed(&policy.adaptive_bytes, 0);
		decay_request();
	}
}

static size_t get_dirty_limit_bytes(void)
{
	size_t base_bytes = options_get_parameter(&options.trim_threshold_bytes, DIRTY_BASE_BYTES);

	return min_size(base_bytes + load_relaxed(&policy.adaptive_bytes), options.cache_bytes);
}

/* For the idle pages that are cheap to release. */
static size_t get_allowance_bytes(size_t used_bytes)
{
	return get_dirty_limit_bytes() + used_bytes / DIRTY_USED_DIVISOR;
}

static size_t get_resident_bytes(const struct page_counts *totals)
{
	return (totals->used + page_counts_get_idle(totals)) << page_shift;
}

/* With half as much again, because the cycles of a program differ a little. */
static void adapt_limit(size_t *bytes, size_t refaulted_pages, size_t aged_bytes, size_t max_bytes)
{
	size_t sum = load_relaxed(bytes) + (refaulted_pages << page_shift) / 2 * 3;

	store_relaxed(bytes, min_size(sub_sat(sum, aged_bytes), max_bytes));
}

/* With a reserve, so that a program which has run out pays nothing for a while. */
static bool has_credit(void)
{
	return load_relaxed(&policy.credit_bytes) >= REFAULT_RATE_BYTES / 4;
}

/* Returns those of the pages refaulted since the last step that the credit did not cover. */
static size_t spend_credit_locked(const struct page_counts *totals, u32 now_ms)
{
	size_t pages = totals->refaulted[RELEASE_DIRTY_LIMIT] -
		       policy.last_totals.refaulted[RELEASE_DIRTY_LIMIT];
	/* A call costs about as much as a fault. */
	size_t cost_pages = pages + private_exchange(&policy.call_count, 0);
	size_t elapsed_ms = policy.credit_ms ? now_ms - policy.credit_ms : 0;
	size_t credit_bytes =
		min_size(policy.credit_bytes + elapsed_ms * (REFAULT_RATE_BYTES / 1000),
			 load_relaxed(&policy.has_timer) ? 0 : REFAULT_RATE_BYTES);

	policy.credit_ms = now_ms;
	store_relaxed(&policy.credit_bytes, sub_sat(credit_bytes, cost_pages << page_shift));
	return has_credit() ? 0 : pages;
}

/* A slow rise from a trough is still one phase, so only a fall can end the trough. */
static void update_trough_locked(size_t used_bytes, size_t peak_bytes)
{
	/* A thread cache that shrinks causes a smaller one. */
	bool has_fallen = used_bytes + GROWTH_SLACK_BYTES < policy.high_used_bytes;

	if (has_fallen || used_bytes > policy.high_used_bytes)
		policy.high_used_bytes = used_bytes;
	if (used_bytes == peak_bytes || used_bytes < policy.low_used_bytes ||
	    (policy.is_low_old && has_fallen)) {
		store_relaxed(&policy.low_used_bytes, used_bytes);
		policy.is_low_old = false;
	}
}

/* In steps, so that the cache line that every slow path reads is seldom written. */
static void publish_share_locked(size_t used_bytes)
{
	size_t bytes =
		min_size(get_allowance_bytes(used_bytes),
			 min_size(load_relaxed(&policy.lazy_budget_bytes), options.cache_bytes));

	bytes /= load_relaxed(&arena_group_count);
	bytes = device.reclaims ? 0 : align_down(bytes, HUGE_PAGE_BYTES);
	if (bytes != decay_trigger.share_bytes)
		store_relaxed(&decay_trigger.share_bytes, bytes);
}

/* Returns whether a new tick has begun. */
static bool update_policy_locked(u32 now_ms)
{
	struct page_counts totals = pages_get_totals();
	size_t aged_bytes = private_exchange(&policy.aged_pages, 0) << page_shift;
	size_t used_bytes = totals.used << page_shift;
	size_t peak_bytes = max_size(policy.peak_used_bytes, used_bytes);
	u32 elapsed_ms = now_ms - decay_trigger.tick_start_ms;
	bool is_new_tick = elapsed_ms >= decay_trigger.tick_ms;

	if (is_new_tick) {
		store_relaxed(&decay_trigger.tick_start_ms,
			      now_ms - elapsed_ms % decay_trigger.tick_ms);
		store_relaxed(&policy.is_ageing, true);
		policy.is_low_old = true;
		peak_bytes = min_size(peak_bytes, get_resident_bytes(&totals));
	}
	update_trough_locked(used_bytes, peak_bytes);
	store_relaxed(&policy.peak_used_bytes, peak_bytes);
	store_max(&policy.peak_resident_bytes, get_resident_bytes(&totals));
	adapt_limit(&policy.adaptive_bytes, spend_credit_locked(&totals, now_ms), aged_bytes,
		    options.cache_bytes);
	adapt_limit(&policy.growth_refault_bytes,
		    totals.refaulted[RELEASE_GROWTH] - policy.last_totals.refaulted[RELEASE_GROWTH],
		    aged_bytes, (LOOP_REFAULT_RATIO + 1) * peak_bytes);
	publish_share_locked(used_bytes);
	policy.last_totals = totals;
	if (is_release_disabled() != (load_relaxed(&control_block.delay_ms) == UINT32_MAX))
		decay_init();
	return is_new_tick;
}

static bool exceeds_dirty_limit(const struct page_counts *totals)
{
	size_t used_bytes = totals->used << page_shift, limit_bytes = get_dirty_limit_bytes();
	size_t idle_bytes = page_counts_get_idle(totals) << page_shift;
	size_t cheap_bytes = has_credit() ? idle_bytes : totals->idle[IDLE_WHOLE] << page_shift;

	return cheap_bytes > get_allowance_bytes(used_bytes) ||
	       idle_bytes > min_size(limit_bytes + DIRTY_PARTIAL_BYTES, options.cache_bytes) +
				    used_bytes * DIRTY_PARTIAL_RATIO;
}

/*
 * A heap that empties between phases refaults too, but must not keep each phase. So refaults add
 * at most twice the last trough, until they are several times the peak, which shows a loop.
 */
static size_t get_growth_slack_bytes(size_t peak_bytes)
{
	size_t refault_bytes = load_relaxed(&policy.growth_refault_bytes);
	size_t share_bytes = peak_bytes / GROWTH_SLACK_DIVISOR;
	size_t steady_bytes =
		min_size(share_bytes + (load_relaxed(&arena_group_count) - 1) * GROWTH_SLACK_BYTES,
			 2 * load_relaxed(&policy.low_used_bytes));
	/* All of it would double a small heap. */
	size_t fixed_bytes = clamp_size(sub_sat(peak_bytes, GROWTH_SLACK_BYTES),
					GROWTH_SLACK_BYTES / 4, GROWTH_SLACK_BYTES);

	return fixed_bytes + share_bytes +
	       max_size(min_size(refault_bytes, steady_bytes),
			sub_sat(refault_bytes, LOOP_REFAULT_RATIO * peak_bytes));
}

/* Returns false if every bound holds. */
static bool choose_goal(struct release_goal *goal)
{
	struct page_counts totals = pages_get_totals();
	size_t used_bytes = totals.used << page_shift, resident_bytes = get_resident_bytes(&totals);
	size_t peak_bytes = max_size(load_relaxed(&policy.peak_used_bytes), used_bytes);
	size_t limit_bytes = options.limit_bytes;

	*goal = (struct release_goal){ .cause = RELEASE_FINAL };
	if (resident_bytes == used_bytes)
		return false;
	while (!totals.idle[goal->kind])
		goal->kind++;
	if (limit_bytes && resident_bytes > limit_bytes)
		return goal->is_mandatory = true;
	if (is_release_disabled())
		return false;
	if (resident_bytes > peak_bytes + get_growth_slack_bytes(peak_bytes))
		goal->cause = RELEASE_GROWTH;
	else if (!device.reclaims && exceeds_dirty_limit(&totals))
		goal->cause = RELEASE_DIRTY_LIMIT;
	else
		return goal->is_lazy =
			       totals.dirty << page_shift > load_relaxed(&policy.lazy_budget_bytes);
	return true;
}

static size_t count_candidates(const struct arena_group *group, const struct release_goal *goal)
{
	return load_relaxed(goal->is_lazy ? &group->counts.dirty : &group->counts.idle[goal->kind]);
}

static struct arena_group *find_largest_holder(const struct release_goal *goal)
{
	struct arena_group *best = arena_groups[0];

	for (u32 i = 1; i < load_acquire(&arena_group_count); i++)
		if (count_candidates(arena_groups[i], goal) > count_candidates(best, goal))
			best = arena_groups[i];
	return best;
}

static struct chunk *get_first_chunk_locked(const struct arena_group *group, enum idle_kind kind)
{
	return list_entry(group->idle_chunks[kind].first, struct chunk, link);
}

static bool can_continue(const struct reclaim_scan *scan)
{
	return scan->budget_bytes > 0 && (!scan->has_checked_discard || scan->can_discard);
}

static void enforce_bounds(struct reclaim_scan *scan)
{
	struct release_goal goal;

	while (choose_goal(&goal)) {
		struct arena_group *group = find_largest_holder(&goal);
		size_t old_call_count = scan->call_count;
		struct chunk *chunk;

		/* Choosing read the counts of every group: a cache miss for each. */
		scan->budget_bytes -= (ptrdiff_t)(load_relaxed(&arena_group_count) * KIB);
		if (goal.is_mandatory && scan->budget_bytes <= 0)
			scan->budget_bytes = HUGE_PAGE_BYTES;
		if (!can_continue(scan) || !lock_acquire_unless_forking(&group->lock))
			return;
		chunk = goal.is_lazy ?
				list_entry(group->dirty_chunks.first, struct chunk, dirty_link) :
				get_first_chunk_locked(group, goal.kind);
		scan->is_lazy = goal.is_lazy;
		scan->cause = goal.cause;
		scan->min_run_bytes =
			goal.kind == IDLE_RUNS && !goal.is_lazy ? RECLAIM_RUN_BYTES : 0;
		if (chunk)
			reclaim_chunk_and_unlock(chunk, KARENA_RELEASE_AGE, scan);
		else
			arena_group_unlock(group);
		if (goal.cause != RELEASE_DIRTY_LIMIT || load_relaxed(&policy.has_timer))
			continue;
		decay_request();
		counter_add(&policy.call_count, scan->call_count - old_call_count);
	}
}

/*
 * One tick, or all that have passed since the chunk last changed. The module ages pages itself;
 * the library takes over those that it leaves for twice the delay, such as locked ones.
 */
static u8 get_age_increment(const struct chunk *chunk, u32 now_ms)
{
	u32 idle_ms = (s32)(now_ms - chunk->idle_ms) < 0 ? 0 : now_ms - chunk->idle_ms;

	if (device.reclaims)
		return idle_ms / 2 > options.delay_ms ? KARENA_RELEASE_AGE : 0;
	if (!options.delay_ms)
		return KARENA_RELEASE_AGE;
	return clamp_size(min_size(idle_ms, now_ms - chunk->visit_ms) / decay_trigger.tick_ms, 1,
			  KARENA_RELEASE_AGE);
}

/* Visits the chunks of one list that were last visited before @limit_ms. False if it gave up. */
static bool visit_chunks(struct arena_group *group, enum idle_kind kind, u32 limit_ms,
			 u8 (*get_increment)(const struct chunk *chunk, u32 now_ms),
			 struct reclaim_scan *scan)
{
	while (load_relaxed(&group->counts.idle[kind])) {
		struct chunk *chunk;

		if (!can_continue(scan) || !lock_acquire_unless_forking(&group->lock))
			return false;
		chunk = get_first_chunk_locked(group, kind);
		if (!chunk || (s32)(chunk->visit_ms - limit_ms) >= 0) {
			arena_group_unlock(group);
			break;
		}
		reclaim_chunk_and_unlock(chunk, get_increment(chunk, scan->now_ms), scan);
	}
	return true;
}

static void end_thp_range(struct arena_group *group)
{
	if (load_relaxed(&group->thp_arena) && lock_acquire_unless_forking(&group->lock)) {
		arena_group_end_thp_locked(group);
		arena_group_unlock(group);
	}
}

static void age_groups(struct reclaim_scan *scan)
{
	size_t old_released_pages = scan->released_pages;
	u32 tick_start_ms = load_relaxed(&decay_trigger.tick_start_ms);
	bool is_complete = true;

	/* Another thread may have begun a tick since the scan read the clock. */
	if ((s32)(scan->now_ms - tick_start_ms) < 0)
		scan->now_ms = tick_start_ms;
	scan->cause = RELEASE_FINAL;
	scan->is_lazy = false;
	scan->min_run_bytes = 0;
	for (u32 i = 0; i < load_acquire(&arena_group_count) && is_complete; i++) {
		end_thp_range(arena_groups[i]);
		for (enum idle_kind kind = 0; kind < IDLE_KINDS; kind++)
			is_complete &= visit_chunks(arena_groups[i], kind, tick_start_ms,
						    get_age_increment, scan);
	}
	counter_add(&policy.aged_pages, scan->released_pages - old_released_pages);
	store_relaxed(&policy.is_ageing, !is_complete);
}

/* Pages stop counting before they are gone. Until then, their releaser holds one of these. */
static void wait_for_releases(struct arena_group *group)
{
	struct lock *locks[] = { &group->lock, &group->reclaim_lock };

	for (size_t i = 0; i < ARRAY_SIZE(locks); i++)
		if (load_acquire(&locks[i]->state) != LOCK_FREE &&
		    lock_acquire_unless_forking(locks[i]))
			lock_release(locks[i]);
}

bool decay_run_step(size_t requested_bytes)
{
	struct reclaim_scan scan = { .budget_bytes = RECLAIM_BUDGET_BYTES + requested_bytes };
	bool is_new_tick = false;

	has_faulted_under_limit = false;
	if (lock_try(&decay_lock)) {
		/* The clock is read under the lock, so that it is not behind the tick's start. */
		scan.now_ms = decay_read_clock();
		store_relaxed(&decay_trigger.is_due, false);
		is_new_tick = update_policy_locked(scan.now_ms);
		lock_release(&decay_lock);
	} else {
		scan.now_ms = decay_read_clock();
	}
	enforce_bounds(&scan);
	/* The counts that were read come before the locks. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	for (u32 i = 0; options.limit_bytes && i < load_acquire(&arena_group_count); i++)
		wait_for_releases(arena_groups[i]);
	if (load_relaxed(&policy.is_ageing) && !is_release_disabled())
		age_groups(&scan);
	if (scan.budget_bytes <= 0)
		decay_request();
	return is_new_tick;
}

static u8 get_full_increment(const struct chunk *, u32)
{
	return KARENA_RELEASE_AGE;
}

bool decay_release_all(bool may_open_device)
{
	struct reclaim_scan scan = { .budget_bytes = PTRDIFF_MAX,
				     .now_ms = decay_read_clock(),
				     .cause = RELEASE_FINAL,
				     .uses_ioctl = may_open_device && device.reclaims };

	for (u32 i = 0; i < load_acquire(&arena_group_count); i++)
		end_thp_range(arena_groups[i]);
	/* Chunks that other threads add in later milliseconds are left, so this ends. */
	for (u32 i = 0; i < load_acquire(&arena_group_count); i++)
		for (enum idle_kind kind = 0; kind < IDLE_KINDS; kind++)
			visit_chunks(arena_groups[i], kind, scan.now_ms + 1, get_full_increment,
				     &scan);
	return scan.released_pages;
}

void decay_expect_reuse(size_t bytes)
{
	store_max(&policy.adaptive_bytes, bytes);
}

size_t decay_get_peak_bytes(void)
{
	return load_relaxed(&policy.peak_resident_bytes);
}
