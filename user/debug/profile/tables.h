/* SPDX-License-Identifier: MIT */
/* The process's own store, and the items of its tables. Functions require samples_lock. */
#ifndef KARENA_DEBUG_PROFILE_TABLES_H
#define KARENA_DEBUG_PROFILE_TABLES_H

#include "base/lock.h"
#include "debug/profile/store.h"

#define NO_ITEM UINT32_MAX

extern HIDDEN struct profile_store profile_store;
extern HIDDEN struct lock samples_lock;

static inline void *table_get_item(enum store_table_id id, size_t index)
{
	size_t segment = store_get_segment(index);

	return (char *)profile_store.tables[id].segments[segment] +
	       (index - store_get_first_index(segment)) * store_get_item_bytes(id);
}

/* Appends copies of @count @items. Returns the index of the first, or NO_ITEM if out of memory. */
u32 table_append(enum store_table_id id, const void *items, size_t count);

#endif /* KARENA_DEBUG_PROFILE_TABLES_H */
