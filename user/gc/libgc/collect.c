// SPDX-License-Identifier: MIT
/* Starting and preventing collections, the size of the heap, and the statistics. */
#include <string.h>

#include "gc/libgc/hooks.h"
#include "gc/libgc/init.h"
#include "gc/libgc/log.h"

#define CLEARED_STACK_BYTES (2 * KIB)

/* struct GC_prof_stats_s. */
struct profile {
	uintptr_t heap_bytes, free_bytes, unmapped_bytes;
	uintptr_t allocated_bytes, earlier_allocated_bytes, non_gc_bytes;
	uintptr_t collection_count, worker_count;
	uintptr_t reclaimed_bytes, earlier_reclaimed_bytes, freed_bytes, obtained_bytes;
};

static u64 measurement_start_ns = UINT64_MAX;

EXPORT void GC_gcollect_and_unmap(void)
{
	get_collector()->collect(REASON_RELEASE);
}

EXPORT void GC_gcollect(void)
{
	get_collector()->collect(settings.force_unmap_on_gcollect ? REASON_RELEASE :
								    REASON_REQUESTED);
}

/* A collection cannot be abandoned once it has started. */
EXPORT int GC_try_to_collect(stop_fn *should_stop)
{
	return !should_stop() && !get_collector()->collect(REASON_REQUESTED);
}

/* Returns 0, since it leaves no work. */
EXPORT int GC_collect_a_little(void)
{
	get_collector()->collect_if_due(0);
	return 0;
}

/* The lock waits for a collection that is in progress. */
EXPORT void GC_disable(void)
{
	get_collector()->lock_world();
	GC_dont_gc++;
	collector->unlock_world();
}

EXPORT void GC_enable(void)
{
	get_collector()->lock_world();
	GC_dont_gc -= GC_dont_gc > 0;
	collector->unlock_world();
}

EXPORT int GC_is_disabled(void)
{
	return load_relaxed(&GC_dont_gc) || karena_gc_is_paused();
}

EXPORT void GC_alloc_lock(void)
{
	get_collector()->lock_world();
}

EXPORT void GC_alloc_unlock(void)
{
	collector->unlock_world();
}

EXPORT void *GC_call_with_alloc_lock(client_fn *function, void *data)
{
	void *result;

	get_collector()->lock_world();
	result = function(data);
	collector->unlock_world();
	return result;
}

EXPORT void *GC_clear_stack(void *result)
{
	get_collector()->clear_stack(CLEARED_STACK_BYTES);
	return result;
}

/* The memory is mapped when it is first used. */
EXPORT int GC_expand_hp(size_t bytes)
{
	return get_collector()->reserve_heap(bytes);
}

EXPORT void GC_set_max_heap_size(uintptr_t bytes)
{
	karena_gc_set_heap_limit(bytes);
}

EXPORT void GC_incr_bytes_allocd(size_t bytes)
{
	get_collector()->count_allocated((ptrdiff_t)bytes);
}

EXPORT void GC_incr_bytes_freed(size_t bytes)
{
	get_collector()->count_allocated(-(ptrdiff_t)bytes);
}

EXPORT int GC_get_parallel(void)
{
	get_collector();
	return hooks_update_parallel();
}

/* It takes no lock, since programs call the getters from their callbacks. */
static struct profile get_profile(void)
{
	struct karena_gc_stats stats;
	size_t used_bytes;

	get_collector();
	stats = hooks_get_stats();
	used_bytes = stats.live_bytes + stats.allocated_bytes;
	return (struct profile){
		.heap_bytes = stats.heap_bytes,
		.free_bytes = sub_sat(stats.heap_bytes, used_bytes),
		.allocated_bytes = stats.allocated_bytes,
		.earlier_allocated_bytes = stats.total_allocated_bytes - stats.allocated_bytes,
		.non_gc_bytes = GC_non_gc_bytes,
		.collection_count = stats.collections,
		.worker_count = load_relaxed(&GC_parallel),
		.earlier_reclaimed_bytes = sub_sat(stats.total_allocated_bytes, used_bytes),
		.freed_bytes = collector->get_freed_bytes(),
		.obtained_bytes = stats.heap_bytes,
	};
}

#define DEFINE_GETTER(name, expression)                   \
	EXPORT size_t name(void)                          \
	{                                                 \
		const struct profile now = get_profile(); \
                                                          \
		return expression;                        \
	}

DEFINE_GETTER(GC_get_bytes_since_gc, now.allocated_bytes)
DEFINE_GETTER(GC_get_expl_freed_bytes_since_gc, now.freed_bytes)
DEFINE_GETTER(GC_get_free_bytes, now.free_bytes)
DEFINE_GETTER(GC_get_heap_size, now.heap_bytes)
DEFINE_GETTER(GC_get_memory_use, now.heap_bytes - now.free_bytes)
DEFINE_GETTER(GC_get_obtained_from_os_bytes, now.obtained_bytes)
DEFINE_GETTER(GC_get_total_bytes, now.earlier_allocated_bytes + now.allocated_bytes)
DEFINE_GETTER(GC_get_unmapped_bytes, now.unmapped_bytes)

EXPORT uintptr_t GC_get_gc_no(void)
{
	return load_relaxed(&GC_gc_no);
}

static void store_if_requested(uintptr_t *destination, uintptr_t value)
{
	if (destination)
		*destination = value;
}

EXPORT void GC_get_heap_usage_safe(uintptr_t *heap_bytes, uintptr_t *free_bytes,
				   uintptr_t *unmapped_bytes, uintptr_t *allocated_bytes,
				   uintptr_t *total_bytes)
{
	const struct profile now = get_profile();

	store_if_requested(heap_bytes, now.heap_bytes);
	store_if_requested(free_bytes, now.free_bytes);
	store_if_requested(unmapped_bytes, now.unmapped_bytes);
	store_if_requested(allocated_bytes, now.allocated_bytes);
	store_if_requested(total_bytes, now.earlier_allocated_bytes + now.allocated_bytes);
}

/* Fields of a newer libgc are set to -1. Returns the size of the rest. */
EXPORT size_t GC_get_prof_stats(void *destination, size_t bytes)
{
	const struct profile now = get_profile();

	memset(destination, 0xff, bytes);
	memcpy(destination, &now, min_size(bytes, sizeof(now)));
	return min_size(bytes, sizeof(now));
}
ALIAS(GC_get_prof_stats_unsafe, GC_get_prof_stats);

EXPORT void GC_start_performance_measurement(void)
{
	if (measurement_start_ns == UINT64_MAX)
		measurement_start_ns = hooks_get_collection_ns();
}

EXPORT unsigned long GC_get_full_gc_total_time(void)
{
	return sub_sat(hooks_get_collection_ns(), measurement_start_ns) / 1000000;
}

EXPORT void GC_dump_named(const char *name)
{
	const struct profile now = get_profile();

	GC_log_printf("%s: %lu collections, %lu KiB free in a heap of %lu KiB\n",
		      name ? name : "collector", now.collection_count, now.free_bytes / KIB,
		      now.heap_bytes / KIB);
}

EXPORT void GC_dump(void)
{
	GC_dump_named(NULL);
}
