// SPDX-License-Identifier: MIT
/*
 * TLSF on arenas. It keeps one invariant: a page of a pool is used exactly when it holds a
 * payload, a tag or a link. So the whole pages inside a free block are idle.
 *
 * Every call needs the lock of the arenas' group.
 */
#ifndef KARENA_CORE_TLSF_HEAP_H
#define KARENA_CORE_TLSF_HEAP_H

#include "arena/page_state.h"
#include "core/tlsf.h"

/* Empty when zeroed. */
struct tlsf_heap {
	struct list pools; /* oldest first */
	size_t arena_bytes;
	struct tlsf tlsf;
};

/* The end of an arena that TLSF manages. This header is at its start, and is arena->client. */
struct tlsf_pool {
	struct link link;
	struct tlsf_heap *heap;
	struct arena *arena;
	char *start, *end; /* as for tlsf_add_pool() */
};

/* The least offset of the first payload in a pool. */
#define TLSF_POOL_HEADER_BYTES 64

/*
 * Lays a pool out in an arena of @group. The header goes at @header, which is page-aligned,
 * and payloads from @start to @end; pages before the header are left to the caller.
 */
struct tlsf_pool *tlsf_pool_create_locked(struct arena_group *group, struct arena *arena,
					  char *header, char *start, char *end);
/* Adds an empty pool, and allocates its first block, which a bounded search might pass over. */
void *tlsf_heap_grow_locked(struct tlsf_heap *heap, struct tlsf_pool *pool, size_t bytes);
/* Takes an empty pool out of its heap, and its arena out of its group. */
void tlsf_pool_remove_locked(struct tlsf_pool *pool);

/* Returns a block and stores its pool in @pool, or returns NULL if the heap must grow first. */
void *tlsf_heap_alloc_locked(struct tlsf_heap *heap, size_t bytes, size_t align,
			     struct tlsf_pool **pool);
void tlsf_heap_free_locked(struct tlsf_pool *pool, void *block);
bool tlsf_heap_resize_locked(struct tlsf_pool *pool, void *block, size_t bytes);

/* Arenas grow geometrically, so most blocks are in the last few pools. */
struct tlsf_pool *tlsf_heap_find_pool_locked(const struct tlsf_heap *heap, const void *block);

/* What TLSF may write just outside a block: a size before it, a tag and links after. */
#define TLSF_BEFORE_BYTES sizeof(size_t)
#define TLSF_AFTER_BYTES sizeof(struct tlsf_block)

struct byte_range {
	char *start, *end;
};

/* What must be used before a block is allocated: the block, and the words around it. */
static inline struct byte_range tlsf_get_needed_range(const char *payload, size_t bytes)
{
	char *block = (char *)tlsf_block_of(payload);

	return (struct byte_range){ block - TLSF_BEFORE_BYTES,
				    block + tlsf_bytes_for(bytes) + TLSF_AFTER_BYTES };
}

/* Most small blocks lie within one page that is used already. */
static inline bool is_in_one_used_page(const struct arena *arena, struct byte_range range)
{
	size_t page = arena_page_index(arena, range.start);

	return page == arena_page_index(arena, range.end - 1) &&
	       load_relaxed(&arena->states[page]) == KARENA_PAGE_USED;
}

/* Its whole pages are those inside @merged that the bytes from @start to @end kept used. */
static inline struct byte_range tlsf_get_freed_range(const struct tlsf_block *merged,
						     const char *start, const char *end)
{
	char *low = (char *)merged + TLSF_AFTER_BYTES;
	char *high = (char *)tlsf_block_after(merged) - TLSF_BEFORE_BYTES;
	char *from = ptr_align_down(start - TLSF_BEFORE_BYTES, page_bytes);
	char *to = ptr_align_up(end + TLSF_AFTER_BYTES, page_bytes);

	return (struct byte_range){ from > low ? from : low, to < high ? to : high };
}

#endif /* KARENA_CORE_TLSF_HEAP_H */
