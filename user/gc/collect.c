// SPDX-License-Identifier: MIT
#include "gc/collect.h"

#include <stdio.h>

#include "base/report.h"
#include "core/trim.h"
#include "gc/budget.h"
#include "gc/finalize.h"
#include "gc/init.h"
#include "gc/mutator.h"
#include "gc/slabs.h"
#include "gc/spans.h"
#include "gc/weak.h"
#include "mark/mark.h"
#include "mark/mark_workers.h"
#include "mark/roots.h"
#include "mark/world.h"

/* With less to scan, waking a worker takes longer than it saves. */
#define PARALLEL_BYTES (512 * KIB)
/* Starting a thread takes as long as a small collection, so it is done this much earlier. */
#define WORKER_LEAD_BYTES (256 * KIB)
#define WARNING_BYTES 160

struct request {
	enum collection_reason reason;
	size_t bytes; /* about to be allocated */
	int error;
	char warning[WARNING_BYTES];
};

/* Under gc.lock. */
static struct {
	size_t root_bytes; /* scanned by the current or the last collection */
	size_t scanned_bytes; /* by the last one, in all */
	size_t unscanned_bytes; /* of the blocks of collect_set_mark() */
	u64 success_count, failure_count, total_pause_ns, longest_pause_ns;
} history;

static size_t pause_count; /* under gc.lock */
static bool is_marking_roots; /* under gc.lock */
static bool is_serial;
static u64 workers_cycle; /* in which they were last started */
static void (*warning_handler)(const char *message);

/* Returns 0 if marking is to be serial. */
static size_t get_max_workers(void)
{
	const struct gc_hooks *hooks = load_acquire(&gc.hooks);

	if (load_relaxed(&is_serial) || load_relaxed(&history.scanned_bytes) < PARALLEL_BYTES)
		return 0;
	return hooks ? hooks->get_max_workers() : MAX_MARK_WORKERS;
}

static void start_workers(void)
{
	size_t max_count = get_max_workers();

	if (max_count)
		mark_workers_start(max_count);
}

static void notify_hooks(enum collection_event event)
{
	if (gc.hooks)
		gc.hooks->notify(event);
}

bool collect_is_marking_roots(void)
{
	return gc_is_in_callback && is_marking_roots;
}

void collect_mark_root(const void *start, const void *end)
{
	history.root_bytes += sub_sat((uintptr_t)end, (uintptr_t)start);
	mark_range(start, end);
}

void collect_mark_root_eagerly(const void *start, const void *end)
{
	history.root_bytes += sub_sat((uintptr_t)end, (uintptr_t)start);
	mark_range_eagerly(start, end);
}

void collect_set_mark(const void *address)
{
	struct block block;

	if (!gc_is_in_callback || !gc_find_locked(address, &block) ||
	    load_relaxed(block.mark) == gc.black)
		return;
	store_relaxed(block.mark, gc.black);
	counter_add(&history.unscanned_bytes, block.bytes);
}

static void scan_custom(struct worker *worker, void *block, size_t bytes, enum collected kind)
{
	/* For a worker thread, which runs nothing but the marker. */
	gc_is_in_callback = true;
	gc.hooks->scan_custom(worker, block, bytes, kind);
}

static void keep_block(const struct block *block, void *)
{
	if (*block->mark == gc.live)
		*block->mark = gc.black;
}

/* Short links are cleared first, so that none leads to a block that only a finalizer keeps. */
static struct marked process_unreachable(void)
{
	struct marked marked;

	weak_clear_unreached(LINK_SHORT);
	finalize_queue_unreached();
	marked = mark_drain();
	weak_clear_unreached(LINK_LONG);
	weak_remove_in_garbage();
	return marked;
}

static size_t count_other_threads(void)
{
	size_t count = 0;

	for (const struct stopped *thread = world_next(NULL); (thread = world_next(thread));)
		count++;
	return count;
}

/* With the world stopped. Returns false if some roots were not found, and all has been kept. */
static bool mark_heap(struct collection_cost *cost)
{
	struct marked root_blocks;
	bool is_complete;

	store_release(&gc.black, gc.live % UINT8_MAX + 1);
	mark_begin(&(struct marking){ .space = SPACE_COLLECTOR,
				      .white = gc.live,
				      .black = gc.black,
				      .is_parallel = get_max_workers(),
				      .low = gc.low_unit << PAGEMAP_UNIT_SHIFT,
				      .high = gc.high_unit << PAGEMAP_UNIT_SHIFT,
				      .scan_custom = scan_custom });
	history.root_bytes = history.unscanned_bytes = 0;
	mutators_begin_marking_locked();
	/* First, and with no worker running, since it can keep a block from being scanned. */
	is_marking_roots = true;
	if (gc.hooks)
		gc.hooks->mark_roots();
	is_marking_roots = false;
	mark_wake_workers();
	slabs_begin_marking_locked();
	root_blocks = slabs_mark_roots_locked();
	spans_mark_roots_locked();
	finalize_mark_roots();
	is_complete =
		roots_visit_mutable(collect_mark_root, gc.hooks ? gc.hooks->scans_segment : NULL);
	mark_drain();
	if (is_complete)
		cost->marked = process_unreachable();
	else
		blocks_walk(SPACE_COLLECTOR, keep_block, NULL);
	cost->marked.scanned_bytes += root_blocks.scanned_bytes;
	cost->marked.leaf_bytes += root_blocks.leaf_bytes + history.unscanned_bytes;
	cost->root_bytes = history.root_bytes;
	cost->thread_count = count_other_threads();
	store_release(&gc.live, gc.black);
	gc.cycle++;
	return is_complete;
}

/* Returns NULL, or why nothing was freed. */
static const char *stop_and_mark_locked(struct collection_cost *cost)
{
	u64 start_ns = os_now_ns(), pause_ns;
	const char *failure;

	notify_hooks(EVENT_STOPPING);
	failure = world_stop_mutators();
	if (!failure) {
		notify_hooks(EVENT_STOPPED);
		notify_hooks(EVENT_MARK_START);
		if (!mark_heap(cost))
			failure = "the threads or the loaded objects keep changing";
		notify_hooks(EVENT_MARK_END);
		notify_hooks(EVENT_RESUMING);
		world_resume();
		notify_hooks(EVENT_RESUMED);
	}
	pause_ns = os_now_ns() - start_ns;
	history.total_pause_ns += pause_ns;
	history.longest_pause_ns = max_size(history.longest_pause_ns, pause_ns);
	mark_end();
	return failure;
}

static void shrink_tables_locked(void)
{
	finalize_shrink_locked();
	weak_shrink_locked();
}

static void sweep_locked(enum collection_reason reason)
{
	notify_hooks(EVENT_SWEEP_START);
	spans_sweep_locked();
	if (reason == REASON_RELEASE)
		shrink_tables_locked();
	/* The program may go to sleep, so what the budget cannot use is released now. */
	slabs_sweep_locked(reason == REASON_RELEASE ? 0 : 2 * (gc.live_bytes + gc.budget_bytes));
	notify_hooks(EVENT_SWEEP_END);
}

static void collect_locked(struct request *request)
{
	struct collection_cost cost = {};
	const char *failure;

	slabs_sweep_locked(0);
	/* Now they are at their fullest, so the next cycle need not grow them again. */
	shrink_tables_locked();
	failure = stop_and_mark_locked(&cost);
	if (failure) {
		history.failure_count++;
		budget_postpone_locked();
		request->error = EAGAIN;
		(void)snprintf(request->warning, sizeof(request->warning),
			       "collection given up, nothing freed: %s", failure);
		return;
	}
	history.success_count++;
	store_relaxed(&history.scanned_bytes, cost.marked.scanned_bytes + cost.root_bytes);
	budget_reset_locked(cost, request->reason);
	sweep_locked(request->reason);
}

static bool is_allowed(enum collection_reason reason)
{
	return !load_relaxed(&pause_count) && (!gc.hooks || gc.hooks->allows_collection(reason));
}

static void run_collection(void *context)
{
	struct request *request = context;

	if (request->reason == REASON_BUDGET && !budget_is_exhausted(request->bytes))
		return;
	if (!is_allowed(request->reason)) {
		request->error = EBUSY;
		return;
	}
	notify_hooks(EVENT_START);
	lock_acquire(&roots_lock);
	lock_acquire(&gc.lock);
	gc_is_in_callback = true;
	if (pause_count)
		request->error = EBUSY;
	else
		collect_locked(request);
	gc_is_in_callback = false;
	lock_release(&gc.lock);
	lock_release(&roots_lock);
	notify_hooks(EVENT_END);
}

static void finish_request(const struct request *request)
{
	void (*handler)(const char *message) = load_acquire(&warning_handler);

	if (request->warning[0] && handler)
		handler(request->warning);
	else if (request->warning[0])
		report("%s", request->warning);
	finalize_run_due();
}

static NOINLINE void collect_for_budget(size_t bytes)
{
	struct request request = { .reason = REASON_BUDGET, .bytes = bytes };

	if (world_try_enter(run_collection, &request))
		return finish_request(&request);
	/* The holder of the world lock, such as a fork, may be waiting for this thread. */
	lock_acquire(&gc.lock);
	if (budget_is_exhausted(bytes))
		budget_postpone_locked();
	lock_release(&gc.lock);
}

void collect_if_due(size_t bytes)
{
	u64 cycle = load_relaxed(&gc.cycle);

	if (!budget_is_exhausted(bytes + WORKER_LEAD_BYTES) || load_relaxed(&pause_count) ||
	    world_lock_is_owned())
		return;
	if (exchange(&workers_cycle, cycle) != cycle)
		start_workers();
	if (budget_is_exhausted(bytes))
		collect_for_budget(bytes);
}

int gc_collect(enum collection_reason reason)
{
	struct request request = { .reason = reason };

	if (world_lock_is_owned())
		return EBUSY;
	start_workers();
	world_enter(run_collection, &request);
	trim_poll(0);
	finish_request(&request);
	return request.error;
}

EXPORT int karena_gc_collect(void)
{
	gc_init();
	return gc_return_status(gc_collect(REASON_RELEASE));
}

EXPORT void karena_gc_pause(void)
{
	gc_lock();
	store_relaxed(&pause_count, pause_count + 1);
	gc_unlock();
}

EXPORT void karena_gc_resume(void)
{
	gc_lock();
	store_relaxed(&pause_count, sub_sat(pause_count, 1));
	gc_unlock();
}

EXPORT bool karena_gc_is_paused(void)
{
	return load_relaxed(&pause_count);
}

void collect_get_stats(struct karena_gc_stats *stats)
{
	size_t unreported_bytes = mutator_get_unreported_bytes();

	*stats = (struct karena_gc_stats){
		.collections = load_relaxed(&history.success_count),
		.failed_collections = load_relaxed(&history.failure_count),
		.heap_bytes = load_relaxed(&gc.heap_bytes),
		.live_bytes = load_relaxed(&gc.live_bytes),
		.allocated_bytes = load_relaxed(&gc.allocated_bytes) + unreported_bytes,
		.total_allocated_bytes = load_relaxed(&gc.total_allocated_bytes) + unreported_bytes,
		.total_pause_ns = load_relaxed(&history.total_pause_ns),
		.longest_pause_ns = load_relaxed(&history.longest_pause_ns),
		.due_finalizers = finalize_get_due_count(),
	};
}

EXPORT int karena_gc_stats(struct karena_gc_stats *stats)
{
	if (!stats)
		return gc_return_status(EINVAL);
	gc_lock();
	collect_get_stats(stats);
	gc_unlock();
	return 0;
}

EXPORT void karena_gc_set_parallel(bool parallel)
{
	store_relaxed(&is_serial, !parallel);
}

EXPORT void karena_gc_set_warning_handler(void (*handler)(const char *message))
{
	store_release(&warning_handler, handler);
}
