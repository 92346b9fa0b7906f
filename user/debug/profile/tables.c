// SPDX-License-Identifier: MIT
/* A segment is never freed, because the tool may be reading it. The next session reuses it. */
#include "debug/profile/tables.h"

#include <string.h>

#include "debug/runtime/internal_alloc.h"

struct profile_store profile_store SPARSE;
struct lock samples_lock;

u32 table_append(enum store_table_id id, const void *items, size_t count)
{
	struct store_table *table = &profile_store.tables[id];
	size_t first = table->count, item_bytes = store_get_item_bytes(id);

	if (unlikely(first + count > STORE_MAX_ITEMS))
		return NO_ITEM;
	for (size_t index = first, end; index < first + count; index = end) {
		size_t segment = store_get_segment(index);

		if (unlikely(!table->segments[segment]))
			table->segments[segment] = (uintptr_t)internal_alloc(
				item_bytes * FIRST_SEGMENT_ITEMS << segment, sizeof(u64), false);
		if (unlikely(!table->segments[segment]))
			return NO_ITEM;
		end = min_size(store_get_first_index(segment + 1), first + count);
		memcpy(table_get_item(id, index),
		       (const char *)items + (index - first) * item_bytes,
		       (end - index) * item_bytes);
	}
	store_release(&table->count, first + count);
	return first;
}
