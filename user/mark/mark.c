// SPDX-License-Identifier: MIT
/*
 * Sharing the work of marking; scan.c has what each worker does. The caller is worker 0.
 *
 * An idle worker sets @needs_work, and a busy one then moves half of its stack to a shared queue.
 * Marking ends when the queue is empty and no worker is busy, so nobody waits for a worker that is
 * slow to wake.
 *
 * If a stack cannot grow, the block stays black but unscanned, and a walk of the
 * heap later scans every black block again.
 */
#include "mark/mark.h"

#include <sched.h>
#include <string.h>

#include "mark/mark_workers.h"
#include "mark/scan.h"

#define QUEUE_RANGES 256
#define IDLE_SPIN_COUNT 4000

struct marker {
	struct marking marking;
	size_t max_index; /* the highest that a worker has had; later entries stay untouched */
	bool is_shared; /* worker 0 has woken the others, and counts as busy */
	bool needs_work; /* busy workers read this and the above all the time */
	struct range queue[QUEUE_RANGES];

	struct lock lock; /* guards @queue, the writing of @needs_work, and the fields below */
	u32 queued_count, busy_count, idle_count, sleeper_count;
	u32 event_count; /* of additions to the queue, and ends of marking */
	u32 busy_cpus[1 + MAX_MARK_WORKERS]; /* 1 + the CPU on which each became busy, or 0 */

	struct worker workers[1 + MAX_MARK_WORKERS];
};

static struct marker marker SPARSE;

static void signal_event_locked(void)
{
	store_release(&marker.event_count, marker.event_count + 1);
	if (marker.sleeper_count)
		futex_wake_all(&marker.event_count);
}

/* Queues the second half of a long range, and keeps the first. */
static void share_half_locked(struct range *range)
{
	const word *middle = range->start + (range->end - range->start) / 2;

	marker.queue[marker.queued_count++] = (struct range){ middle, range->end };
	range->end = middle;
}

/* The oldest ranges are nearest the roots, and stand for the most work: queue every other one. */
static void share_work(struct worker *worker)
{
	struct range *kept = worker->bottom, *range = worker->bottom;
	bool is_queued = true;

	lock_acquire(&marker.lock);
	for (; range < worker->top && marker.queued_count < QUEUE_RANGES; range++) {
		if (range_is_long(*range)) {
			share_half_locked(range);
			*kept++ = *range;
			continue;
		}
		*(is_queued ? &marker.queue[marker.queued_count++] : kept++) = *range;
		is_queued = !is_queued;
	}
	store_relaxed(&marker.needs_work, false);
	signal_event_locked();
	lock_release(&marker.lock);
	memmove(kept, range, (worker->top - range) * sizeof(*range));
	worker->top -= range - kept;
}

static void drain_stack(struct worker *worker)
{
	for (;;) {
		scan_stack(worker, &marker.needs_work);
		if (worker->top == worker->bottom)
			return;
		share_work(worker);
	}
}

static bool shares_cpu_with_busy_worker_locked(void)
{
	u32 own_cpu = sched_getcpu() + 1;

	for (size_t i = 0; own_cpu && i < ARRAY_SIZE(marker.busy_cpus); i++)
		if (marker.busy_cpus[i] == own_cpu)
			return true;
	return false;
}

static void wait_for_event_locked(void)
{
	/* Spinning on the CPU of a busy worker only delays the event. */
	int spin_count = shares_cpu_with_busy_worker_locked() ? 0 : IDLE_SPIN_COUNT;
	u32 event_count = marker.event_count;

	store_relaxed(&marker.needs_work, true);
	lock_release(&marker.lock);
	for (int spin = 0; spin < spin_count && load_acquire(&marker.event_count) == event_count;
	     spin++)
		cpu_relax();
	lock_acquire(&marker.lock);
	if (marker.event_count != event_count)
		return;
	marker.sleeper_count++;
	lock_release(&marker.lock);
	futex_wait(&marker.event_count, event_count);
	lock_acquire(&marker.lock);
	marker.sleeper_count--;
}

static void become_busy_locked(const struct worker *worker)
{
	marker.busy_cpus[worker - marker.workers] = sched_getcpu() + 1;
	marker.busy_count++;
}

static void become_idle_locked(const struct worker *worker)
{
	marker.busy_cpus[worker - marker.workers] = 0;
	if (!--marker.busy_count && !marker.queued_count)
		signal_event_locked();
}

/* Returns when marking has ended. */
static void drain_queue_locked(struct worker *worker)
{
	while (marker.queued_count || marker.busy_count) {
		size_t count = (marker.queued_count + marker.idle_count) / (marker.idle_count + 1);

		if (!count) {
			marker.idle_count++;
			wait_for_event_locked();
			marker.idle_count--;
			continue;
		}
		marker.queued_count -= count;
		memcpy(worker->top, marker.queue + marker.queued_count,
		       count * sizeof(struct range));
		worker->top += count;
		become_busy_locked(worker);
		lock_release(&marker.lock);
		drain_stack(worker);
		lock_acquire(&marker.lock);
		become_idle_locked(worker);
	}
}

static void run_worker(unsigned int index)
{
	lock_acquire(&marker.lock);
	drain_queue_locked(&marker.workers[index]);
	lock_release(&marker.lock);
}

void mark_wake_workers(void)
{
	if (marker.is_shared || !marker.marking.is_parallel || !mark_workers_get_count())
		return;
	marker.is_shared = true;
	lock_acquire(&marker.lock);
	become_busy_locked(marker.workers);
	lock_release(&marker.lock);
	mark_workers_wake(run_worker);
}

static void join_workers(void)
{
	lock_acquire(&marker.lock);
	become_idle_locked(marker.workers);
	drain_queue_locked(marker.workers);
	store_relaxed(&marker.needs_work, false);
	lock_release(&marker.lock);
	marker.is_shared = false;
}

void mark_begin(const struct marking *marking)
{
	marker.marking = *marking;
	if (!marking->high)
		marker.marking.high = (uintptr_t)1 << ADDRESS_BITS;
	marker.max_index = max_size(marker.max_index, mark_workers_get_max_index());
	mark_end();
}

/* A range from outside the heap must never be dropped, so it goes below any that may be. */
static struct worker *get_worker_with_room(void)
{
	if (marker.workers->top - marker.workers->bottom >= QUEUE_RANGES)
		drain_stack(marker.workers);
	return marker.workers;
}

static struct range align_range(const void *start, const void *end)
{
	return (struct range){ (const word *)ptr_align_up(start, sizeof(word)),
			       (const word *)ptr_align_down(end, sizeof(word)) };
}

void mark_range(const void *start, const void *end)
{
	struct range range = align_range(start, end);

	if (range.start < range.end)
		*get_worker_with_room()->top++ = range;
}

void mark_range_eagerly(const void *start, const void *end)
{
	scan_words(get_worker_with_room(), align_range(start, end));
}

void mark_pointer(const void *pointer)
{
	if ((uintptr_t)pointer - marker.marking.low < marker.marking.high - marker.marking.low)
		scan_pointer(get_worker_with_room(), pointer);
}

void mark_block_contents(const struct block *block)
{
	scan_push_block(get_worker_with_room(), block);
}

static void rescan_if_black(const struct block *block, void *)
{
	if (block->mark && *block->mark == marker.marking.black)
		mark_block_contents(block);
}

static bool take_overflow(void)
{
	bool has_overflowed = false;

	for (size_t i = 0; i <= marker.max_index; i++)
		has_overflowed |= exchange(&marker.workers[i].has_overflowed, false);
	return has_overflowed;
}

struct marked mark_drain(void)
{
	struct marked total = {};

	if (marker.workers->top > marker.workers->bottom)
		mark_wake_workers();
	drain_stack(marker.workers);
	if (marker.is_shared)
		join_workers();
	while (take_overflow()) {
		blocks_walk(marker.marking.space, rescan_if_black, NULL);
		if (marker.marking.walk_others)
			marker.marking.walk_others(rescan_if_black, NULL);
		drain_stack(marker.workers);
	}
	for (size_t i = 0; i <= marker.max_index; i++) {
		total.scanned_bytes += marker.workers[i].marked.scanned_bytes;
		total.cross_slab_count += marker.workers[i].marked.cross_slab_count;
		total.leaf_bytes += marker.workers[i].marked.leaf_bytes;
	}
	return total;
}

void mark_end(void)
{
	for (size_t i = 0; i <= marker.max_index; i++)
		scan_reset(&marker.workers[i], &marker.marking);
}

void mark_own_memory(const void **start, const void **end)
{
	*start = &marker;
	*end = &marker + 1;
}

void mark_reinit_child(void)
{
	marker.lock = (struct lock){};
	marker.idle_count = marker.sleeper_count = 0;
	mark_workers_reinit_child();
}
