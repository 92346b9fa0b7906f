// SPDX-License-Identifier: MIT
#include "core/tlsf_heap.h"

static_assert(sizeof(struct tlsf_pool) + TLSF_TAG_BYTES <= TLSF_POOL_HEADER_BYTES, "and a tag");

static void mark_used(struct arena *arena, char *start, size_t bytes)
{
	pages_mark_used_locked(arena,
			       &(struct page_request){ start, bytes, .may_exceed_limit = true });
}

static void mark_block_used(const struct tlsf_pool *pool, const char *payload, size_t bytes)
{
	struct byte_range range = tlsf_get_needed_range(payload, bytes);

	if (!is_in_one_used_page(pool->arena, range))
		mark_used(pool->arena, range.start, range.end - range.start);
}

static void mark_interior_idle(const struct tlsf_pool *pool, const struct tlsf_block *merged,
			       const char *start, const char *end)
{
	struct byte_range range = tlsf_get_freed_range(merged, start, end);

	if (range.end >= range.start + page_bytes)
		pages_mark_idle_locked(pool->arena, range.start, range.end);
}

struct tlsf_pool *tlsf_pool_create_locked(struct arena_group *group, struct arena *arena,
					  char *header, char *start, char *end)
{
	struct tlsf_pool *pool = (struct tlsf_pool *)header;

	arena_group_add_locked(group, arena);
	mark_used(arena, header, start + TLSF_AFTER_BYTES - header);
	mark_used(arena, end - TLSF_TAG_BYTES - TLSF_BEFORE_BYTES,
		  TLSF_BEFORE_BYTES + TLSF_TAG_BYTES);
	*pool = (struct tlsf_pool){ .arena = arena, .start = start, .end = end };
	arena->client = pool;
	return pool;
}

static void *carve_block(const struct tlsf_pool *pool, struct tlsf_fit fit, size_t bytes)
{
	mark_block_used(pool, fit.payload, bytes);
	tlsf_alloc(&pool->heap->tlsf, fit, bytes);
	return fit.payload;
}

void *tlsf_heap_grow_locked(struct tlsf_heap *heap, struct tlsf_pool *pool, size_t bytes)
{
	pool->heap = heap;
	list_append(&heap->pools, &pool->link);
	heap->arena_bytes += pool->arena->bytes;
	tlsf_add_pool(&heap->tlsf, pool->start, pool->end);
	return carve_block(pool, (struct tlsf_fit){ tlsf_block_of(pool->start), pool->start },
			   bytes);
}

void tlsf_pool_remove_locked(struct tlsf_pool *pool)
{
	tlsf_remove_pool(&pool->heap->tlsf, pool->start);
	list_remove(&pool->heap->pools, &pool->link);
	pool->heap->arena_bytes -= pool->arena->bytes;
	arena_group_remove_locked(pool->arena);
}

struct tlsf_pool *tlsf_heap_find_pool_locked(const struct tlsf_heap *heap, const void *block)
{
	struct tlsf_pool *pool = container_of(heap->pools.last, struct tlsf_pool, link);

	while ((const char *)block < pool->start || (const char *)block >= pool->end)
		pool = container_of(pool->link.prev, struct tlsf_pool, link);
	return pool;
}

void *tlsf_heap_alloc_locked(struct tlsf_heap *heap, size_t bytes, size_t align,
			     struct tlsf_pool **pool)
{
	struct tlsf_fit fit = tlsf_find(&heap->tlsf, bytes, align);

	if (!fit.block)
		return NULL;
	*pool = tlsf_heap_find_pool_locked(heap, fit.payload);
	return carve_block(*pool, fit, bytes);
}

void tlsf_heap_free_locked(struct tlsf_pool *pool, void *block)
{
	char *start = (char *)tlsf_block_of(block), *end = (char *)block + tlsf_usable(block);

	mark_interior_idle(pool, tlsf_free(&pool->heap->tlsf, block), start, end);
}

bool tlsf_heap_resize_locked(struct tlsf_pool *pool, void *block, size_t bytes)
{
	char *old_end = (char *)block + tlsf_usable(block);
	struct tlsf_block *rest;

	if (bytes > tlsf_get_max_usable(block))
		return false;
	if (bytes > tlsf_usable(block))
		mark_block_used(pool, block, bytes);
	rest = tlsf_resize(&pool->heap->tlsf, block, bytes);
	if (rest && (char *)rest < old_end)
		mark_interior_idle(pool, rest, (char *)rest, old_end);
	return true;
}
