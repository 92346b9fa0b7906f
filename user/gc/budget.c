// SPDX-License-Identifier: MIT
/*
 * Marking costs in proportion to what is scanned, so that sets the budget. A heap whose live data
 * has fallen keeps its size for a while, since that memory is resident and makes collections rare.
 * That holds only for slabs: a dead large block returns to malloc's heap, where no slab reuses it.
 */
#include "gc/budget.h"

#include "gc/finalize.h"
#include "gc/init.h"
#include "gc/spans.h"
#include "gc/weak.h"

/* For what every collection costs, such as its system calls. */
#define BASE_BYTES (320 * KIB)
#define SCANNED_PERCENT 55
/* Roots are long ranges with few pointers, which are fast to scan. */
#define ROOT_DIVISOR 8
#define LEAF_DIVISOR 6
/* For each link and finalizer, since a collection visits them all. */
#define RECORD_BYTES 32
#define CROSS_SLAB_POINTER_BYTES 56
#define MAX_CROSS_SLAB_BYTES (4 * MIB)
/* Stopping and resuming a thread takes a signal and two context switches. */
#define THREAD_BYTES (128 * KIB)
#define MAX_THREAD_BYTES (2 * MIB)
/* Each collection gives up this share of the size that the heap no longer needs. */
#define DECAY_DIVISOR 8
/* A size of over this many times the need is given up at once. */
#define MAX_SLACK_FACTOR 16
#define MAX_HEAP_BYTES ((size_t)1 << ADDRESS_BITS)

/* Of the large blocks that survived the last collection. Under gc.lock. */
static size_t live_span_bytes;

/* A cross-slab pointer takes long to follow, but that counts only while the heap is small. */
static size_t compute_budget(struct collection_cost cost)
{
	const struct marked marked = cost.marked;
	size_t record_count = weak_get_count() + finalize_get_count();
	size_t bytes =
		BASE_BYTES + marked.scanned_bytes / 100 * SCANNED_PERCENT +
		cost.root_bytes / ROOT_DIVISOR + record_count * RECORD_BYTES +
		marked.leaf_bytes / LEAF_DIVISOR +
		min_size(cost.thread_count * THREAD_BYTES, MAX_THREAD_BYTES) +
		min_size(marked.cross_slab_count * CROSS_SLAB_POINTER_BYTES, MAX_CROSS_SLAB_BYTES);

	if (gc.hooks)
		bytes = gc.hooks->adjust_budget(bytes, sub_sat(gc.heap_bytes, gc.live_bytes));
	return max_size(bytes, MIN_BUDGET_BYTES);
}

void budget_reset_locked(struct collection_cost cost, enum collection_reason reason)
{
	size_t size = reason == REASON_RELEASE ? 0 : gc.live_bytes + gc.budget_bytes, need;
	size_t span_bytes = spans_count_live_bytes_locked();

	size = sub_sat(size, sub_sat(live_span_bytes, span_bytes));
	live_span_bytes = span_bytes;
	gc.live_bytes = cost.marked.scanned_bytes + cost.marked.leaf_bytes;
	gc.allocated_bytes = gc.record_bytes = gc.freed_bytes = 0;
	need = gc.live_bytes + compute_budget(cost);
	size = clamp_size(size - sub_sat(size, need) / DECAY_DIVISOR, need,
			  MAX_SLACK_FACTOR * need);
	gc.budget_bytes = max_size(size, gc.min_heap_bytes) - gc.live_bytes;
}

void budget_postpone_locked(void)
{
	gc.budget_bytes = max_size(gc.budget_bytes, 2 * (gc.allocated_bytes + gc.record_bytes));
}

bool budget_reserve_heap(size_t bytes)
{
	size_t base_bytes;
	bool is_allowed;

	gc_lock();
	base_bytes = max_size(gc.min_heap_bytes, gc.heap_bytes);
	is_allowed = bytes <= sub_sat(min_size(gc.max_heap_bytes, MAX_HEAP_BYTES), base_bytes);
	if (is_allowed && bytes)
		store_relaxed(&gc.min_heap_bytes, base_bytes + bytes);
	gc.budget_bytes = max_size(gc.budget_bytes, sub_sat(gc.min_heap_bytes, gc.live_bytes));
	gc_unlock();
	return is_allowed;
}

EXPORT void karena_gc_set_heap_limit(size_t size)
{
	gc_lock();
	store_relaxed(&gc.max_heap_bytes, size ? size : SIZE_MAX);
	store_relaxed(&gc.min_heap_bytes, min_size(gc.min_heap_bytes, gc.max_heap_bytes));
	gc_unlock();
}
