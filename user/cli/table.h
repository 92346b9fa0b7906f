/* SPDX-License-Identifier: MIT */
/* Growing arrays and maps, and sets of strings. All start zeroed, and exit without memory. */
#ifndef KARENA_CLI_TABLE_H
#define KARENA_CLI_TABLE_H

#include "base/map.h"

#define ARRAY_OF(type)           \
	struct {                 \
		type *at;        \
		size_t count;    \
		size_t capacity; \
	}

void *array_grow(void *items, size_t *capacity, size_t item_bytes);

/* Makes room for one more item, and gives its address. */
/* NOLINTBEGIN(bugprone-sizeof-expression): items may be pointers */
#define array_add(array)                                                                           \
	((array)->count == (array)->capacity ?                                                     \
		 (array)->at = array_grow((array)->at, &(array)->capacity, sizeof(*(array)->at)) : \
		 NULL,                                                                             \
	 &(array)->at[(array)->count++])
/* NOLINTEND(bugprone-sizeof-expression) */

/* map_put() that makes room. */
void map_set(struct map *map, u64 key, u64 value);
void map_free(struct map *map);

/* Distinct strings, numbered from 0. */
struct strings {
	ARRAY_OF(struct string {
		char *text; /* ends with a null byte */
		size_t bytes;
	})
	list;
	struct map by_hash;
};

u32 strings_add(struct strings *strings, const char *text, size_t bytes);
void strings_free(struct strings *strings);

#endif /* KARENA_CLI_TABLE_H */
