// SPDX-License-Identifier: MIT
/* Marking pages used in several steps that must not fail halfway. The caller may hold its lock. */
#ifndef KARENA_HEAP_PAGING_H
#define KARENA_HEAP_PAGING_H

#include "core/client.h"

/* pages_add_plain(), with a second try after emptying the caches. */
bool paging_add_plain(size_t bytes);

/* Around the marking of up to @bytes of pages. False if the limit option forbids it. */
bool paging_reserve(size_t bytes, size_t *reserved_bytes);
void paging_unreserve(size_t reserved_bytes);

/* Each marks every page that the range touches. */
void paging_mark_used(struct arena *arena, void *start, size_t bytes);
void paging_mark_zeroed(struct arena *arena, void *start, size_t bytes);

/* Raw arenas reserve nothing, so this asks whether the kernel would promise @bytes at all. */
bool paging_is_plausible(size_t bytes);

static inline size_t paging_missing_bytes(const struct arena *arena, const char *start,
					  const char *end)
{
	return pages_count_unused_bytes(arena, start, end - start);
}

#endif /* KARENA_HEAP_PAGING_H */
