// SPDX-License-Identifier: MIT
/*
 * The large blocks in a thread's cache, kept with their pages. A hit takes no lock, and neither
 * searches for a span nor marks a page. A cached block's entry has the state SLOT_FREE.
 *
 * Each shard also keeps one spare block, which is too large for that cache, for a loop over a big
 * temporary. It is no larger than the dirty memory that the shard may keep, and is freed before
 * each decay step, so the bounds on idle memory cover it.
 */
#ifndef KARENA_CORE_LARGE_CACHE_H
#define KARENA_CORE_LARGE_CACHE_H

#include "base/u8x16.h"
#include "core/large.h"

#define LARGE_CACHE_MAX_BLOCK_BYTES (UINT8_MAX * SPAN_UNIT_BYTES)

/* Empty when zeroed. */
struct large_cache {
	u8x16 units; /* the whole SPAN_UNIT_BYTES in each block; 0 at a vacant index */
	struct pagemap_entry *blocks[U8X16_COUNT];
	size_t victim_index; /* of the last eviction */
};

/* Removes a block of exactly @bytes at @align, or returns NULL. */
struct pagemap_entry *large_cache_take(struct large_cache *cache, size_t bytes, size_t align);
/* Returns false if every index has a block. */
bool large_cache_insert(struct large_cache *cache, struct pagemap_entry *block);
/* Frees one block, and returns its size. The cache is not empty. */
size_t large_cache_evict(struct large_cache *cache);

/* A fresh block is excluded, since any MADV_HUGEPAGE on it must end before its next fault. */
static inline bool large_cache_accepts_spare(const struct pagemap_entry *block)
{
	return block->bytes > LARGE_CACHE_MAX_BLOCK_BYTES && !block->was_fresh &&
	       block->bytes <= min_size(load_relaxed(&decay_trigger.share_bytes), LARGE_MAX_BYTES);
}

/* Makes @block, which may be NULL, the shard's spare block, and frees the previous one. */
void large_cache_set_spare(struct shard *shard, struct pagemap_entry *block);
/* Removes the spare block if it has exactly @bytes at @align. Otherwise frees it, to merge. */
struct pagemap_entry *large_cache_take_spare(struct shard *shard, size_t bytes, size_t align);

#endif /* KARENA_CORE_LARGE_CACHE_H */
