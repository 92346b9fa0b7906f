// SPDX-License-Identifier: MIT
/*
 * For higher layers that lay memory out themselves: explicit heaps, raw arenas and the collector.
 * These calls take the shard's lock, wait for a fork, and run a trim step if one is due. The
 * caller may hold locks of its own.
 */
#ifndef KARENA_CORE_CLIENT_H
#define KARENA_CORE_CLIENT_H

#include "core/span.h"

/* The shard of the caller's thread. It starts the heap and the thread's cache if need be. */
struct shard *client_get_shard(void);

/* @bytes is a multiple of PAGEMAP_UNIT_BYTES, and so is the address. No page is used. */
struct span client_alloc_span(struct shard *shard, size_t bytes);
void client_free_span(struct span span, size_t bytes);

/* Counts @bytes, which may be negative, as live in large blocks. */
void client_count_bytes(struct shard *shard, ptrdiff_t bytes);

/* pages_mark_used_locked(), and then pages_zero() if the request asks for it. */
bool client_mark_used(struct arena *arena, struct page_request request);
/* Marks those of the pages wholly in the range that are used as idle. Returns their bytes. */
size_t client_mark_idle(struct arena *arena, const char *start, const char *end);

#endif /* KARENA_CORE_CLIENT_H */
