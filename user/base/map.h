/* SPDX-License-Identifier: MIT */
/*
 * A hash table from any number to one that is not 0. It starts zeroed, and its owner
 * supplies its memory: the tool and the debugging layer have different heaps.
 */
#ifndef KARENA_BASE_MAP_H
#define KARENA_BASE_MAP_H

#include "base/util.h"

struct map_entry {
	u64 key;
	u64 value;
};

struct map {
	struct map_entry *entries;
	size_t count;
	size_t capacity; /* 0, or a power of two that is at least twice @count */
	u64 seed;
};

/* How many bytes map_move() needs before a key can be added; 0 if there is room. */
static inline size_t map_get_required_bytes(const struct map *map)
{
	if (2 * map->count < map->capacity)
		return 0;
	return max_size(2 * map->capacity, 16) * sizeof(struct map_entry);
}

/* Moves into that many zeroed bytes. Gives the old ones, to be freed. */
void *map_move(struct map *map, void *memory);

/* Gives 0 for a key that is absent. */
u64 map_get(const struct map *map, u64 key);
/* There must be room. */
void map_put(struct map *map, u64 key, u64 value);
/* Removes the key, and gives what map_get() would have. */
u64 map_take(struct map *map, u64 key);

/* A key for a string. */
u64 map_hash(const void *data, size_t bytes);

static inline u64 map_pair(u32 first, u32 second)
{
	return (u64)first << 32 | second;
}

#endif /* KARENA_BASE_MAP_H */
