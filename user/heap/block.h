/* SPDX-License-Identifier: MIT */
/*
 * The fast paths that allocating, freeing and resizing share: the cache, the top of the current
 * extent, and the checks on a block that the program passes in. The caller holds the heap's lock.
 */
#ifndef KARENA_HEAP_BLOCK_H
#define KARENA_HEAP_BLOCK_H

#include "heap/cache.h"
#include "heap/extent.h"
#include "heap/hooks.h"

/* Below this size, a block's bits in @starts and the bit after them fit in one word. */
#define SMALL_BLOCK_BYTES ((size_t)START_WORD_BITS * TLSF_ALIGN)
/* How far back from its end a large block is searched for live starts. */
#define OVERLAP_CHECK_BYTES KIB

/* Searches the free lists, and then grows the heap. Returns NULL if neither has room. */
char *heap_alloc_slow_locked(struct karena_heap *heap, struct request request, size_t align);
/* Merges a verified block, whose bit in @starts is clear, into the free lists. */
void heap_free_slow_locked(struct extent *extent, char *payload);
/* These verify @payload. @call is the program's, for error messages. */
void heap_verify_and_free_locked(struct karena_heap *heap, char *payload, const char *call);
char *heap_realloc_locked(struct karena_heap *heap, char *payload, size_t bytes, const char *call);

/* These take the lock. Unlike the exported calls, they cannot bind to another copy of the library.
 */
void *heap_alloc_block(struct karena_heap *heap, size_t bytes, size_t align, uintptr_t caller);
size_t heap_get_usable_bytes(struct karena_heap *heap, const void *block);
void heap_free_block(struct karena_heap *heap, void *block, struct heap_call call);
void *heap_realloc_block(struct karena_heap *heap, void *block, size_t bytes,
			 struct heap_call call);

[[noreturn]] COLD void die_of_heap_misuse(const struct extent *extent, const void *block,
					  const char *call);
/* Tells memcheck that the rest of @payload after @bytes, and the next tag, are inaccessible. */
COLD void block_forbid_slack(const char *payload, size_t bytes);

/* After a fork, writing errno is a fault. */
static inline void *heap_fail_exhausted(const struct karena_heap *heap)
{
	return heap->flags & KARENA_HEAP_REALTIME ? NULL : fail(ENOMEM);
}

/* Whether a live block starts near the end of @block, whose size must then be corrupted. */
FAST_PATH bool block_overlaps_live_start(const struct extent *extent,
					 const struct tlsf_block *block)
{
	const char *after = (const char *)tlsf_block_after(block),
		   *payload = tlsf_payload_of(block);
	const char *last = last_start(
		extent, after - min_size(tlsf_usable(payload), OVERLAP_CHECK_BYTES), after);

	return last && last != payload;
}

/* Whether the tag of a live @block, and the tag after it, agree with @starts. */
FAST_PATH bool tags_are_valid(const struct extent *extent, const struct tlsf_block *block)
{
	size_t bytes = tlsf_block_bytes(block), bit = start_bit(extent, tlsf_payload_of(block));
	size_t units = bytes / TLSF_ALIGN, shift = bit % START_WORD_BITS, is_after_live;
	const struct tlsf_block *after = tlsf_block_after(block);
	u64 last_word, window;

	if (unlikely(!fit_tag_is_sane(&extent->blocks, block) ||
		     block->tag % TLSF_ALIGN & ~TLSF_TAG_PREV_FREE))
		return false;
	last_word = extent->starts[(bit + units) / START_WORD_BITS];
	if (likely(bytes < SMALL_BLOCK_BYTES)) {
		/* The bits after the block's own. No branch tests whether they span two words. */
		window = extent->starts[bit / START_WORD_BITS] >> shift >> 1 |
			 last_word << (START_WORD_BITS - 1 - shift);
		if (unlikely(window << (START_WORD_BITS + 1 - units)))
			return false;
	} else if (block_overlaps_live_start(extent, block)) {
		return false;
	}
	if (after == extent->blocks.top)
		return !after->tag;
	/* Without a branch too: the state of the next block is unpredictable. */
	is_after_live = last_word >> (bit + units) % START_WORD_BITS & 1;
	return is_after_live ==
	       !(after->tag & (TLSF_TAG_FREE | FIT_TAG_CACHED | -is_after_live % TLSF_ALIGN));
}

/* Returns the extent of @payload. Aborts unless it is an intact live block of @heap. */
FAST_PATH struct extent *verify_block(const struct karena_heap *heap, const void *payload,
				      const char *call)
{
	struct extent *extent = extent_find(heap, payload);

	if (unlikely(!extent || !is_live(extent, payload) ||
		     !tags_are_valid(extent, tlsf_block_of(payload))))
		die_of_heap_misuse(extent, payload, call);
	return extent;
}

FAST_PATH bool is_payload_aligned(const struct tlsf_block *block, size_t align)
{
	return align <= TLSF_ALIGN || !((uintptr_t)tlsf_payload_of(block) & (align - 1));
}

/* @bytes is at most HEAP_MAX_BYTES. When no free block can fit, every policy takes the top. */
FAST_PATH char *heap_try_alloc_locked(struct karena_heap *heap, size_t bytes, size_t align)
{
	size_t needed = tlsf_bytes_for(bytes), index = needed / TLSF_ALIGN;
	struct extent *extent = heap->current;
	char *payload;

	if (needed < heap->cache_below && heap->cache_bins[index] &&
	    is_payload_aligned(heap->cache_bins[index], align))
		payload = cache_pop(heap, needed, &extent);
	else if (likely(needed > heap->fit.policy.largest_bound && heap_can_bump(heap, needed) &&
			is_payload_aligned(extent->blocks.top, align)))
		payload = fit_bump(&extent->blocks, needed);
	else
		return NULL;
	flip_start(extent, payload);
	return payload;
}

FAST_PATH char *heap_alloc_locked(struct karena_heap *heap, size_t bytes, size_t align)
{
	char *payload = NULL;

	if (likely(bytes <= HEAP_MAX_BYTES && !(heap->flags & HEAP_WATCHED)))
		payload = heap_try_alloc_locked(heap, bytes, align);
	return payload ? payload :
			 heap_alloc_slow_locked(heap, (struct request){ .bytes = bytes }, align);
}

/* Lowers the top over the last @block, if that changes no free list and no page state. */
FAST_PATH bool try_lower_top(struct karena_heap *heap, struct extent *extent,
			     struct tlsf_block *block)
{
	size_t ready_bytes = extent->ready - (char *)block - TLSF_AFTER_BYTES;

	if (block->tag & TLSF_TAG_PREV_FREE || heap->fit.policy.deferred ||
	    (heap->marks_pages && ready_bytes >= EXTENT_KEPT_BYTES + page_bytes) ||
	    cache_would_pin_page(extent, block, tlsf_payload_of(block)))
		return false;
	heap->peak_bytes = max_size(heap->peak_bytes, heap_block_bytes(heap));
	block->tag = 0;
	extent->blocks.top = block;
	return true;
}

/* @payload has been verified. */
FAST_PATH void heap_free_locked(struct karena_heap *heap, struct extent *extent, char *payload)
{
	struct tlsf_block *block = tlsf_block_of(payload);
	size_t bytes = tlsf_block_bytes(block);

	flip_start(extent, payload);
	if (tlsf_block_at(block, bytes) == heap->current->blocks.top &&
	    try_lower_top(heap, extent, block))
		return;
	if (!cache_try_push(heap, extent, block, bytes))
		heap_free_slow_locked(extent, payload);
}

#endif /* KARENA_HEAP_BLOCK_H */
