/* SPDX-License-Identifier: MIT */
/*
 * A hash table from address to address, in memory that no marker scans: what it holds keeps
 * nothing alive. No value is NULL. The caller does the locking.
 *
 * Every collection iterates over these tables, so unlike base/map.h the entries are a dense array,
 * chained by index, and the keys of one page hash to neighbouring buckets.
 */
#ifndef KARENA_MARK_TABLE_H
#define KARENA_MARK_TABLE_H

#include "base/util.h"

struct table_entry {
	const void *key;
	void *value;
};

struct table {
	struct table_entry *entries;
	u32 *buckets, *chain; /* 1 + the index of the first or next entry, or 0 */
	u32 count;
	u32 capacity; /* of each array: 0 or a power of two */
};

#define TABLE_ENTRY_BYTES (sizeof(struct table_entry) + 2 * sizeof(u32))

/* Returns the entry before @index, or NULL. */
static inline struct table_entry *table_get_previous(const struct table *table, size_t index)
{
	return index ? &table->entries[index - 1] : NULL;
}

/* Iterates backwards, so that the body may pass @entry to table_remove(). */
/* NOLINTBEGIN(bugprone-macro-parentheses): @entry is declared */
#define table_for_each(entry, table)                                                       \
	for (struct table_entry *entry = table_get_previous(table, (table)->count); entry; \
	     entry = table_get_previous(table, entry - (table)->entries))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Returns NULL if @key is absent. The entry is valid until the table changes. */
struct table_entry *table_find(const struct table *table, const void *key);
void table_remove(struct table *table, struct table_entry *entry);

/* These call the heap, so the world must be running. The first two return false without memory. */
bool table_add(struct table *table, const void *absent_key, const void *value);
bool table_put(struct table *table, const void *key, const void *value);
/* Reduces the capacity of a table that has lost most of its entries. */
void table_shrink(struct table *table);
void table_clear(struct table *table);

static inline void *table_get(const struct table *table, const void *key)
{
	const struct table_entry *entry = table_find(table, key);

	return entry ? entry->value : NULL;
}

/* Removes @key and returns its value, or NULL. */
void *table_take(struct table *table, const void *key);

#endif /* KARENA_MARK_TABLE_H */
