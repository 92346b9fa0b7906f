// SPDX-License-Identifier: MIT
/* Allocating the blocks of a heap. */
#include <string.h>

#include "heap/block.h"

static NOINLINE void merge_pending(struct karena_heap *heap)
{
	struct tlsf_block *block = fit_take_pending(&heap->fit), *next;

	heap->fit.policy.deferred = false;
	for (; block; block = next) {
		next = (struct tlsf_block *)block->next;
		extent_release_block(extent_find(heap, block), tlsf_payload_of(block));
	}
	heap->fit.policy.deferred = true;
}

void block_forbid_slack(const char *payload, size_t bytes)
{
	memcheck_forbid(payload + bytes, tlsf_usable(payload) - bytes + TLSF_TAG_BYTES);
}

FAST_PATH char *finish_alloc(struct extent *extent, char *payload, struct request request)
{
	flip_start(extent, payload);
	if (request.zeroed)
		extent_finish_zeroing(extent, payload, request.bytes);
	if (unlikely(extent->heap->flags & HEAP_WATCHED)) {
		memcheck_pool_allocated(extent->heap, payload, request.bytes, TLSF_TAG_BYTES,
					request.zeroed);
		block_forbid_slack(payload, request.bytes);
	}
	return payload;
}

static char *alloc_inside(struct karena_heap *heap, struct tlsf_fit fit, struct request request)
{
	struct extent *extent = extent_find(heap, fit.block);

	if (unlikely(!extent || !fit_tag_is_sane(&extent->blocks, fit.block)))
		die("corrupted free list at %p", (void *)fit.block);
	if (!extent_prepare_inside(extent, fit.payload, request, 0))
		return NULL;
	fit_carve(&heap->fit, fit, request.bytes);
	cache_enable(heap);
	return finish_alloc(extent, fit.payload, request);
}

static size_t get_top_gap(const struct extent *extent, size_t align)
{
	return tlsf_aligned_payload(extent->blocks.top, align) -
	       tlsf_payload_of(extent->blocks.top);
}

static bool has_room(const struct extent *extent, size_t needed, size_t align)
{
	return get_top_gap(extent, align) + needed <= extent_room(extent);
}

static struct extent *find_extent_with_room(struct karena_heap *heap, size_t needed, size_t align)
{
	if (needed > heap->max_bytes - heap_block_bytes(heap))
		return NULL;
	if (has_room(heap->current, needed, align))
		return heap->current;
	for (struct extent *extent = extent_first(heap); extent; extent = extent_next(extent))
		if (has_room(extent, needed, align))
			return extent;
	return heap->marks_pages ? extent_grow(heap, needed + align + TLSF_MIN_BYTES) : NULL;
}

static NOINLINE char *alloc_at_top(struct karena_heap *heap, struct request request, size_t align)
{
	size_t needed = tlsf_bytes_for(request.bytes), gap;
	struct extent *extent = find_extent_with_room(heap, needed, align);
	char *filler, *payload;

	if (!extent)
		return NULL;
	gap = get_top_gap(extent, align);
	if (!extent_prepare_top(extent, tlsf_payload_of(extent->blocks.top) + gap, request))
		return NULL;
	filler = gap ? fit_bump(&extent->blocks, gap) : NULL;
	payload = fit_bump(&extent->blocks, needed);
	if (filler)
		extent_release_block(extent, filler);
	return finish_alloc(extent, payload, request);
}

FAST_PATH char *search_or_grow(struct karena_heap *heap, struct request request, size_t align)
{
	struct tlsf_fit fit = fit_find(&heap->fit, request.bytes, align);

	if (!fit.block && heap->fit.policy.pending_blocks) {
		merge_pending(heap);
		fit = fit_find(&heap->fit, request.bytes, align);
	}
	if (fit.block)
		return alloc_inside(heap, fit, request);
	fit_update_largest_bound(&heap->fit);
	return alloc_at_top(heap, request, align);
}

char *heap_alloc_slow_locked(struct karena_heap *heap, struct request request, size_t align)
{
	char *payload;

	if (unlikely(request.bytes > HEAP_MAX_BYTES || align > HEAP_MAX_BYTES))
		return NULL;
	while (unlikely(!(payload = search_or_grow(heap, request, align))) && heap->cached_bytes)
		cache_flush(heap);
	heap_count(heap, COUNT_SLACK_BYTES);
	heap_poll_hooks_locked(heap, false);
	return payload;
}

static NOINLINE void *lock_and_alloc_slow(struct karena_heap *heap, size_t bytes, size_t align,
					  bool zeroed, uintptr_t caller)
{
	struct request request = { bytes, zeroed };
	void *block;

	heap_lock(heap);
	block = unlikely(heap_is_hooked(heap)) ? heap_hooks->alloc(heap, request, align, caller) :
						 heap_alloc_slow_locked(heap, request, align);
	heap_unlock(heap);
	return likely(block) ? block : heap_fail_exhausted(heap);
}

NOINLINE void *heap_alloc_block(struct karena_heap *heap, size_t bytes, size_t align,
				uintptr_t caller)
{
	void *block;

	heap_lock(heap);
	if (unlikely(heap_is_hooked(heap)))
		block = heap_hooks->alloc(heap, (struct request){ .bytes = bytes }, align, caller);
	else
		block = heap_alloc_locked(heap, bytes, align);
	heap_unlock(heap);
	return likely(block) ? block : heap_fail_exhausted(heap);
}

FAST_PATH void *alloc_inline(struct karena_heap *heap, size_t bytes, size_t align)
{
	void *block;

	if (unlikely(bytes >= heap->lockless_below))
		return heap_alloc_block(heap, bytes, align, HEAP_CALLER);
	block = heap_try_alloc_locked(heap, bytes, align);
	return likely(block) ? block : lock_and_alloc_slow(heap, bytes, align, false, HEAP_CALLER);
}

EXPORT void *karena_heap_alloc(struct karena_heap *heap, size_t bytes)
{
	return alloc_inline(heap, bytes, TLSF_ALIGN);
}

EXPORT void *karena_heap_calloc(struct karena_heap *heap, size_t count, size_t bytes)
{
	void *block;

	if (unlikely(__builtin_mul_overflow(count, bytes, &bytes)))
		return heap_fail_exhausted(heap);
	/* A block this large has whole pages, which may be zero already. */
	if (bytes >= 2 * page_bytes)
		return lock_and_alloc_slow(heap, bytes, TLSF_ALIGN, true, HEAP_CALLER);
	block = alloc_inline(heap, bytes, TLSF_ALIGN);
	return likely(block) ? memset(block, 0, bytes) : NULL;
}

EXPORT void *karena_heap_aligned_alloc(struct karena_heap *heap, size_t align, size_t bytes)
{
	if (unlikely(!is_power_of_two(align)))
		return fail(EINVAL);
	/*
	 * A block that is a multiple of @align leaves the next one aligned. Up to a cache line, the
	 * padding is no more than the gap that it saves, which few requests could use.
	 * Memcheck and the hooks must be told the exact size.
	 */
	if (align <= CACHE_LINE_BYTES && bytes <= HEAP_MAX_BYTES &&
	    !(heap->flags & (HEAP_WATCHED | HEAP_HOOKED)))
		bytes = align_up(tlsf_bytes_for(bytes), align) - TLSF_TAG_BYTES;
	return alloc_inline(heap, bytes, max_size(align, TLSF_ALIGN));
}
