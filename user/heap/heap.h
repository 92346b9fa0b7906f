/* SPDX-License-Identifier: MIT */
/*
 * An explicit heap is the free-list engine over a list of extents:
 *
 *	| struct extent | starts | blocks ...     | ready |   untouched   |
 *	                         first            top     ready           end
 *
 * A request that no free block fits is made at the top of an extent, and a free
 * block that reaches the top is taken back into it. So a heap that never frees
 * only bumps a pointer, and a reset moves each top down to its first.
 *
 * @starts has a bit for each 16 bytes, set exactly where a live payload starts.
 *
 * A growing heap has spans of malloc's pools for extents. Below @ready, their pages
 * are in use but for those wholly between the words of a free block; above it, none
 * is. @starts may hold anything from @starts_valid_end on. Its words for the bytes above
 * @ready are zero up to there, and stay zero if their pages are released. A fixed heap
 * has one extent, all of it ready, with the struct karena_heap in its header.
 */
#ifndef KARENA_HEAP_HEAP_H
#define KARENA_HEAP_HEAP_H

#include <errno.h>
#include <karena/heap.h>

#include "base/memcheck.h"
#include "core/client.h"
#include "core/pagemap.h"
#include "heap/fit.h"

#define START_WORD_BITS 64
/* The bytes of an extent that one byte of @starts describes. */
#define STARTS_RATIO (TLSF_ALIGN * 8UL)
#define CACHE_BIN_COUNT 64
#define CACHE_BINS_BYTES (CACHE_BIN_COUNT * sizeof(struct tlsf_block *))
/* The largest size or alignment. */
#define HEAP_MAX_BYTES (TLSF_MAX_BYTES / 4)

/* Among the flags: memcheck is watching, and has to let the engine touch its tags. */
#define HEAP_WATCHED (1U << 31)
/* Among the flags: a higher layer intercepts the calls; see heap/hooks.h. */
#define HEAP_HOOKED (1U << 30)

struct extent {
	struct fit_region blocks;
	u64 *starts;
	char *ready, *end;
	char *starts_valid_end; /* of a growing heap: see above */
	struct karena_heap *heap;
	struct tlsf_pool *pool; /* NULL in a fixed heap */
};

/* @lock guards all that changes, if the heap is shared. */
struct karena_heap {
	size_t lockless_below; /* smaller requests may skip the lock: 0 if heap_needs_lock() */
	size_t cache_below; /* smaller blocks may be cached: 0 while the cache is disabled */
	size_t cached_bytes;
	char *bump_end; /* how far the top of @current may rise with nothing else to do */
	struct extent *current;
	struct lock lock;
	unsigned int flags;
	bool has_limit;
	bool has_cache;
	u8 cache_evicted_index; /* of the bin that was evicted last */
	bool marks_pages; /* it grows, and is not pinned */
	u32 pins;
	size_t other_bytes; /* from first to top, in the extents but @current */
	size_t max_bytes; /* the limit on heap_block_bytes() */
	size_t peak_bytes; /* of heap_block_bytes(), as of the last time that it fell */
	struct shard *shard; /* NULL in a fixed heap */
	size_t counted_bytes; /* in the shard's ledger */
	struct link link; /* among the shared heaps */
	struct resident *resident; /* real time */
	struct fit fit;
	void *hook_state; /* opaque; set with HEAP_HOOKED */
	struct tlsf_block *cache_bins[]; /* CACHE_BIN_COUNT of them, if @has_cache */
};

/* Two words, so that it is passed in registers. */
struct request {
	size_t bytes;
	bool zeroed;
};

/* How free() and realloc() reach a block. */
extern HIDDEN const struct block_ops heap_block_ops;

static inline bool heap_needs_lock(const struct karena_heap *heap)
{
	return heap->flags & (KARENA_HEAP_SHARED | HEAP_WATCHED | HEAP_HOOKED);
}

static inline void heap_lock(struct karena_heap *heap)
{
	if (likely(!heap_needs_lock(heap)))
		return;
	if (heap->flags & HEAP_WATCHED)
		memcheck_mute();
	if (!(heap->flags & KARENA_HEAP_SHARED))
		return;
	if (heap->flags & KARENA_HEAP_REALTIME)
		lock_spin(&heap->lock);
	else
		lock_acquire(&heap->lock);
}

static inline void heap_unlock(struct karena_heap *heap)
{
	if (likely(!heap_needs_lock(heap)))
		return;
	if (heap->flags & HEAP_WATCHED)
		memcheck_unmute();
	if (heap->flags & KARENA_HEAP_SHARED)
		lock_release(&heap->lock);
}

static inline void *fail(int error)
{
	errno = error;
	return NULL;
}

static inline struct extent *extent_first(const struct karena_heap *heap)
{
	return (struct extent *)heap->fit.policy.regions;
}

static inline struct extent *extent_next(const struct extent *extent)
{
	return (struct extent *)extent->blocks.next;
}

static inline char *extent_top(const struct extent *extent)
{
	return (char *)extent->blocks.top;
}

static inline size_t extent_bytes(const struct extent *extent)
{
	return extent->end - (const char *)extent;
}

static inline size_t extent_block_bytes(const struct extent *extent)
{
	return extent_top(extent) - (char *)extent->blocks.first;
}

static inline bool extent_contains(const struct extent *extent, const void *address)
{
	return (uintptr_t)address - (uintptr_t)extent < extent_bytes(extent);
}

/* The extent of @heap that holds @address, or NULL. */
FAST_PATH struct extent *extent_find(const struct karena_heap *heap, const void *address)
{
	const struct pagemap_entry *entry;

	if (likely(extent_contains(heap->current, address)))
		return heap->current;
	if (!heap->shard)
		return NULL;
	entry = pagemap_lookup(address);
	if (!entry_is_client_range(entry, address) || entry->ops != &heap_block_ops)
		return NULL;
	return ((struct extent *)entry->start)->heap == heap ? (struct extent *)entry->start : NULL;
}

/* Whether the top of the current extent can rise by @bytes with no other work. */
static inline bool heap_can_bump(const struct karena_heap *heap, size_t bytes)
{
	return (uintptr_t)extent_top(heap->current) + bytes <= (uintptr_t)heap->bump_end;
}

/* All blocks, live or free, with their tags. */
static inline size_t heap_block_bytes(const struct karena_heap *heap)
{
	return heap->other_bytes + extent_block_bytes(heap->current);
}

static inline size_t heap_get_struct_bytes(bool has_cache)
{
	return sizeof(struct karena_heap) + (has_cache ? CACHE_BINS_BYTES : 0);
}

static inline size_t heap_footprint_for(const struct karena_heap *heap, size_t block_bytes)
{
	return heap_get_struct_bytes(heap->has_cache) + sizeof(struct extent) + block_bytes +
	       block_bytes / STARTS_RATIO;
}

static inline size_t start_bit(const struct extent *extent, const void *address)
{
	return (size_t)((const char *)address - (const char *)extent) / TLSF_ALIGN;
}

static inline void flip_start(struct extent *extent, const void *payload)
{
	size_t bit = start_bit(extent, payload);

	extent->starts[bit / START_WORD_BITS] ^= 1ULL << bit % START_WORD_BITS;
}

/* @address is anywhere in the extent. */
static inline bool is_live(const struct extent *extent, const void *address)
{
	size_t bit = start_bit(extent, address);

	return !((uintptr_t)address % TLSF_ALIGN) && (const char *)address < extent_top(extent) &&
	       extent->starts[bit / START_WORD_BITS] >> bit % START_WORD_BITS & 1;
}

/* The last live payload up to @address, looking no lower than the word of @floor; or NULL. */
static inline char *last_start(const struct extent *extent, const void *floor, const void *address)
{
	size_t bit = start_bit(extent, address), word = bit / START_WORD_BITS;
	u64 bits = extent->starts[word] & low_bits(bit % START_WORD_BITS + 1);

	while (!bits && word > start_bit(extent, floor) / START_WORD_BITS)
		bits = extent->starts[--word];
	return bits ? (char *)extent + (word * START_WORD_BITS + highest_bit(bits)) * TLSF_ALIGN :
		      NULL;
}

#endif /* KARENA_HEAP_HEAP_H */
