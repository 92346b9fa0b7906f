// SPDX-License-Identifier: MIT
#include "arena/page_state.h"

#include <string.h>

#include "arena/device.h"
#include "arena/zero.h"
#include "base/assert.h"
#include "base/options.h"
#include "base/u8x16.h"

/* Between the marking and pages_zero(). The module treats an unknown state as used. */
#define PAGE_USED_ZERO (KARENA_PAGE_USED | KARENA_PAGE_CLEAN)

/* What chunks had as @released_pages when their arenas were unmapped, and the time of that. */
static size_t unmapped_pages;
static u32 unmapped_ms;

/* What one call to pages_mark_used_locked() has found. */
struct marking {
	size_t changed_pages, fresh_pages, speculated_pages;
	size_t first_empty_chunk, end_empty_chunk; /* a run of chunks that were wholly absent */
};

static u32 get_time_locked(struct arena_group *group)
{
	if (!group->now_ms)
		group->now_ms = decay_read_clock();
	return group->now_ms;
}

/* The last load may run past the states, but not past the tables that follow them. */
FAST_PATH struct page_state_counts count_states(const u8 *states, size_t count)
{
	struct page_state_counts counts = { 0 };

	while (count) {
		size_t batch = min_size(count, (size_t)U8X16_SUM_MAX * U8X16_COUNT);
		u8x16 used = { 0 }, idle = { 0 }, clean = { 0 }, dirty = { 0 };

		for (size_t index = 0; index < batch; index += U8X16_COUNT) {
			u8x16 vector = u8x16_load(states + index);

			if (batch - index < U8X16_COUNT)
				vector &= u8x16_mask_below(batch - index);
			used -= u8x16_test_flag(vector, KARENA_PAGE_USED);
			idle -= u8x16_test_flag(vector, KARENA_PAGE_IDLE);
			clean -= u8x16_test_flag(vector, KARENA_PAGE_IDLE | KARENA_PAGE_CLEAN);
			dirty -= (u8x16)((vector & (KARENA_PAGE_IDLE | KARENA_PAGE_LAZY)) ==
					 KARENA_PAGE_IDLE);
		}
		counts.dirty += u8x16_sum(dirty);
		counts.used += u8x16_sum(used);
		counts.idle += u8x16_sum(idle);
		counts.clean += u8x16_sum(clean);
		states += batch;
		count -= batch;
	}
	return counts;
}

struct page_state_counts pages_count_states(const u8 *states, size_t count)
{
	return count_states(states, count);
}

static size_t get_end_page(const struct arena *arena, const void *start, size_t bytes)
{
	return arena_page_index(arena, (const char *)start + bytes - 1) + 1;
}

size_t pages_count_unused_bytes(const struct arena *arena, const void *start, size_t bytes)
{
	size_t first = arena_page_index(arena, start);
	size_t pages = get_end_page(arena, start, bytes) - first;

	return (pages - pages_count_states(arena->states + first, pages).used) << page_shift;
}

size_t arena_count_resident_pages(const struct arena *arena)
{
	if (!device.reclaims || !arena->idle_pages)
		return arena->used_pages + arena->idle_pages;
	return arena->used_pages + pages_count_states(arena->states, arena_page_count(arena)).idle;
}

/* For a counter that only the holder of a lock writes, and that others read. */
FAST_PATH void add_count(size_t *count, size_t delta)
{
	store_relaxed(count, *count + delta);
}

FAST_PATH void set_dirty_count(struct arena_group *group, struct chunk *chunk, size_t dirty_pages)
{
	if (dirty_pages && !chunk->dirty_pages)
		list_append(&group->dirty_chunks, &chunk->dirty_link);
	else if (!dirty_pages && chunk->dirty_pages)
		list_remove(&group->dirty_chunks, &chunk->dirty_link);
	add_count(&group->counts.dirty, dirty_pages - chunk->dirty_pages);
	chunk->dirty_pages = dirty_pages;
}

/* On the device the counts are upper bounds, which this keeps from exceeding the chunk. */
FAST_PATH void set_counts(struct arena *arena, struct chunk *chunk, size_t used_pages,
			  size_t idle_pages, size_t dirty_pages, size_t unsearched_pages)
{
	struct arena_group *group = arena->group;
	size_t old_idle_pages = chunk->idle_pages;
	enum idle_kind old_kind = chunk_get_idle_kind(chunk), kind;

	idle_pages = min_size(idle_pages, KARENA_CHUNK_PAGES - used_pages);
	set_dirty_count(group, chunk, min_size(dirty_pages, idle_pages));
	arena->used_pages += used_pages - chunk->used_pages;
	arena->idle_pages += idle_pages - old_idle_pages;
	add_count(&group->counts.used, used_pages - chunk->used_pages);
	chunk->used_pages = used_pages;
	chunk->idle_pages = idle_pages;
	chunk->unsearched_pages = min_size(unsearched_pages, idle_pages);
	kind = chunk_get_idle_kind(chunk);
	if (old_idle_pages && idle_pages && kind == old_kind)
		return add_count(&group->counts.idle[kind], idle_pages - old_idle_pages);
	if (old_idle_pages) {
		add_count(&group->counts.idle[old_kind], -old_idle_pages);
		list_remove(&group->idle_chunks[old_kind], &chunk->link);
	}
	if (idle_pages) {
		add_count(&group->counts.idle[kind], idle_pages);
		list_append(&group->idle_chunks[kind], &chunk->link);
		chunk->arena = arena;
		if (!old_idle_pages)
			chunk->visit_ms = get_time_locked(group);
	}
}

void chunk_recount_locked(struct chunk *chunk, bool is_searched)
{
	struct arena *arena = chunk->arena;
	struct page_state_counts counts = pages_count_states(
		arena->states + (chunk - arena->chunks) * KARENA_CHUNK_PAGES, KARENA_CHUNK_PAGES);

	set_counts(arena, chunk, chunk->used_pages, counts.idle, counts.dirty,
		   is_searched ? 0 : chunk->unsearched_pages);
	arena->group->notified_idle =
		arena->group->counts.dirty + arena->group->counts.idle[IDLE_WHOLE];
}

/* Whether @value has risen a step above *@mark. The mark follows a fall only by @lag_bytes. */
FAST_PATH bool update_mark(size_t *mark, size_t value, size_t lag_bytes)
{
	bool has_risen = value > *mark + (DECAY_STEP_BYTES >> page_shift);

	*mark = has_risen ? value : min_size(*mark, value + (lag_bytes >> page_shift));
	return has_risen;
}

/*
 * Requests a decay step if the group's resident or dirty memory has grown. A loop that reuses
 * up to its share or DECAY_LAG_BYTES requests none. Whole chunks count twice, so that lazy ones
 * count.
 */
FAST_PATH void notify_if_changed(struct arena_group *group)
{
	size_t idle = page_counts_get_idle(&group->counts);
	bool has_grown = update_mark(&group->notified_resident, group->counts.used + idle, 0);

	if (update_mark(&group->notified_idle, group->counts.dirty + group->counts.idle[IDLE_WHOLE],
			max_size(load_relaxed(&decay_trigger.share_bytes), DECAY_LAG_BYTES)) ||
	    has_grown)
		decay_request();
}

/* After the states of @count more pages have been stored as idle. */
FAST_PATH void add_idle_pages(struct arena *arena, size_t index, size_t used_pages, size_t count)
{
	struct chunk *chunk = &arena->chunks[index];

	store_release(&arena->hints[index], 1);
	set_counts(arena, chunk, used_pages, chunk->idle_pages + count, chunk->dirty_pages + count,
		   chunk->unsearched_pages + count);
	chunk->idle_ms = get_time_locked(arena->group);
}

void arena_group_end_thp_locked(struct arena_group *group)
{
	struct arena *arena = group->thp_arena;

	if (!arena)
		return;
	store_relaxed(&group->thp_arena, NULL);
	thp_forbid(arena_chunk_address(arena, group->thp_first_chunk),
		   (group->thp_end_chunk - group->thp_first_chunk) * HUGE_PAGE_BYTES);
	/* Only the ends of the range can have absent pages, which a huge page now backs. */
	for (size_t index = group->thp_first_chunk; index < group->thp_end_chunk; index++) {
		const struct chunk *chunk = &arena->chunks[index];
		u8 *states = arena->states + index * KARENA_CHUNK_PAGES;

		if (chunk->used_pages == KARENA_CHUNK_PAGES)
			continue;
		for (size_t page = 0; page < KARENA_CHUNK_PAGES; page++)
			if (states[page] == KARENA_PAGE_ABSENT)
				states[page] = KARENA_PAGE_IDLE | KARENA_PAGE_CLEAN;
		add_idle_pages(arena, index, chunk->used_pages,
			       KARENA_CHUNK_PAGES - chunk->used_pages);
		doorbell_notify();
	}
}

void chunk_reset_advice_locked(struct arena *arena, struct chunk *chunk)
{
	size_t index = chunk - arena->chunks;

	if (chunk->may_be_advised)
		thp_forbid(arena_chunk_address(arena, index), arena_chunk_pages(arena, index)
								      << page_shift);
	chunk->may_be_advised = false;
}

/*
 * Advice matters only to a fault, so for recycled pages the system call is put off until
 * they are released or fault again. A loop that reuses a block then makes none.
 */
void pages_reset_advice_locked(struct arena *arena, char *start, size_t bytes, bool was_fresh)
{
	size_t first = arena_page_index(arena, start), end = get_end_page(arena, start, bytes);

	if (bytes < HUGE_PAGE_BYTES || page_bytes * KARENA_CHUNK_PAGES != HUGE_PAGE_BYTES)
		return;
	if (was_fresh)
		return thp_forbid(arena_page_address(arena, first), (end - first) << page_shift);
	for (size_t index = first / KARENA_CHUNK_PAGES; index < chunk_count(end); index++)
		arena->chunks[index].may_be_advised = true;
}

/* Records that @pages of a chunk that are about to be used were absent. */
static NOINLINE void count_faults(struct arena *arena, struct chunk *chunk, size_t pages)
{
	struct arena_group *group = arena->group;
	size_t count = min_size(pages, chunk->released_pages);

	has_faulted_under_limit = options.limit_bytes;
	chunk_reset_advice_locked(arena, chunk);
	if (count && get_time_locked(group) - chunk->release_ms < options.delay_ms)
		add_count(&group->counts.refaulted[chunk->release_cause], count);
	chunk->released_pages -= count;
	/* Threads race for these, and a lost update only skews the evidence. */
	count = min_size(pages - count, load_relaxed(&unmapped_pages));
	if (!count)
		return;
	store_relaxed(&unmapped_pages, sub_sat(load_relaxed(&unmapped_pages), count));
	if (get_time_locked(group) - load_relaxed(&unmapped_ms) < options.delay_ms)
		add_count(&group->counts.refaulted[RELEASE_DIRTY_LIMIT], count);
}

/* A releaser can make a page zero at any time, but nothing undoes that before it is used. */
static void store_states_for_zeroing(u8 *states, size_t count)
{
	for (size_t page = 0; page < count; page += U8X16_COUNT) {
		u8x16 old = u8x16_load(states + page);
		u8x16 is_zero = (u8x16)(old == KARENA_PAGE_ABSENT) |
				u8x16_test_flag(old, KARENA_PAGE_IDLE | KARENA_PAGE_CLEAN);
		u8x16 new = (is_zero & KARENA_PAGE_CLEAN) | KARENA_PAGE_USED;

		if (count - page >= U8X16_COUNT)
			memcpy(states + page, &new, sizeof(new));
		else
			memcpy(states + page, &new, count - page);
	}
}

/* Most long ranges were freed as one. */
FAST_PATH struct page_state_counts count_old_states(const u8 *states, size_t count)
{
	u8 state = load_relaxed(states);

	if (count > 2UL * U8X16_COUNT && state == KARENA_PAGE_IDLE &&
	    bytes_are_uniform(states, count))
		return (struct page_state_counts){ .idle = count, .dirty = count };
	return count_states(states, count);
}

FAST_PATH void wait_for_reclaim(struct arena_group *group, const struct chunk *chunk)
{
	if (unlikely(load_acquire(&group->reclaim_range) == chunk)) {
		lock_acquire(&group->reclaim_lock);
		lock_release(&group->reclaim_lock);
	}
}

/* The @count pages from @page on are in one chunk. */
FAST_PATH void mark_chunk_used(struct arena *arena, size_t page, size_t count,
			       const struct page_request *request, struct marking *marking)
{
	size_t index = page / KARENA_CHUNK_PAGES, used_pages, absent_pages;
	struct chunk *chunk = &arena->chunks[index];
	struct page_state_counts old = count_old_states(arena->states + page, count);

	wait_for_reclaim(arena->group, chunk);
	if (request->is_zeroed)
		store_states_for_zeroing(arena->states + page, count);
	else
		memset(arena->states + page, KARENA_PAGE_USED, count);
	if (old.used == count)
		return;
	absent_pages = count - old.used - old.idle;
	if (absent_pages)
		count_faults(arena, chunk, absent_pages);
	if (!chunk->used_pages && !chunk->idle_pages) {
		chunk->may_be_thp = false;
		if (marking->end_empty_chunk != index || !index)
			marking->first_empty_chunk = index;
		marking->end_empty_chunk = index + 1;
	}
	marking->changed_pages += count - old.used;
	marking->fresh_pages += absent_pages + old.clean;
	marking->speculated_pages += chunk->may_be_thp ? absent_pages + old.clean : 0;
	used_pages = chunk->used_pages + count - old.used;
	set_counts(arena, chunk, used_pages, chunk->idle_pages - old.idle,
		   chunk->dirty_pages - old.dirty, chunk->unsearched_pages);
}

/* The module holds the mmap read lock for as long as its claim stands, which is one zap. */
static void wait_for_module(const struct arena *arena, size_t first, size_t end)
{
	u64 base = (uintptr_t)arena->start >> page_shift, claim;

	/* Pairs with the barrier that follows the module's store of its claim. */
	full_barrier();
	while (unlikely(claim = load_acquire(&control_block.claim))) {
		u64 claimed = claim >> KARENA_CLAIM_SHIFT;

		if (claimed >= base + end ||
		    claimed + (claim & low_bits(KARENA_CLAIM_SHIFT)) <= base + first ||
		    os_wait_for_mmap_readers())
			return;
	}
}

size_t arena_group_probe_locked(struct arena_group *group)
{
	struct page_counts totals = pages_get_totals();
	size_t bytes = (totals.used + page_counts_get_idle(&totals)) << page_shift;

	thp_probe_utilization(&group->thp, bytes);
	return bytes;
}

/* A group has one such range at a time. Returns how many pages of @request lie in it. */
static size_t begin_thp(struct arena *arena, const struct page_request *request, size_t first_chunk,
			size_t end_chunk)
{
	struct arena_group *group = arena->group;
	char *start = arena_chunk_address(arena, first_chunk), *low = request->start;
	size_t resident_bytes = arena_group_probe_locked(group), bytes;

	/* The unused end of each group's range is resident, but not counted until the range ends.
	 */
	if (options.limit_bytes &&
	    resident_bytes + 2 * HUGE_PAGE_BYTES * arena_group_count > options.limit_bytes / 2)
		return 0;
	arena_group_end_thp_locked(group);
	end_chunk = min_size(end_chunk, arena_page_count(arena) / KARENA_CHUNK_PAGES);
	bytes = thp_allow(&group->thp, start, sub_sat(end_chunk, first_chunk) * HUGE_PAGE_BYTES,
			  request->block_bytes);
	if (!bytes)
		return 0;
	store_relaxed(&group->thp_arena, arena);
	group->thp_first_chunk = first_chunk;
	group->thp_end_chunk = first_chunk + bytes / HUGE_PAGE_BYTES;
	for (size_t index = first_chunk; index < group->thp_end_chunk; index++)
		arena->chunks[index].may_be_thp = true;
	return (min_size((uintptr_t)start + bytes, (uintptr_t)low + request->bytes) -
		max_size((uintptr_t)start, (uintptr_t)low)) >>
	       page_shift;
}

static NOINLINE void apply_thp_policy(struct arena *arena, const struct page_request *request,
				      struct marking marking)
{
	struct thp_policy *policy = &arena->group->thp;
	struct thp_range range = { request->start, request->bytes, request->block_bytes };
	size_t fresh_bytes = marking.fresh_pages << page_shift;
	size_t speculated_bytes = marking.speculated_pages << page_shift;

	if (marking.end_empty_chunk)
		speculated_bytes += begin_thp(arena, request, marking.first_empty_chunk,
					      marking.end_empty_chunk)
				    << page_shift;
	thp_record(policy, range, fresh_bytes, speculated_bytes);
	arena->group->has_unwritten_sample = true;
}

bool pages_mark_used_locked(struct arena *arena, const struct page_request *request)
{
	size_t first = arena_page_index(arena, request->start);
	size_t end = get_end_page(arena, request->start, request->bytes);
	struct marking marking = { 0 };

	ASSERT(lock_is_held(&arena->group->lock) && first < end && end <= arena_page_count(arena));
	if (end - first == 1 && arena->states[first] == KARENA_PAGE_USED)
		return true;
	if (unlikely(options.limit_bytes) &&
	    !pages_charge_locked(arena->group,
				 pages_count_unused_bytes(arena, request->start, request->bytes) >>
					 page_shift,
				 !request->may_exceed_limit))
		return false;
	for (size_t page = first, next; page < end; page = next) {
		next = min_size(align_down(page, KARENA_CHUNK_PAGES) + KARENA_CHUNK_PAGES, end);
		mark_chunk_used(arena, page, next - page, request, &marking);
	}
	if (!marking.changed_pages)
		return true;
	if (device.reclaims)
		wait_for_module(arena, first, end);
	if (marking.fresh_pages && request->block_bytes)
		apply_thp_policy(arena, request, marking);
	notify_if_changed(arena->group);
	return true;
}

void pages_zero(struct arena *arena, void *start, size_t bytes)
{
	size_t page = arena_page_index(arena, start), end_page = get_end_page(arena, start, bytes);

	for (char *from = start, *to; page < end_page; from = to) {
		u8 *states = arena->states + page;
		size_t first = page;
		u8 state = load_relaxed(states);
		const u8 *other =
			memchr(states + 1, state ^ KARENA_PAGE_CLEAN, end_page - page - 1);

		page = other ? (size_t)(other - arena->states) : end_page;
		to = page < end_page ? arena_page_address(arena, page) : (char *)start + bytes;
		if (state == PAGE_USED_ZERO)
			memset(arena->states + first, KARENA_PAGE_USED, page - first);
		else
			zero_bytes(from, to - from);
	}
}

void pages_mark_idle_locked(struct arena *arena, const void *start, const void *end)
{
	struct arena_group *group = arena->group;
	size_t first = arena_page_index(arena, (const char *)start + page_bytes - 1);
	size_t end_page = arena_page_index(arena, end);

	ASSERT(lock_is_held(&group->lock));
	if (first >= end_page)
		return;
	ASSERT(pages_count_states(arena->states + first, end_page - first).used ==
	       end_page - first);
	/* Or khugepaged could refill these pages once they have been released. */
	if (group->thp_arena == arena && first / KARENA_CHUNK_PAGES < group->thp_end_chunk &&
	    chunk_count(end_page) > group->thp_first_chunk)
		arena_group_end_thp_locked(group);
	/* The last writes to the pages come before their states, and those before the hints. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	memset(arena->states + first, KARENA_PAGE_IDLE, end_page - first);
	for (size_t page = first, next; page < end_page; page = next) {
		size_t index = page / KARENA_CHUNK_PAGES;

		next = min_size((index + 1) * KARENA_CHUNK_PAGES, end_page);
		add_idle_pages(arena, index, arena->chunks[index].used_pages - (next - page),
			       next - page);
	}
	pages_uncharge_locked(group);
	group->has_unwritten_sample = false;
	notify_if_changed(group);
	doorbell_notify();
}

/* Adds the counts of an arena's chunks to its group's, or with a @sign of -1 subtracts them. */
static void transfer_chunks(struct arena *arena, int sign,
			    void (*change_list)(struct list *list, struct link *link))
{
	struct arena_group *group = arena->group;

	change_list(&group->arenas, &arena->link);
	add_count(&group->counts.used, sign * arena->used_pages);
	for (size_t index = 0, left = arena->idle_pages; left; index++) {
		struct chunk *chunk = &arena->chunks[index];
		enum idle_kind kind = chunk_get_idle_kind(chunk);

		if (!chunk->idle_pages)
			continue;
		change_list(&group->idle_chunks[kind], &chunk->link);
		add_count(&group->counts.idle[kind], sign * (size_t)chunk->idle_pages);
		if (chunk->dirty_pages)
			change_list(&group->dirty_chunks, &chunk->dirty_link);
		add_count(&group->counts.dirty, sign * (size_t)chunk->dirty_pages);
		left -= chunk->idle_pages;
	}
}

void arena_group_add_locked(struct arena_group *group, struct arena *arena)
{
	arena->group = group;
	transfer_chunks(arena, 1, list_append);
	if (options.limit_bytes)
		pages_charge_locked(group, 0, false);
}

void arena_group_remove_locked(struct arena *arena)
{
	struct arena_group *group = arena->group;

	if (group->thp_arena == arena)
		arena_group_end_thp_locked(group);
	lock_acquire(&group->reclaim_lock);
	lock_release(&group->reclaim_lock);
	transfer_chunks(arena, -1, list_remove);
	pages_uncharge_locked(group);
	arena->group = NULL;
}

void arena_discard(struct arena *arena)
{
	u32 now_ms = decay_read_clock();
	size_t pages = now_ms - load_relaxed(&unmapped_ms) < options.delay_ms ?
			       load_relaxed(&unmapped_pages) :
			       0;

	for (size_t index = 0; index < chunk_count(arena_page_count(arena)); index++) {
		const struct chunk *chunk = &arena->chunks[index];

		if (chunk->release_cause == RELEASE_DIRTY_LIMIT &&
		    now_ms - chunk->release_ms < options.delay_ms)
			pages += chunk->released_pages;
	}
	store_relaxed(&unmapped_pages, pages);
	store_relaxed(&unmapped_ms, now_ms);
	counter_add(&control_block.released_bytes, arena_count_resident_pages(arena) << page_shift);
	arena_destroy(arena);
}
