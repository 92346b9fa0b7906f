/* SPDX-License-Identifier: MIT */
/*
 * The block cache of a growing heap with segregated fit: small freed blocks wait unmerged, in a
 * LIFO bin for each size, so that reusing one needs no search, split or merge.
 *
 *	| tag | next | extent | ... | footer |
 *
 * A cached block has FIT_TAG_CACHED and no bit in @starts, and the policy treats it as allocated.
 * Its words are encoded and checked like those of a free block. Two invariants bound its cost:
 *
 *  - the cached blocks total at most CACHE_MAX_BYTES;
 *  - a live block starts in each CACHE_PAGE_BYTES page that a cached payload touches, so the
 *    cache does not keep an otherwise free page in use.
 *
 * A free that would break the first evicts a bin. One that would break the second flushes the cache
 * and disables it. The next allocation that reuses a free block enables it, so a heap that only
 * frees bypasses it.
 */
#ifndef KARENA_HEAP_CACHE_H
#define KARENA_HEAP_CACHE_H

#include "heap/fit_words.h"
#include "heap/heap.h"

#define CACHE_MAX_BYTES (32 * KIB)
/* A heap with a lower limit has no cache. */
#define CACHE_MIN_LIMIT_BYTES (16 * CACHE_MAX_BYTES)
/* The smallest page size of any kernel. */
#define CACHE_PAGE_BYTES (4 * KIB)

/* Merges the blocks of one bin, in round-robin order, into the free lists. The cache has some. */
void cache_evict_bin(struct karena_heap *heap);
/* Merges every cached block into the free lists, and disables the cache. */
void cache_flush(struct karena_heap *heap);
/* Forgets every cached block, for a reset. */
void cache_clear(struct karena_heap *heap);
/* Names the first broken invariant, or returns NULL. @tagged_bytes have FIT_TAG_CACHED. */
const char *cache_check(const struct karena_heap *heap, size_t tagged_bytes);

static inline void cache_enable(struct karena_heap *heap)
{
	if (heap->has_cache)
		heap->cache_below = CACHE_BIN_COUNT * TLSF_ALIGN;
}

FAST_PATH bool cache_would_overflow(const struct karena_heap *heap, size_t bytes)
{
	return heap->cached_bytes + bytes > CACHE_MAX_BYTES;
}

FAST_PATH uintptr_t get_cache_footer(const struct tlsf_block *after)
{
	return (uintptr_t)after + LINK_KEY;
}

FAST_PATH bool page_has_live_start(const struct extent *extent, const void *address)
{
	const u64 *words = extent->starts +
			   align_down(start_bit(extent, address), CACHE_PAGE_BYTES / TLSF_ALIGN) /
				   START_WORD_BITS;

	static_assert(CACHE_PAGE_BYTES == 4UL * START_WORD_BITS * TLSF_ALIGN);
	return words[0] | words[1] | words[2] | words[3];
}

/* The second invariant, for @block of @bytes. */
FAST_PATH bool shares_live_pages(const struct extent *extent, const struct tlsf_block *block,
				 size_t bytes)
{
	const char *first = tlsf_payload_of(block), *last = (const char *)block + bytes - 1;

	return page_has_live_start(extent, first) &&
	       (likely(((uintptr_t)first ^ (uintptr_t)last) < CACHE_PAGE_BYTES) ||
		page_has_live_start(extent, last));
}

/*
 * Whether freeing @payload, which is now part of @merged, breaks the second invariant. Only free
 * and cached blocks remain in a page with no live start, so a cached one would border @merged.
 * The word before @merged may be the program's data; a chance match only costs a flush.
 */
FAST_PATH bool cache_would_pin_page(const struct extent *extent, const struct tlsf_block *merged,
				    const void *payload)
{
	return extent->heap->cached_bytes && !page_has_live_start(extent, payload) &&
	       (tlsf_block_after(merged)->tag & FIT_TAG_CACHED ||
		load_relaxed(tlsf_word_before(merged)) == get_cache_footer(merged));
}

/* @block has been verified, and its bit in @starts is clear. */
FAST_PATH bool cache_try_push(struct karena_heap *heap, struct extent *extent,
			      struct tlsf_block *block, size_t bytes)
{
	struct tlsf_block *after = tlsf_block_at(block, bytes), **bin;

	if (bytes >= heap->cache_below || cache_would_overflow(heap, bytes) ||
	    !shares_live_pages(extent, block, bytes))
		return false;
	bin = &heap->cache_bins[bytes / TLSF_ALIGN];
	heap->cached_bytes += bytes;
	block->tag |= FIT_TAG_CACHED;
	encode_link(&block->next, bytes, (uintptr_t)*bin);
	encode_link(&block->prev, bytes, (uintptr_t)extent);
	*tlsf_word_before(after) = get_cache_footer(after);
	*bin = block;
	return true;
}

FAST_PATH bool cached_block_is_intact(const struct tlsf_block *block, size_t bytes)
{
	const struct tlsf_block *after = tlsf_block_at(block, bytes);

	return (block->tag & ~TLSF_TAG_PREV_FREE) == (bytes | FIT_TAG_CACHED) &&
	       !((decode_link(&block->next, bytes) | decode_link(&block->prev, bytes)) &
		 INVALID_LINK_BITS) &&
	       *tlsf_word_before(after) == get_cache_footer(after);
}

/* Pops the bin for blocks of @bytes, which is not empty. Returns the payload, and its *@extent. */
FAST_PATH char *cache_pop(struct karena_heap *heap, size_t bytes, struct extent **extent)
{
	struct tlsf_block **bin = &heap->cache_bins[bytes / TLSF_ALIGN], *block = *bin;

	if (unlikely(!cached_block_is_intact(block, bytes)))
		die_of_corruption(block);
	*extent = (struct extent *)decode_link(&block->prev, bytes);
	*bin = (struct tlsf_block *)decode_link(&block->next, bytes);
	heap->cached_bytes -= bytes;
	block->tag -= FIT_TAG_CACHED;
	*tlsf_word_before(tlsf_block_at(block, bytes)) = 0;
	return tlsf_payload_of(block);
}

#endif /* KARENA_HEAP_CACHE_H */
