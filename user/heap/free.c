// SPDX-License-Identifier: MIT
/* Freeing the blocks of a heap, and reporting misuse. */
#include "heap/block.h"

void die_of_heap_misuse(const struct extent *extent, const void *block, const char *call)
{
	if (extent && is_live(extent, block))
		die("corrupted tag at or after %p in %s()", block, call);
	if (extent && !((uintptr_t)block % TLSF_ALIGN) && block > (void *)extent->blocks.first &&
	    !extent_block_of(extent, block))
		die("double free of %p in %s()", block, call);
	die("invalid free of %p in %s(): not the start of a live block of the heap", block, call);
}

void heap_free_slow_locked(struct extent *extent, char *payload)
{
	struct karena_heap *heap = extent->heap;
	size_t bytes = tlsf_block_bytes(tlsf_block_of(payload));
	struct tlsf_block *merged = fit_free(&heap->fit, payload);
	bool must_flush = cache_would_pin_page(extent, merged, payload);

	extent_absorb(extent, merged, payload - TLSF_TAG_BYTES, payload - TLSF_TAG_BYTES + bytes);
	if (unlikely(must_flush))
		cache_flush(heap);
	else if (bytes < heap->cache_below && cache_would_overflow(heap, bytes))
		cache_evict_bin(heap);
	heap_count(heap, COUNT_SLACK_BYTES);
}

FAST_PATH void verify_and_free_locked(struct karena_heap *heap, char *payload, const char *call)
{
	struct extent *extent = verify_block(heap, payload, call);

	if (unlikely(heap->flags & HEAP_WATCHED))
		memcheck_pool_freed(heap, payload);
	heap_free_locked(heap, extent, payload);
}

void heap_verify_and_free_locked(struct karena_heap *heap, char *payload, const char *call)
{
	verify_and_free_locked(heap, payload, call);
}

static NOINLINE void lock_and_free(struct karena_heap *heap, void *block, struct heap_call call)
{
	heap_lock(heap);
	if (unlikely(heap_is_hooked(heap)))
		heap_hooks->free(heap, block, call);
	else
		verify_and_free_locked(heap, block, call.name);
	heap_unlock(heap);
}

static NOINLINE void free_lockless(struct karena_heap *heap, void *block, const char *call)
{
	heap_free_locked(heap, verify_block(heap, block, call), block);
}

FAST_PATH void free_inline(struct karena_heap *heap, void *block, struct heap_call call)
{
	if (unlikely(heap_needs_lock(heap)))
		lock_and_free(heap, block, call);
	else
		free_lockless(heap, block, call.name);
}

void heap_free_block(struct karena_heap *heap, void *block, struct heap_call call)
{
	free_inline(heap, block, call);
}

EXPORT void karena_heap_free(struct karena_heap *heap, void *block)
{
	if (likely(block))
		free_inline(heap, block, HEAP_CALL(__func__));
}
