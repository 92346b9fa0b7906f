// SPDX-License-Identifier: MIT
/*
 * Shards: independent heaps with one lock each, so that threads rarely meet on a lock or a
 * cache line. A thread allocates from one shard, and may free into any.
 */
#ifndef KARENA_CORE_SHARD_H
#define KARENA_CORE_SHARD_H

#include "core/size_class.h"
#include "core/tlsf_heap.h"

#define MAX_SHARDS MAX_ARENA_GROUPS

#define REMOTE_FREE_QUEUE_SETS 256
#define RECENT_SIZE_SHIFT 6

/* Slots on their way back: some of those in one word of a slab's bitmap. */
struct slot_set {
	u8 *states; /* of the word's first slot */
	u64 bits;
	struct slab *slab;
};

/* See core/remote_free.h. */
struct remote_free_queue {
	size_t count;
	size_t capacity_bytes; /* the sum of what the shard's threads have charged for it */
	bool is_open; /* since one of them last emptied it, it has not overflowed */
	bool has_remote_frees; /* it has refused some since then */
	struct slot_set sets[REMOTE_FREE_QUEUE_SETS];
};

/* @pages.lock guards all of it, and all that lies in its arenas, but for the slots' states. */
struct shard {
	struct arena_group pages;
	size_t thread_count; /* under threads_lock */
	size_t client_bytes; /* of stats[CLASS_LARGE], in what higher layers lay out */
	size_t client_span_bytes; /* in spans that are neither slabs nor large blocks */
	struct pagemap_entry *spare_block; /* see core/large_cache.h; exchanged with no lock */
	struct karena_cache cached; /* the bytes of @remote_frees, and of @spare_block */
	size_t last_color; /* see core/large.h */
	u32 recent_sizes[1 << RECENT_SIZE_SHIFT]; /* of large requests, by their hash */
	struct list hosts; /* see core/overlay.h */
	size_t host_bytes;
	struct list partial[SMALL_CLASSES][2]; /* the slabs that have a free slot, by is_sparse */
	u64 gap_mask; /* a bit for each list of @gap_bins that is not empty */
	struct list gap_bins[GAP_BIN_COUNT]; /* see core/medium.h */
	struct karena_usage stats[CLASS_COUNT]; /* the module reads these with no lock */
	struct tlsf_heap meta, spans;
	struct remote_free_queue remote_frees;
} CACHE_ALIGNED;

extern HIDDEN struct shard shards[MAX_SHARDS];

/* The shards that have ever had a thread. */
static inline u32 get_shard_count(void)
{
	return load_acquire(&arena_group_count);
}

static inline u8 shard_get_owner_id(const struct shard *shard)
{
	return shard - shards + 1;
}

static inline struct shard *arena_get_shard(const struct arena *arena)
{
	return container_of(arena->group, struct shard, pages);
}

/* For higher layers. malloc() and free() must use shard_lock_unless_forking(). */
static inline void shard_lock(struct shard *shard)
{
	lock_acquire(&shard->pages.lock);
}

static inline bool shard_lock_unless_forking(struct shard *shard)
{
	return lock_acquire_unless_forking(&shard->pages.lock);
}

static inline void shard_unlock(struct shard *shard)
{
	arena_group_unlock(&shard->pages);
}

/* Both changes may be negative, modulo 2^64. */
static inline void shard_count_locked(struct shard *shard, size_t cls, size_t live_bytes,
				      size_t held_bytes)
{
	struct karena_usage *stats = &shard->stats[cls];

	store_relaxed(&stats->live_bytes, stats->live_bytes + live_bytes);
	store_relaxed(&stats->held_bytes, stats->held_bytes + held_bytes);
}

void shards_init(void);

/* The shard with the fewest threads, which may be a new one. The caller holds threads_lock. */
struct shard *shard_choose_locked(void);

/*
 * Memory for metadata, in arenas that hold none of the program's bytes. It is not zeroed, and
 * NULL when the system has no memory. @align is at most a cache line. Freeing NULL does nothing.
 */
void *meta_alloc_locked(struct shard *shard, size_t bytes, size_t align);
void meta_free_locked(struct shard *shard, void *metadata);
void *meta_alloc(struct shard *shard, size_t bytes);
void meta_free(struct shard *shard, void *metadata);

#endif /* KARENA_CORE_SHARD_H */
