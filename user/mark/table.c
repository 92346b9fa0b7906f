// SPDX-License-Identifier: MIT
#include "mark/table.h"

#include <string.h>

#include "core/shard.h"

#define MIN_CAPACITY 16
#define MAX_CAPACITY (1U << 31)
/* A table that is emptier than this is rebuilt. */
#define SPARSE_DIVISOR 8
#define LOCALITY_SHIFT 12

static u32 *get_bucket(const struct table *table, const void *key)
{
	u64 page_hash = ((uintptr_t)key >> LOCALITY_SHIFT) * HASH_MULTIPLIER >> 32;

	return &table->buckets[((uintptr_t)key / sizeof(key) + page_hash) & (table->capacity - 1)];
}

static void append_entry(struct table *table, struct table_entry entry)
{
	u32 *bucket = get_bucket(table, entry.key);

	table->entries[table->count] = entry;
	table->chain[table->count] = *bucket;
	*bucket = table->count + 1;
	store_relaxed(&table->count, table->count + 1);
}

static bool resize_table(struct table *table, size_t capacity)
{
	struct table resized = { .entries = meta_alloc(shards, capacity * TABLE_ENTRY_BYTES),
				 .capacity = capacity };

	if (!resized.entries)
		return false;
	resized.buckets = memset(resized.entries + capacity, 0, capacity * sizeof(u32));
	resized.chain = resized.buckets + capacity;
	for (size_t i = 0; i < table->count; i++)
		append_entry(&resized, table->entries[i]);
	meta_free(shards, table->entries);
	*table = resized;
	return true;
}

struct table_entry *table_find(const struct table *table, const void *key)
{
	if (!table->count)
		return NULL;
	for (u32 link = *get_bucket(table, key); link; link = table->chain[link - 1])
		if (table->entries[link - 1].key == key)
			return &table->entries[link - 1];
	return NULL;
}

/* Returns the bucket or chain element that refers to the entry at @index. */
static u32 *find_link(const struct table *table, u32 index)
{
	u32 *link = get_bucket(table, table->entries[index].key);

	while (*link != index + 1)
		link = &table->chain[*link - 1];
	return link;
}

void table_remove(struct table *table, struct table_entry *entry)
{
	u32 index = entry - table->entries, last = table->count - 1;

	*find_link(table, index) = table->chain[index];
	if (index != last) {
		*find_link(table, last) = index + 1;
		table->chain[index] = table->chain[last];
		*entry = table->entries[last];
	}
	store_relaxed(&table->count, last);
}

bool table_add(struct table *table, const void *absent_key, const void *value)
{
	if (table->count == table->capacity &&
	    (table->capacity == MAX_CAPACITY ||
	     !resize_table(table, max_size(2UL * table->capacity, MIN_CAPACITY))))
		return false;
	append_entry(table, (struct table_entry){ absent_key, (void *)value });
	return true;
}

bool table_put(struct table *table, const void *key, const void *value)
{
	struct table_entry *entry = table_find(table, key);

	if (!entry)
		return table_add(table, key, value);
	entry->value = (void *)value;
	return true;
}

void table_shrink(struct table *table)
{
	if (table->capacity > MIN_CAPACITY && table->count < table->capacity / SPARSE_DIVISOR)
		resize_table(table, max_size(4UL << highest_bit(table->count | 1), MIN_CAPACITY));
}

void table_clear(struct table *table)
{
	meta_free(shards, table->entries);
	*table = (struct table){};
}

void *table_take(struct table *table, const void *key)
{
	struct table_entry *entry = table_find(table, key);
	void *value = entry ? entry->value : NULL;

	if (entry)
		table_remove(table, entry);
	return value;
}
