// SPDX-License-Identifier: MIT
/* Containers on the tool's own malloc. */
#include "cli/table.h"

#include <stdlib.h>
#include <string.h>

#include "cli/text.h"

#define FIRST_CAPACITY 16

void *array_grow(void *items, size_t *capacity, size_t item_bytes)
{
	*capacity = max_size(2 * *capacity, FIRST_CAPACITY);
	return allocated(reallocarray(items, *capacity, item_bytes));
}

void map_set(struct map *map, u64 key, u64 value)
{
	size_t bytes = map_get_required_bytes(map);

	if (bytes)
		free(map_move(map, allocated(calloc(bytes, 1))));
	map_put(map, key, value);
}

void map_free(struct map *map)
{
	free(map->entries);
}

u32 strings_add(struct strings *strings, const char *text, size_t bytes)
{
	struct string *string;
	u64 hash = map_hash(text, bytes), found;

	for (; (found = map_get(&strings->by_hash, hash)); hash++) {
		string = &strings->list.at[found - 1];
		if (string->bytes == bytes && !memcmp(string->text, text, bytes))
			return found - 1;
	}
	string = array_add(&strings->list);
	*string = (struct string){ allocated(calloc(bytes + 1, 1)), bytes };
	memcpy(string->text, text, bytes);
	map_set(&strings->by_hash, hash, strings->list.count);
	return strings->list.count - 1;
}

void strings_free(struct strings *strings)
{
	for (size_t i = 0; i < strings->list.count; i++)
		free(strings->list.at[i].text);
	free(strings->list.at);
	map_free(&strings->by_hash);
}
