// SPDX-License-Identifier: MIT
/* Looking at a heap: finding, walking, counting and checking its blocks. */
#include "heap/block.h"

/* Describes the block that the program sees in the live @payload. */
static struct karena_block describe_payload(const struct karena_heap *heap, char *payload)
{
	struct karena_block view = { payload, tlsf_usable(payload), true };

	if (unlikely(heap_is_hooked(heap)))
		heap_hooks->translate(heap, &view);
	return view;
}

/* The live block that contains @address, or starts there; or a view whose start is NULL. */
static struct karena_block find_block_locked(const struct karena_heap *heap, const void *address)
{
	char *payload = heap_is_hooked(heap) ? heap_hooks->find_external(heap, address) : NULL;
	struct karena_block view = {};
	size_t offset;

	for (struct extent *extent = extent_first(heap); extent; extent = extent_next(extent))
		if (extent_contains(extent, address))
			payload = extent_block_of(extent, address);
	if (payload)
		view = describe_payload(heap, payload);
	offset = (uintptr_t)address - (uintptr_t)view.start;
	return view.is_live && (!offset || offset < view.bytes) ? view : (struct karena_block){};
}

EXPORT void *karena_heap_block_of(struct karena_heap *heap, const void *address)
{
	void *block;

	heap_lock(heap);
	block = find_block_locked(heap, address).start;
	heap_unlock(heap);
	return block;
}

static size_t get_usable_bytes_locked(const struct karena_heap *heap, const void *block)
{
	const struct extent *extent;

	if (unlikely(heap_is_hooked(heap))) {
		struct karena_block view = find_block_locked(heap, block);

		return view.start == block ? view.bytes : 0;
	}
	extent = extent_find(heap, block);
	return extent && is_live(extent, block) ? tlsf_usable(block) : 0;
}

size_t heap_get_usable_bytes(struct karena_heap *heap, const void *block)
{
	size_t bytes;

	heap_lock(heap);
	bytes = get_usable_bytes_locked(heap, block);
	/* The caller may now use all of it. */
	if (unlikely(heap->flags & HEAP_WATCHED) && bytes)
		memcheck_pool_resized(heap, block, bytes, bytes);
	heap_unlock(heap);
	return bytes;
}

EXPORT size_t karena_heap_usable_size(struct karena_heap *heap, const void *block)
{
	return heap_get_usable_bytes(heap, block);
}

typedef int visitor(const struct karena_block *block, void *context);

/* Afterwards every payload is live or in the free lists. */
static void flush_locked(struct karena_heap *heap, uintptr_t caller)
{
	if (heap_is_hooked(heap))
		heap_hooks->flush(heap, caller);
	cache_flush(heap);
}

static int walk_locked(const struct karena_heap *heap, visitor *visit, void *context)
{
	for (struct fit_region *region = heap->fit.policy.regions; region; region = region->next) {
		for (struct tlsf_block *block = region->first, *next; block != region->top;
		     block = next) {
			char *payload = tlsf_payload_of(block);
			struct karena_block view = { payload, tlsf_usable(payload), false };
			int result;

			next = fit_step(region, block);
			if (!tlsf_is_free(block))
				view = describe_payload(heap, payload);
			result = visit(&view, context);
			if (result)
				return result;
		}
	}
	return 0;
}

EXPORT int karena_heap_walk(struct karena_heap *heap, visitor *visit, void *context)
{
	int result;

	heap_lock(heap);
	flush_locked(heap, HEAP_CALLER);
	result = walk_locked(heap, visit, context);
	heap_unlock(heap);
	return result;
}

static int count_block(const struct karena_block *block, void *context)
{
	struct karena_heap_usage *usage = context;

	if (block->is_live) {
		usage->live_blocks++;
		usage->live_bytes += block->bytes;
	} else {
		usage->free_blocks++;
		usage->free_bytes += block->bytes;
		usage->largest_free_bytes = max_size(usage->largest_free_bytes, block->bytes);
	}
	return 0;
}

EXPORT void karena_heap_get_usage(struct karena_heap *heap, struct karena_heap_usage *usage)
{
	heap_lock(heap);
	flush_locked(heap, HEAP_CALLER);
	*usage = (struct karena_heap_usage){
		.footprint_bytes = heap_footprint_for(heap, heap_block_bytes(heap)),
		.peak_footprint_bytes = heap_footprint_for(
			heap, max_size(heap->peak_bytes, heap_block_bytes(heap))),
	};
	walk_locked(heap, count_block, usage);
	heap_unlock(heap);
	if (usage->free_bytes)
		usage->fragmentation =
			1 - (double)usage->largest_free_bytes / (double)usage->free_bytes;
}

/* fit_check() has validated the tags. Adds the sizes of cached blocks to *@cached_bytes. */
static const char *check_extent(const struct extent *extent, size_t *cached_bytes)
{
	const struct tlsf_block *block = extent->blocks.first;

	for (; block != extent->blocks.top; block = tlsf_block_after(block)) {
		const char *payload = tlsf_payload_of(block);
		const char *last = last_start(extent, payload, tlsf_block_after(block));

		if (block->tag & FIT_TAG_CACHED)
			*cached_bytes += tlsf_block_bytes(block);
		if (block->tag & (TLSF_TAG_FREE | FIT_TAG_CACHED) ? last >= payload :
								    last != payload)
			return "a tag disagrees with the map of live blocks";
		if (!extent_pages_are_right(extent, block))
			return "a page of a block is in the wrong state";
	}
	if (last_start(extent, block, extent->ready - 1) > (const char *)block)
		return "the map of live blocks goes past the last";
	return extent_pages_are_right(extent, block) ? NULL : "a page of the heap's own is idle";
}

static const char *check_locked(const struct karena_heap *heap)
{
	const char *fault = fit_check(&heap->fit);
	size_t block_bytes = 0, cached_bytes = 0;

	for (struct extent *extent = extent_first(heap); extent && !fault;
	     extent = extent_next(extent)) {
		fault = check_extent(extent, &cached_bytes);
		block_bytes += extent_block_bytes(extent);
	}
	if (!fault && (block_bytes != heap_block_bytes(heap) || block_bytes > heap->max_bytes))
		return "the footprint is wrong";
	return fault ? fault : cache_check(heap, cached_bytes);
}

EXPORT const char *karena_heap_check(struct karena_heap *heap)
{
	const char *fault;

	heap_lock(heap);
	fault = check_locked(heap);
	heap_unlock(heap);
	return fault;
}
