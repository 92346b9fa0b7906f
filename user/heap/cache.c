// SPDX-License-Identifier: MIT
/* The operations on a whole block cache. */
#include "heap/cache.h"

#include <string.h>

#include "heap/extent.h"

void cache_evict_bin(struct karena_heap *heap)
{
	size_t index = heap->cache_evicted_index;

	do
		index = (index + 1) % CACHE_BIN_COUNT;
	while (!heap->cache_bins[index]);
	heap->cache_evicted_index = index;
	while (heap->cache_bins[index]) {
		struct extent *extent;
		char *payload = cache_pop(heap, index * TLSF_ALIGN, &extent);

		extent_release_block(extent, payload);
	}
}

void cache_flush(struct karena_heap *heap)
{
	heap->cache_below = 0;
	while (heap->cached_bytes)
		cache_evict_bin(heap);
}

void cache_clear(struct karena_heap *heap)
{
	if (heap->cached_bytes)
		memset(heap->cache_bins, 0, CACHE_BINS_BYTES);
	heap->cached_bytes = 0;
}

static bool is_cached_block(const struct karena_heap *heap, const struct tlsf_block *block,
			    size_t bytes)
{
	const struct extent *extent = extent_find(heap, block);

	return extent && block >= extent->blocks.first &&
	       (const char *)block + bytes <= extent_top(extent) &&
	       cached_block_is_intact(block, bytes) &&
	       decode_link(&block->prev, bytes) == (uintptr_t)extent &&
	       shares_live_pages(extent, block, bytes);
}

const char *cache_check(const struct karena_heap *heap, size_t tagged_bytes)
{
	size_t listed_bytes = 0;

	for (size_t index = 0; heap->has_cache && index < CACHE_BIN_COUNT; index++) {
		for (const struct tlsf_block *block = heap->cache_bins[index]; block;
		     block = get_link(block, next)) {
			listed_bytes += index * TLSF_ALIGN;
			/* The bound also ends a cycle. */
			if (listed_bytes > CACHE_MAX_BYTES ||
			    !is_cached_block(heap, block, index * TLSF_ALIGN))
				return "a cached block is overwritten or misplaced";
		}
	}
	return listed_bytes == heap->cached_bytes && listed_bytes == tagged_bytes ?
		       NULL :
		       "the count of cached bytes is wrong";
}
