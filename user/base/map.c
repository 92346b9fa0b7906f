// SPDX-License-Identifier: MIT
/* Linear probing. Keys may come from a file, so each process hashes them differently. */
#include "base/map.h"

#include <string.h>
#include <sys/auxv.h>

static u64 mix(u64 word)
{
	unsigned __int128 product = (unsigned __int128)word * HASH_MULTIPLIER;

	return (u64)product ^ (u64)(product >> 64);
}

static size_t home_of(const struct map *map, u64 key)
{
	return mix(mix(key ^ map->seed)) & (map->capacity - 1);
}

/* The key's entry, or the empty one where it belongs. */
static struct map_entry *find(const struct map *map, u64 key)
{
	size_t i = home_of(map, key);

	while (map->entries[i].value && map->entries[i].key != key)
		i = (i + 1) & (map->capacity - 1);
	return &map->entries[i];
}

static u64 process_seed(void)
{
	static u64 seed;

	if (!load_relaxed(&seed)) {
		u64 words[2];

		/* Mixed, because libc makes its stack canary of these. */
		memcpy(words, (const void *)getauxval(AT_RANDOM), sizeof(words));
		store_relaxed(&seed, mix(mix(words[0]) ^ words[1]));
	}
	return load_relaxed(&seed);
}

void *map_move(struct map *map, void *memory)
{
	struct map old = *map;

	map->entries = memory;
	map->capacity = map_get_required_bytes(&old) / sizeof(*map->entries);
	map->seed = process_seed() + map->capacity;
	for (size_t i = 0; i < old.capacity; i++)
		if (old.entries[i].value)
			*find(map, old.entries[i].key) = old.entries[i];
	return old.entries;
}

u64 map_get(const struct map *map, u64 key)
{
	return map->count ? find(map, key)->value : 0;
}

void map_put(struct map *map, u64 key, u64 value)
{
	struct map_entry *entry = find(map, key);

	map->count += !entry->value;
	*entry = (struct map_entry){ key, value };
}

u64 map_take(struct map *map, u64 key)
{
	size_t mask = map->capacity - 1, gap;
	u64 value;

	if (!map->count)
		return 0;
	gap = find(map, key) - map->entries;
	value = map->entries[gap].value;
	if (!value)
		return 0;
	/* Move back each entry that a search would no longer reach across the gap. */
	for (size_t i = (gap + 1) & mask; map->entries[i].value; i = (i + 1) & mask)
		if (((i - home_of(map, map->entries[i].key)) & mask) >= ((i - gap) & mask)) {
			map->entries[gap] = map->entries[i];
			gap = i;
		}
	map->entries[gap].value = 0;
	map->count--;
	return value;
}

u64 map_hash(const void *data, size_t bytes)
{
	const u8 *text = data;
	u64 hash = process_seed() + bytes, word;

	for (; bytes >= sizeof(word); text += sizeof(word), bytes -= sizeof(word)) {
		memcpy(&word, text, sizeof(word));
		hash = mix(hash ^ word);
	}
	for (word = 0; bytes; bytes--)
		word = word << 8 | *text++;
	return mix(hash ^ word);
}
