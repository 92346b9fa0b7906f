// SPDX-License-Identifier: MIT
/*
 * Resizing the blocks of a heap.
 *
 * A block that must move to grow gets at least a quarter more than it had, so growth by small
 * steps copies at most five times its final size, whatever is allocated after it. A marker in its
 * last word distinguishes its next steps from a request to shrink. The marker is only a hint: the
 * program may overwrite it.
 */
#include <string.h>

#include "heap/block.h"

#define HEADROOM_DIVISOR 4

static uintptr_t *get_marker(char *payload)
{
	return tlsf_word_before(tlsf_block_after(tlsf_block_of(payload)));
}

/* A move leaves a fifth unused. Up to a quarter is kept, so that a size may also fall a little. */
FAST_PATH bool realloc_fits_in_place(char *payload, size_t usable, size_t bytes)
{
	return bytes <= usable && (usable - bytes < TLSF_MIN_BYTES ||
				   (usable - bytes < usable / HEADROOM_DIVISOR + TLSF_MIN_BYTES &&
				    *get_marker(payload) == ~(uintptr_t)payload));
}

FAST_PATH bool grow_at_top(struct extent *extent, char *payload, size_t bytes)
{
	struct karena_heap *heap = extent->heap;
	struct tlsf_block *block = tlsf_block_of(payload);
	size_t extra_bytes = tlsf_bytes_for(bytes) - tlsf_block_bytes(block);
	struct request request = { .bytes = bytes };

	if (extent == heap->current && heap_can_bump(heap, extra_bytes)) {
		fit_extend(&extent->blocks, block, extra_bytes);
		return true;
	}
	if (extra_bytes > extent_room(extent) || !extent_prepare_top(extent, payload, request))
		return false;
	fit_extend(&extent->blocks, block, extra_bytes);
	heap_count(heap, COUNT_SLACK_BYTES);
	return true;
}

/* Shrinks the block, or grows it into the free block that follows. */
static NOINLINE bool resize_inside(struct extent *extent, char *payload, size_t bytes)
{
	size_t usable = tlsf_usable(payload);
	struct request request = { .bytes = bytes };
	struct tlsf_block *rest;

	if (bytes > usable &&
	    (bytes > fit_room(payload) || !extent_prepare_inside(extent, payload, request, usable)))
		return false;
	rest = fit_resize(&extent->heap->fit, payload, bytes);
	if (rest)
		extent_absorb(extent, rest, (char *)rest,
			      bytes < usable ? payload + usable : (char *)rest);
	heap_count(extent->heap, COUNT_SLACK_BYTES);
	return true;
}

FAST_PATH bool resize_in_place(struct extent *extent, char *payload, size_t bytes)
{
	const struct tlsf_block *after = tlsf_block_after(tlsf_block_of(payload));

	if (bytes <= tlsf_usable(payload) || tlsf_is_free(after))
		return resize_inside(extent, payload, bytes);
	return after == extent->blocks.top && grow_at_top(extent, payload, bytes);
}

/* A nearly full heap gives less headroom, rather than failing. */
FAST_PATH char *alloc_with_headroom(struct karena_heap *heap, size_t usable, size_t bytes)
{
	size_t headroom = sub_sat(usable + usable / HEADROOM_DIVISOR, bytes);
	char *payload;

	while (!(payload = heap_alloc_locked(heap, bytes + headroom, TLSF_ALIGN)) && headroom)
		headroom = align_down(headroom / 2, TLSF_ALIGN);
	if (payload && headroom)
		*get_marker(payload) = ~(uintptr_t)payload;
	return payload;
}

static NOINLINE char *resize_or_move(struct extent *extent, char *payload, size_t bytes)
{
	struct karena_heap *heap = extent->heap;
	size_t usable = tlsf_usable(payload);
	char *moved;

	if (unlikely(bytes > HEAP_MAX_BYTES))
		return NULL;
	if (resize_in_place(extent, payload, bytes))
		return payload;
	moved = alloc_with_headroom(heap, usable, bytes);
	/* The failed allocation has flushed the cache, which may have held the next block. */
	if (unlikely(!moved))
		return resize_in_place(extent, payload, bytes) ? payload : NULL;
	memcpy(moved, payload, usable);
	if (unlikely(heap->flags & HEAP_WATCHED))
		memcheck_pool_freed(heap, payload);
	heap_free_locked(heap, extent, payload);
	return moved;
}

char *heap_realloc_locked(struct karena_heap *heap, char *payload, size_t bytes, const char *call)
{
	struct extent *extent = verify_block(heap, payload, call);
	size_t usable = tlsf_usable(payload);

	if (!realloc_fits_in_place(payload, usable, bytes))
		payload = resize_or_move(extent, payload, bytes);
	if (unlikely(heap->flags & HEAP_WATCHED) && payload) {
		memcheck_pool_resized(heap, payload, usable, bytes);
		block_forbid_slack(payload, bytes);
	}
	return payload;
}

static NOINLINE void *lock_and_realloc(struct karena_heap *heap, void *block, size_t bytes,
				       struct heap_call call)
{
	heap_lock(heap);
	block = unlikely(heap_is_hooked(heap)) ? heap_hooks->realloc(heap, block, bytes, call) :
						 heap_realloc_locked(heap, block, bytes, call.name);
	heap_unlock(heap);
	return likely(block) ? block : heap_fail_exhausted(heap);
}

static NOINLINE void *realloc_lockless(struct karena_heap *heap, void *block, size_t bytes,
				       const char *call)
{
	struct extent *extent = verify_block(heap, block, call);

	if (realloc_fits_in_place(block, tlsf_usable(block), bytes))
		return block;
	block = resize_or_move(extent, block, bytes);
	return likely(block) ? block : heap_fail_exhausted(heap);
}

FAST_PATH void *realloc_inline(struct karena_heap *heap, void *block, size_t bytes,
			       struct heap_call call)
{
	if (unlikely(heap_needs_lock(heap)))
		return lock_and_realloc(heap, block, bytes, call);
	return realloc_lockless(heap, block, bytes, call.name);
}

void *heap_realloc_block(struct karena_heap *heap, void *block, size_t bytes, struct heap_call call)
{
	return realloc_inline(heap, block, bytes, call);
}

EXPORT void *karena_heap_realloc(struct karena_heap *heap, void *block, size_t bytes)
{
	return block ? realloc_inline(heap, block, bytes, HEAP_CALL(__func__)) :
		       heap_alloc_block(heap, bytes, TLSF_ALIGN, HEAP_CALLER);
}
