// SPDX-License-Identifier: MIT
#include "gc/libgc/variables.h"

#include <signal.h>

#define LIBGC_VERSION (8 << 16 | 2 << 8 | 2)
#define GC_TIME_UNLIMITED 999999

#define DEFINE_VARIABLE(type, name, initial_value)       \
	EXPORT typeof(type) GC_##name = (initial_value); \
	DEFINE_ACCESSORS(name, GC_##name)

/* A setting that can be read back, and tunes something that this collector does not have. */
#define DEFINE_HINT(type, name, initial_value)             \
	static typeof(type) hint_##name = (initial_value); \
	DEFINE_ACCESSORS(name, hint_##name)

struct time_limit {
	unsigned long ms, ns;
};

static void *return_null(size_t)
{
	return NULL;
}

/* The collector has found the stacks by itself. */
static void push_no_roots(void)
{
}

static int never_stop(void)
{
	return 0;
}

struct settings settings = { .suspend_signal = SIGPWR,
			     .min_bytes_allocd = 1,
			     .stop_func = never_stop };
const struct gc_interface *collector;

EXPORT int GC_all_interior_pointers = 1;
EXPORT int GC_dont_gc;
EXPORT int GC_find_leak;
EXPORT int GC_parallel;
EXPORT uintptr_t GC_gc_no;
EXPORT char *GC_stackbottom;
/* Mark procedures filter by these. Constants need no update, and keep no block alive. */
EXPORT void *GC_least_plausible_heap_addr = (void *)PAGEMAP_UNIT_BYTES;
EXPORT void *GC_greatest_plausible_heap_addr = (void *)((uintptr_t)1 << ADDRESS_BITS);

DEFINE_VARIABLE(int, dont_expand, 0)
DEFINE_VARIABLE(int, finalize_on_demand, 0)
DEFINE_VARIABLE(callback_fn *, finalizer_notifier, NULL)
DEFINE_VARIABLE(uintptr_t, free_space_divisor, DEFAULT_FREE_SPACE_DIVISOR)
DEFINE_VARIABLE(int, no_dls, 0)
DEFINE_VARIABLE(heap_resize_fn *, on_heap_resize, NULL)
DEFINE_VARIABLE(oom_fn *, oom_fn, return_null)
DEFINE_VARIABLE(callback_fn *, push_other_roots, push_no_roots)

DEFINE_ACCESSORS(await_finalize_proc, settings.await_finalize_proc)
DEFINE_ACCESSORS(disable_automatic_collection, settings.is_automatic_collection_disabled)
DEFINE_ACCESSORS(force_unmap_on_gcollect, settings.force_unmap_on_gcollect)
DEFINE_ACCESSORS(min_bytes_allocd, settings.min_bytes_allocd)
DEFINE_ACCESSORS(on_collection_event, settings.on_collection_event)
DEFINE_ACCESSORS(on_thread_event, settings.on_thread_event)
DEFINE_ACCESSORS(start_callback, settings.start_callback)
DEFINE_ACCESSORS(stop_func, settings.stop_func)
DEFINE_ACCESSORS(suspend_signal, settings.suspend_signal)

/* Hints that libgc exports as variables. Finalization is always that of GC_java_finalization. */
EXPORT int GC_use_entire_heap;
DEFINE_VARIABLE(int, dont_precollect, 0)
DEFINE_VARIABLE(int, full_freq, 19)
DEFINE_VARIABLE(int, java_finalization, 1)
DEFINE_VARIABLE(uintptr_t, max_retries, 0)
DEFINE_VARIABLE(uintptr_t, non_gc_bytes, 0)
DEFINE_VARIABLE(unsigned long, time_limit, GC_TIME_UNLIMITED)

DEFINE_HINT(uintptr_t, allocd_bytes_per_finalizer, 10000)
DEFINE_HINT(int, manual_vdb_allowed, 0)
DEFINE_HINT(int, max_prior_attempts, 1)
DEFINE_HINT(int, rate, 10)
DEFINE_HINT(void *, sp_corrector, NULL)
DEFINE_HINT(int, thr_restart_signal, SIGXCPU)
DEFINE_HINT(void *, toggleref_func, NULL)

static unsigned long time_limit_ns;

EXPORT struct time_limit GC_get_time_limit_tv(void)
{
	return (struct time_limit){ GC_time_limit, time_limit_ns };
}

EXPORT void GC_set_time_limit_tv(struct time_limit limit)
{
	GC_time_limit = limit.ms;
	time_limit_ns = limit.ns;
}

EXPORT unsigned int GC_get_version(void)
{
	return LIBGC_VERSION;
}

EXPORT void GC_set_markers_count(unsigned int count)
{
	store_relaxed(&settings.marker_count, count);
}

EXPORT void GC_register_has_static_roots_callback(static_roots_fn *filter)
{
	store_release(&settings.has_static_roots, filter);
}
