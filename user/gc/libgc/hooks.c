// SPDX-License-Identifier: MIT
#include "gc/libgc/hooks.h"

#include "gc/libgc/descriptor.h"
#include "gc/libgc/log.h"

/* GC_EventType. */
enum libgc_event {
	GC_EVENT_START,
	GC_EVENT_MARK_START,
	GC_EVENT_MARK_END,
	GC_EVENT_RECLAIM_START,
	GC_EVENT_RECLAIM_END,
	GC_EVENT_END,
	GC_EVENT_PRE_STOP_WORLD,
	GC_EVENT_POST_STOP_WORLD,
	GC_EVENT_PRE_START_WORLD,
	GC_EVENT_POST_START_WORLD,
	GC_EVENT_THREAD_SUSPENDED,
	GC_EVENT_THREAD_UNSUSPENDED
};

/* Under the world lock. */
static u64 start_ns, total_ns;
static size_t reported_heap_bytes;

struct karena_gc_stats hooks_get_stats(void)
{
	struct karena_gc_stats stats;

	collector->get_stats(&stats);
	stats.heap_bytes = max_size(stats.heap_bytes, collector->get_reserved_bytes());
	return stats;
}

u64 hooks_get_collection_ns(void)
{
	return load_relaxed(&total_ns);
}

/* libgc calls mark procedures concurrently only once the program has announced threads. */
static size_t get_max_workers(void)
{
	if (load_relaxed(&settings.has_mark_procedure) &&
	    !load_relaxed(&settings.allows_concurrent_procedures))
		return 0;
	return (size_t)load_relaxed(&settings.marker_count) - 1;
}

int hooks_update_parallel(void)
{
	int count = (int)collector->choose_worker_count(get_max_workers());

	store_relaxed(&GC_parallel, count);
	return count;
}

static bool allows_collection(enum collection_reason reason)
{
	if (GC_find_leak)
		die_of_missing_feature("GC_find_leak");
	if (GC_dont_gc || (reason == REASON_BUDGET && settings.is_automatic_collection_disabled))
		return false;
	return reason == REASON_RELEASE || !settings.stop_func();
}

static void report_suspended(const void *thread)
{
	settings.on_thread_event(GC_EVENT_THREAD_SUSPENDED, thread);
}

static void report_unsuspended(const void *thread)
{
	settings.on_thread_event(GC_EVENT_THREAD_UNSUSPENDED, thread);
}

static void finish_collection(void)
{
	struct karena_gc_stats stats = hooks_get_stats();
	u64 elapsed_ns = collector->get_time_ns() - start_ns;

	store_relaxed(&total_ns, total_ns + elapsed_ns);
	if (GC_on_heap_resize && stats.heap_bytes != reported_heap_bytes)
		GC_on_heap_resize(reported_heap_bytes = stats.heap_bytes);
	if (settings.prints_stats)
		GC_log_printf("collection %lu: %lu us, %lu KiB live in a heap of %lu KiB\n",
			      stats.collections, elapsed_ns / 1000, stats.live_bytes / KIB,
			      stats.heap_bytes / KIB);
}

static void notify(enum collection_event event)
{
	static const enum libgc_event events[] = {
		[EVENT_START] = GC_EVENT_START,
		[EVENT_STOPPING] = GC_EVENT_PRE_STOP_WORLD,
		[EVENT_STOPPED] = GC_EVENT_POST_STOP_WORLD,
		[EVENT_MARK_START] = GC_EVENT_MARK_START,
		[EVENT_MARK_END] = GC_EVENT_MARK_END,
		[EVENT_RESUMING] = GC_EVENT_PRE_START_WORLD,
		[EVENT_RESUMED] = GC_EVENT_POST_START_WORLD,
		[EVENT_SWEEP_START] = GC_EVENT_RECLAIM_START,
		[EVENT_SWEEP_END] = GC_EVENT_RECLAIM_END,
		[EVENT_END] = GC_EVENT_END,
	};
	collection_event_fn *on_event = load_acquire(&settings.on_collection_event);
	callback_fn *on_start = load_acquire(&settings.start_callback);

	if (event == EVENT_START)
		start_ns = collector->get_time_ns();
	else if (event == EVENT_STOPPED && settings.on_thread_event)
		collector->for_each_stopped_thread(report_suspended);
	else if (event == EVENT_SWEEP_START)
		store_relaxed(&GC_gc_no, hooks_get_stats().collections);
	else if (event == EVENT_END)
		finish_collection();
	if (on_event)
		on_event(events[event]);
	if (event == EVENT_START && on_start)
		on_start();
	else if (event == EVENT_RESUMING && settings.on_thread_event)
		collector->for_each_stopped_thread(report_unsuspended);
}

static void mark_roots(void)
{
	if (GC_push_other_roots)
		GC_push_other_roots();
}

/* With GC_no_dls, libgc on Linux leaves out the main program too. */
static bool scans_segment(const char *object_name, void *start, size_t bytes)
{
	return !GC_no_dls &&
	       (!settings.has_static_roots || settings.has_static_roots(object_name, start, bytes));
}

static void notify_finalizer_due(void *block)
{
	if (settings.await_finalize_proc)
		settings.await_finalize_proc(block);
}

static size_t adjust_budget(size_t budget_bytes, size_t free_bytes)
{
	budget_bytes =
		budget_bytes * DEFAULT_FREE_SPACE_DIVISOR / max_size(GC_free_space_divisor, 1);
	if (GC_dont_expand)
		budget_bytes = clamp_size(free_bytes, budget_bytes / 4, budget_bytes);
	return max_size(budget_bytes, min_size(settings.min_bytes_allocd, 1UL << ADDRESS_BITS));
}

static bool defer_finalizers(void)
{
	callback_fn *notifier = load_acquire(&GC_finalizer_notifier);

	if (!load_relaxed(&GC_finalize_on_demand))
		return false;
	if (notifier)
		notifier();
	return true;
}

const struct gc_hooks libgc_hooks = {
	.allows_collection = allows_collection,
	.notify = notify,
	.mark_roots = mark_roots,
	.scans_segment = scans_segment,
	.scan_custom = descriptor_scan_block,
	.notify_finalizer_due = notify_finalizer_due,
	.adjust_budget = adjust_budget,
	.get_max_workers = get_max_workers,
	.defer_finalizers = defer_finalizers,
};
