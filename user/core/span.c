// SPDX-License-Identifier: MIT
#include "core/span.h"

#include "core/pagemap.h"

/* The tags start this far into their pool, so that they are aligned as their arena is. */
#define TAGS_OFFSET (SPAN_MAX_ALIGN / SPAN_TAG_SCALE)
/* KARENA_MAX_ARENAS of these are 16 TiB. */
#define ARENA_MAX_GROWTH_BYTES (4 * GIB)
/* Free spans do not merge across arenas, so a new one should have room for many. */
#define SPANS_PER_ARENA 16

SPARSE struct tlsf_heap huge_spans;
u32 arena_refusal_ms;

static char *get_payload(struct span span)
{
	return span.pool->start + (size_t)(span.start - span.pool->arena->start) / SPAN_TAG_SCALE;
}

/* The payload whose TLSF block, tag included, stands for @bytes. */
static size_t get_payload_bytes(size_t bytes)
{
	return bytes / SPAN_TAG_SCALE - TLSF_TAG_BYTES;
}

static struct tlsf_pool *create_pool_locked(struct shard *shard, size_t bytes)
{
	size_t tag_bytes =
		align_up(TAGS_OFFSET + bytes / SPAN_TAG_SCALE + TLSF_MIN_BYTES, page_bytes);
	struct arena *arena = arena_create(bytes + tag_bytes, SPAN_MAX_ALIGN, 0, 0);
	char *tags;

	if (!arena)
		return NULL;
	if (!pagemap_ensure_leaves(arena->start, bytes)) {
		arena_destroy(arena);
		return NULL;
	}
	tags = arena->start + bytes + TAGS_OFFSET;
	return tlsf_pool_create_locked(&shard->pages, arena, arena->start + bytes, tags,
				       tags + bytes / SPAN_TAG_SCALE);
}

/* Unused address space counts against RLIMIT_AS and strict overcommit. */
static struct tlsf_pool *map_pool_locked(struct shard *shard, const struct tlsf_heap *heap,
					 size_t bytes)
{
	size_t min_bytes = align_up(bytes, HUGE_PAGE_BYTES), arena_bytes = min_bytes;
	struct tlsf_pool *pool;

	if (bytes <= LARGE_MAX_BYTES)
		arena_bytes = clamp_size(clamp_size(SPANS_PER_ARENA * max_size(bytes, MIB / 2),
						    heap->arena_bytes / ARENA_GROWTH_DIVISOR,
						    heap->arena_bytes),
					 2 * bytes, ARENA_MAX_GROWTH_BYTES);
	for (;; arena_bytes /= 2) {
		arena_bytes = max_size(align_up(arena_bytes, HUGE_PAGE_BYTES), min_bytes);
		pool = create_pool_locked(shard, arena_bytes);
		if (pool || arena_bytes == min_bytes)
			break;
	}
	if (!pool && bytes <= LARGE_MAX_BYTES) {
		store_relaxed(&arena_refusal_ms, decay_read_clock());
		decay_request();
	}
	return pool;
}

static struct tlsf_pool *find_empty_pool_locked(const struct shard *shard, size_t bytes)
{
	list_for_each_entry(pool, &shard->spans.pools, struct tlsf_pool, link)
		if (tlsf_pool_is_empty(pool->start) &&
		    (size_t)(pool->end - pool->start) >= bytes / SPAN_TAG_SCALE)
			return pool;
	return NULL;
}

/* Moves an empty arena, idle pages and all, from another shard. A busy one is skipped. */
static struct tlsf_pool *steal_pool_locked(struct shard *shard, size_t bytes)
{
	struct tlsf_pool *pool = NULL;

	for (struct shard *victim = shards; victim < shards + get_shard_count() && !pool;
	     victim++) {
		if (victim == shard || !load_relaxed(&victim->pages.counts.idle[IDLE_WHOLE]) ||
		    !lock_try(&victim->pages.lock))
			continue;
		pool = find_empty_pool_locked(victim, bytes);
		if (pool) {
			tlsf_pool_remove_locked(pool);
			arena_group_add_locked(&shard->pages, pool->arena);
		}
		shard_unlock(victim);
	}
	return pool;
}

struct span span_alloc_locked(struct shard *shard, struct tlsf_heap *heap, size_t bytes,
			      size_t align)
{
	struct tlsf_pool *pool = NULL;
	char *payload = tlsf_heap_alloc_locked(
		heap, get_payload_bytes(bytes),
		max_size(align, span_get_unit_bytes()) / SPAN_TAG_SCALE, &pool);

	if (!payload) {
		pool = heap == &huge_spans ? NULL : steal_pool_locked(shard, bytes);
		pool = pool ? pool : map_pool_locked(shard, heap, bytes);
		if (!pool)
			return (struct span){ NULL, NULL };
		payload = tlsf_heap_grow_locked(heap, pool, get_payload_bytes(bytes));
	}
	return (struct span){ pool->arena->start + (payload - pool->start) * SPAN_TAG_SCALE, pool };
}

void span_free_locked(struct span span)
{
	tlsf_heap_free_locked(span.pool, get_payload(span));
}

bool span_extend_locked(struct span span, size_t bytes)
{
	return get_payload_bytes(bytes) <= tlsf_usable(get_payload(span)) ||
	       tlsf_heap_resize_locked(span.pool, get_payload(span), get_payload_bytes(bytes));
}

void span_truncate_locked(struct span span, size_t bytes)
{
	tlsf_heap_resize_locked(span.pool, get_payload(span), get_payload_bytes(bytes));
}
