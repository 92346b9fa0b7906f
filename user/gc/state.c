// SPDX-License-Identifier: MIT
#include "gc/state.h"

struct gc gc = {
	.live = MARK_NONE + 1,
	.black = MARK_NONE + 1,
	.kind_count = COLLECTED_FIRST_CUSTOM,
	.zeroed_kinds = 1 << COLLECTED_SCANNED | 1 << COLLECTED_UNPADDED | 1 << COLLECTED_ROOT,
	.cycle = 1,
	.max_heap_bytes = SIZE_MAX,
	.budget_bytes = MIN_BUDGET_BYTES,
};

THREAD_LOCAL_BOOL gc_is_in_callback;

void gc_add_range_locked(const void *start, size_t bytes)
{
	size_t low = (uintptr_t)start >> PAGEMAP_UNIT_SHIFT;

	gc.heap_bytes += bytes;
	gc.low_unit = gc.high_unit ? min_size(gc.low_unit, low) : low;
	gc.high_unit =
		max_size(gc.high_unit, (((uintptr_t)start + bytes - 1) >> PAGEMAP_UNIT_SHIFT) + 1);
}
