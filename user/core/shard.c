// SPDX-License-Identifier: MIT
#include "core/shard.h"

#include "arena/device.h"
#include "base/options.h"
#include "core/cache_list.h"

#define META_ARENA_MIN_BYTES (128 * KIB)
/* What one thread's cache and its first few slabs are sure to need. */
#define META_POPULATED_BYTES (16 * KIB)

static_assert(TLSF_POOL_HEADER_BYTES % CACHE_LINE_BYTES == 0,
	      "a new pool's first block is aligned");

SPARSE struct shard shards[MAX_SHARDS];
static u32 default_shard_count;

static struct shard *add_shard_locked(void)
{
	u32 index = get_shard_count();
	struct shard *shard = &shards[index];

	control_block.ledgers[index] = (uintptr_t)shard->stats;
	store_release(&control_block.ledger_count, index + 1);
	cache_list_add_locked(&shard->cached);
	arena_group_register(&shard->pages);
	return shard;
}

void shards_init(void)
{
	thp_forbid_table(shards, sizeof(shards));
	default_shard_count = SHARDS_PER_CPU * os_cpu_count();
	add_shard_locked();
}

struct shard *shard_choose_locked(void)
{
	u32 count = get_shard_count();
	u32 max_count = clamp_size(options_get_parameter(&options.arena_max, default_shard_count),
				   1, MAX_SHARDS);
	struct shard *best = shards;

	for (struct shard *shard = shards; shard < shards + min_size(count, max_count); shard++)
		if (shard->thread_count < best->thread_count)
			best = shard;
	return best->thread_count && count < max_count ? add_shard_locked() : best;
}

static void *grow_meta_locked(struct shard *shard, size_t bytes)
{
	size_t min_bytes = TLSF_POOL_HEADER_BYTES + tlsf_bytes_for(bytes) + TLSF_MIN_BYTES;
	struct arena *arena;

	min_bytes = align_up(max_size(min_bytes, META_ARENA_MIN_BYTES), page_bytes);
	arena = arena_create(max_size(shard->meta.arena_bytes, min_bytes), page_bytes,
			     KARENA_ARENA_METADATA, 0);
	if (!arena)
		arena = arena_create(min_bytes, page_bytes, KARENA_ARENA_METADATA, 0);
	if (!arena)
		return NULL;
	os_populate(arena->start, META_POPULATED_BYTES);
	return tlsf_heap_grow_locked(
		&shard->meta,
		tlsf_pool_create_locked(&shard->pages, arena, arena->start,
					arena->start + TLSF_POOL_HEADER_BYTES,
					arena->start + arena->bytes - TLSF_MIN_BYTES),
		bytes);
}

void *meta_alloc_locked(struct shard *shard, size_t bytes, size_t align)
{
	struct tlsf_pool *pool;
	void *metadata = tlsf_heap_alloc_locked(&shard->meta, bytes, align, &pool);

	return metadata ? metadata : grow_meta_locked(shard, bytes);
}

void meta_free_locked(struct shard *shard, void *metadata)
{
	if (metadata)
		tlsf_heap_free_locked(tlsf_heap_find_pool_locked(&shard->meta, metadata), metadata);
}

void *meta_alloc(struct shard *shard, size_t bytes)
{
	void *metadata;

	shard_lock(shard);
	metadata = meta_alloc_locked(shard, bytes, TLSF_ALIGN);
	shard_unlock(shard);
	return metadata;
}

void meta_free(struct shard *shard, void *metadata)
{
	if (!metadata)
		return;
	shard_lock(shard);
	meta_free_locked(shard, metadata);
	shard_unlock(shard);
}
