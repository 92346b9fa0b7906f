// SPDX-License-Identifier: MIT
#include "core/large_cache.h"

#include "core/remote_free.h"

FAST_PATH struct pagemap_entry *remove_block(struct large_cache *cache, size_t index)
{
	cache->units &= ~u8x16_mask_at(index);
	return cache->blocks[index];
}

struct pagemap_entry *large_cache_take(struct large_cache *cache, size_t bytes, size_t align)
{
	size_t index = u8x16_find(cache->units, bytes / SPAN_UNIT_BYTES);

	if (index == U8X16_COUNT || cache->blocks[index]->bytes != bytes ||
	    (uintptr_t)cache->blocks[index]->start & (align - 1))
		return NULL;
	return remove_block(cache, index);
}

bool large_cache_insert(struct large_cache *cache, struct pagemap_entry *block)
{
	size_t index = u8x16_find(cache->units, 0);

	if (index == U8X16_COUNT)
		return false;
	cache->units |= u8x16_mask_at(index) & (u8)(block->bytes / SPAN_UNIT_BYTES);
	cache->blocks[index] = block;
	return true;
}

/* Round robin, so that no block stays unused for long. */
size_t large_cache_evict(struct large_cache *cache)
{
	size_t bytes;

	do
		cache->victim_index = (cache->victim_index + 1) % U8X16_COUNT;
	while (!cache->units[cache->victim_index]);
	bytes = cache->blocks[cache->victim_index]->bytes;
	remote_free_large(remove_block(cache, cache->victim_index));
	return bytes;
}

static struct pagemap_entry *exchange_spare(struct shard *shard, struct pagemap_entry *block)
{
	size_t bytes = block ? block->bytes : 0;

	if (!block && !load_relaxed(&shard->spare_block))
		return NULL;
	block = private_exchange(&shard->spare_block, block);
	counter_add(&shard->cached.large_bytes, bytes - (block ? block->bytes : 0));
	return block;
}

void large_cache_set_spare(struct shard *shard, struct pagemap_entry *block)
{
	block = exchange_spare(shard, block);
	if (block)
		remote_free_large(block);
}

struct pagemap_entry *large_cache_take_spare(struct shard *shard, size_t bytes, size_t align)
{
	struct pagemap_entry *block = exchange_spare(shard, NULL);

	if (!block || (block->bytes == bytes && !((uintptr_t)block->start & (align - 1))))
		return block;
	remote_free_large(block);
	return NULL;
}
