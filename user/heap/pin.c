// SPDX-License-Identifier: MIT
/*
 * Pinned heaps. A page that the kernel holds for I/O must stay the one that the
 * process sees, so a pinned heap marks no page idle. It neither gains nor loses an
 * extent, and so an extent's place in the list is its buffer index.
 */
#include "heap/extent.h"

static size_t capacity_of(const struct extent *extent)
{
	return extent_block_bytes(extent) + extent_room(extent);
}

static size_t extent_bytes_towards(size_t block_bytes)
{
	return min_size(extent_bytes_for(block_bytes), EXTENT_GROWTH_MAX_BYTES);
}

/* What is empty is replaced, so that the room lies in as few extents as it can. */
static bool grow_to_limit(struct karena_heap *heap)
{
	size_t missing = heap->max_bytes;
	struct extent *extent;

	for (extent = extent_first(heap); extent; extent = extent_next(extent))
		if (extent_block_bytes(extent))
			missing = sub_sat(missing, capacity_of(extent));
	for (bool is_first = true; missing; is_first = false) {
		extent = extent_add(heap, extent_bytes_towards(missing));
		if (!extent)
			return false;
		missing = sub_sat(missing, capacity_of(extent));
		if (is_first) {
			extent_select(extent);
			extents_remove_empty(heap);
		}
	}
	return true;
}

static void resume_marking(struct karena_heap *heap)
{
	heap->marks_pages = true;
	for (struct extent *extent = extent_first(heap); extent; extent = extent_next(extent))
		extent_give_spare(extent);
}

static int stop_marking(struct karena_heap *heap)
{
	if (heap->max_bytes > KARENA_HEAP_MAX_BUFFERS * EXTENT_GROWTH_MAX_BYTES)
		return heap->has_limit ? E2BIG : EINVAL;
	if (!grow_to_limit(heap))
		return ENOMEM;
	for (struct extent *extent = extent_first(heap); extent; extent = extent_next(extent))
		if (!extent_take_all(extent))
			return ENOMEM;
	heap->marks_pages = false;
	return 0;
}

static int list_buffers(const struct karena_heap *heap, struct iovec *buffers, int *count)
{
	for (struct extent *extent = extent_first(heap); extent; extent = extent_next(extent)) {
		if (*count == KARENA_HEAP_MAX_BUFFERS ||
		    extent_bytes(extent) > EXTENT_GROWTH_MAX_BYTES)
			return E2BIG;
		buffers[(*count)++] = (struct iovec){ extent, extent_bytes(extent) };
	}
	return 0;
}

/* Ends a call that holds the lock. */
static int leave(struct karena_heap *heap, int result, int error)
{
	if (heap->shard && !heap->pins)
		resume_marking(heap);
	heap_unlock(heap);
	if (!error)
		return result;
	errno = error;
	return -1;
}

EXPORT int karena_heap_pin(struct karena_heap *heap, struct iovec buffers[KARENA_HEAP_MAX_BUFFERS])
{
	int count = 0, error;

	heap_lock(heap);
	error = heap->marks_pages ? stop_marking(heap) : 0;
	if (!error)
		error = list_buffers(heap, buffers, &count);
	heap->pins += !error;
	return leave(heap, count, error);
}

EXPORT int karena_heap_unpin(struct karena_heap *heap)
{
	int error;

	heap_lock(heap);
	error = heap->pins ? 0 : EINVAL;
	heap->pins -= !error;
	return leave(heap, 0, error);
}

EXPORT int karena_heap_buffer_index(struct karena_heap *heap, const void *address)
{
	const struct extent *extent;
	int index = 0;

	heap_lock(heap);
	extent = heap->pins ? extent_first(heap) : NULL;
	for (; extent && !extent_contains(extent, address); extent = extent_next(extent))
		index++;
	heap_unlock(heap);
	if (extent)
		return index;
	errno = EINVAL;
	return -1;
}
