/* SPDX-License-Identifier: MIT */
/*
 * The internal heap, which serves malloc while in_debug_runtime is set. It shares no lock or memory
 * with the program's heap. It therefore works in a signal handler and after heap corruption, and
 * appears in no report.
 */
#ifndef KARENA_DEBUG_RUNTIME_INTERNAL_ALLOC_H
#define KARENA_DEBUG_RUNTIME_INTERNAL_ALLOC_H

#include "base/lock.h"
#include "base/map.h"

extern HIDDEN struct lock internal_heap_lock;

void *internal_alloc(size_t bytes, size_t align, bool is_zeroed);
void *internal_realloc(void *block, size_t bytes);
void internal_free(void *block);
size_t internal_usable_bytes(const void *block);

/*
 * Returns @build(@argument), or NULL if @build reallocates a block to more than @max_bytes. It is
 * then aborted with longjmp(), so it must hold no lock, and no memory but that block.
 */
char *internal_call_with_limit(size_t max_bytes, char *(*build)(const char *argument),
			       const char *argument);

bool internal_heap_contains(const void *address);
void internal_heap_for_each_chunk(void (*visit)(const void *start, const void *end));

/* Ensures that @map has capacity for one more key. Returns false if out of memory. */
bool internal_map_reserve(struct map *map);

#endif /* KARENA_DEBUG_RUNTIME_INTERNAL_ALLOC_H */
