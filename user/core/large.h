// SPDX-License-Identifier: MIT
/*
 * Large blocks: a span each. Allocating and resizing fail if a fork holds the shard.
 *
 * A block can start at an offset in its span, its color, so that equal arrays do not share the sets
 * of the CPU's cache. All pages of the span are used, apart from any headroom.
 */
#ifndef KARENA_CORE_LARGE_H
#define KARENA_CORE_LARGE_H

#include "core/pagemap.h"
#include "core/span.h"

struct large_request {
	size_t bytes, align; /* @align is at most SPAN_MAX_ALIGN */
	size_t headroom_bytes; /* addresses to grow into, without their pages */
	bool is_zeroed;
	bool is_huge; /* from huge_spans, and so of shard 0 */
};

/*
 * Above LARGE_MAX_BYTES these are whole huge pages: the kernel then keeps a moved
 * mapping aligned, and growth in small steps seldom calls it.
 */
static inline size_t large_round_to_pages(size_t bytes)
{
	return align_up(max_size(bytes, PAGEMAP_UNIT_BYTES),
			bytes > LARGE_MAX_BYTES ? HUGE_PAGE_BYTES : span_get_unit_bytes());
}

/* It leaves room for any color, so that it does not depend on the address. */
static inline size_t large_get_usable_bytes(size_t bytes, size_t align)
{
	if (align >= COLOR_RANGE_BYTES || bytes > LARGE_MAX_BYTES - COLOR_RANGE_BYTES)
		return large_round_to_pages(bytes);
	return large_round_to_pages(bytes + COLOR_RANGE_BYTES) - COLOR_RANGE_BYTES;
}

static inline char *large_get_span_start(const struct pagemap_entry *block)
{
	return ptr_align_down(block->start, COLOR_RANGE_BYTES);
}

/* The end of the pages that @block uses if it is @bytes long. */
static inline char *large_get_pages_end(const struct pagemap_entry *block, size_t bytes)
{
	return bytes ? ptr_align_up(block->start + bytes, span_get_unit_bytes()) :
		       large_get_span_start(block);
}

static inline struct shard *large_get_shard(const struct pagemap_entry *block)
{
	return arena_get_shard(block->pool->arena);
}

void *large_alloc(struct shard *shard, const struct large_request *request);
void large_free_locked(struct pagemap_entry *block);

/* In place, or not at all. */
bool large_resize(struct pagemap_entry *block, size_t bytes);

#endif /* KARENA_CORE_LARGE_H */
