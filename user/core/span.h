// SPDX-License-Identifier: MIT
/*
 * The span allocator: runs of pages that become slabs and large blocks.
 *
 * TLSF manages them through out-of-band boundary tags at the end of each arena, where
 * 16 bytes stand for a unit of 8 KiB. Tags and links are therefore out of the program's reach,
 * and no page of a span is touched to split or merge.
 *
 * It deals in addresses only. Whoever holds a span marks the pages that it needs, and marks
 * them idle before it frees the span.
 */
#ifndef KARENA_CORE_SPAN_H
#define KARENA_CORE_SPAN_H

#include "core/shard.h"

#define SPAN_UNIT_BYTES (8 * KIB)
#define SPAN_MAX_ALIGN HUGE_PAGE_BYTES
#define SPAN_TAG_SCALE (SPAN_UNIT_BYTES / TLSF_ALIGN)

struct span {
	char *start; /* NULL for none */
	struct tlsf_pool *pool;
};

/* Arenas of shard 0 for blocks above LARGE_MAX_BYTES alone, so that no small one pins them. */
extern HIDDEN struct tlsf_heap huge_spans;

/* When the kernel last refused an arena; 0 from ARENA_REFUSAL_MS later. */
extern HIDDEN u32 arena_refusal_ms;

/* Sizes of spans are multiples of this, so that no two share a page. */
static inline size_t span_get_unit_bytes(void)
{
	return max_size(SPAN_UNIT_BYTES, page_bytes);
}

static inline struct shard *span_get_shard(struct span span)
{
	return arena_get_shard(span.pool->arena);
}

/* From @heap, which is huge_spans or the shard's own; that grows if it must. */
struct span span_alloc_locked(struct shard *shard, struct tlsf_heap *heap, size_t bytes,
			      size_t align);
void span_free_locked(struct span span);
/* Makes the span at least @bytes long, if what follows it is free. */
bool span_extend_locked(struct span span, size_t bytes);
void span_truncate_locked(struct span span, size_t bytes);

#endif /* KARENA_CORE_SPAN_H */
