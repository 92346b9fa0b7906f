/* SPDX-License-Identifier: MIT */
/* The extents of a heap, and the states of their pages. The caller holds the heap's lock. */
#ifndef KARENA_HEAP_EXTENT_H
#define KARENA_HEAP_EXTENT_H

#include "heap/heap.h"

/* No extent is larger unless one block needs it. It is also the most that io_uring takes. */
#define EXTENT_GROWTH_MAX_BYTES GIB

/* The most that stays ready above a top that has fallen. */
#define EXTENT_KEPT_BYTES (64 * KIB)
/* How far the slow paths let a heap's share of the process's statistics lag. */
#define COUNT_SLACK_BYTES (32 * KIB)

/* Lays a fixed heap out in @bytes of @memory, and gives it zeroed but for its extent. */
struct karena_heap *extent_create_fixed(char *memory, size_t bytes);

/* The size of an extent in which @block_bytes fit. */
size_t extent_bytes_for(size_t block_bytes);
/* Adds an extent of @bytes to a growing heap, or gives NULL. */
struct extent *extent_add(struct karena_heap *heap, size_t bytes);
/* Adds one with room for @block_bytes, in proportion to the heap, and selects it. */
struct extent *extent_grow(struct karena_heap *heap, size_t block_bytes);
/* With whatever blocks it has: for a heap that is being destroyed. */
void extent_remove(struct extent *extent);
/* But for the current one. */
void extents_remove_empty(struct karena_heap *heap);

/* Makes it the current one, as it must be before its top moves. */
void extent_select(struct extent *extent);
/* How far its top can rise within the extent. */
size_t extent_room(const struct extent *extent);

/*
 * Each marks the pages that a block at @payload needs as used, or returns false if the limit
 * forbids it. A block that grows has @held_bytes already.
 */
bool extent_prepare_inside(struct extent *extent, char *payload, struct request request,
			   size_t held_bytes);
bool extent_prepare_top(struct extent *extent, char *payload, struct request request);
/* Zeroes what those left of a block, once it is made. */
void extent_finish_zeroing(const struct extent *extent, char *payload, size_t bytes);

/* Follows the freeing of the bytes from @start to @end into @merged. */
void extent_absorb(struct extent *extent, struct tlsf_block *merged, const char *start,
		   const char *end);

/* Merges a block that is not live into the free lists, or into the top. */
void extent_release_block(struct extent *extent, char *payload);

/* Drops every block. The free lists are the caller's to clear. */
void extent_empty(struct extent *extent);

/* Takes every page, for good; and goes back to holding only those that are needed. */
bool extent_take_all(struct extent *extent);
void extent_give_spare(struct extent *extent);

/* The live block that holds @address, which is anywhere in the extent; or NULL. */
char *extent_block_of(const struct extent *extent, const void *address);

/* Whether the pages that @block needs are in use, and no others of it. */
bool extent_pages_are_right(const struct extent *extent, const struct tlsf_block *block);

/* Brings the process's statistics up to date if they are off by more than @slack_bytes. */
static inline void heap_count(struct karena_heap *heap, size_t slack_bytes)
{
	size_t change = heap_block_bytes(heap) - heap->fit.policy.free_bytes - heap->cached_bytes -
			heap->counted_bytes;

	if (likely(change + slack_bytes <= 2 * slack_bytes) || !heap->shard)
		return;
	heap->counted_bytes += change;
	client_count_bytes(heap->shard, (ptrdiff_t)change);
}

#endif /* KARENA_HEAP_EXTENT_H */
