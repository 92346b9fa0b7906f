// SPDX-License-Identifier: MIT
/*
 * A thread's cache: a bin for each size class, a flush buffer, and a few large blocks.
 *
 * A bin is a stack in the allocator's own memory, so no stray write to a free block can reach a
 * link. A block that does not fit its bin, or that a thread of another shard allocated, goes to
 * the flush buffer, where neighbours merge into one word of bits, and from there to its slab.
 *
 * These and its share of the shard's remote-free queue start with no capacity, and every increase
 * is charged to one budget:
 *
 *	capacity_bytes     <= TCACHE_BASE_BYTES + quota_bytes
 *	sum of quota_bytes <= TCACHE_BUDGET_BYTES
 *
 * Only the owner changes a cache, unless it has stopped calling: see core/thread.c.
 */
#ifndef KARENA_CORE_TCACHE_H
#define KARENA_CORE_TCACHE_H

#include "core/large_cache.h"
#include "core/slab.h"

#define FLUSH_BUFFER_SETS 32

/* What the fast paths compare their arguments with. In a closed gate both comparisons fail. */
struct tcache_gate {
	size_t alloc_limit; /* SMALL_MAX_BYTES + 1, or 0 */
	u8 free_id; /* the owner id, or NO_OWNER_ID */
};

enum gate_index {
	GATE_PUBLIC, /* for the program's calls: a higher layer can close it to intercept them */
	GATE_INTERNAL,
	GATE_COUNT
};

struct tcache_bin {
	struct slot *stack;
	u32 overflow_count; /* slots that went to the flush buffer since the last refill */
	u16 capacity;
	u16 stack_slots; /* at least @capacity */
	u8 victim_id; /* of another shard that got slots of this class from the thread, or 0 */
};

/*
 * stack <= bottom <= top <= end for each class; a bin is closed, with end == bottom, after a drain.
 * Only the owner writes @top, and a free that races with a scan can leave it at end + 1.
 */
struct tcache {
	struct tcache_gate gates[GATE_COUNT];
	/* Whole words, since a store of a byte would stall the loads of its neighbours. */
	size_t is_busy; /* the owner is inside a call, other than a push or a pop */
	size_t free_countdown; /* cached frees until the next look at the clock */
	u8 owner_id;
	struct shard *shard;
	struct slot *top[SMALL_CLASSES];
	struct slot *bottom[SMALL_CLASSES];
	struct slot *end[SMALL_CLASSES];
	struct tcache_bin bins[SMALL_CLASSES];

	size_t capacity_bytes, quota_bytes;
	size_t credit_bytes; /* TCACHE_MISS_BYTES for each miss, less the capacity added since */
	size_t net_freed_bytes; /* of slots freed past the bins, less those of refills */
	bool is_drained; /* for @net_freed_bytes, and nothing has been allocated since */

	/* @small_bytes are in the flush buffer, and @large_bytes in @large_cache. */
	struct karena_cache cached;

	/* The flush buffer: a set that each class is adding to, and those that are complete. */
	size_t flush_capacity_bytes;
	size_t pending_count, complete_count;
	u8 pending_classes[SMALL_CLASSES]; /* those whose pending set has @states */
	struct slot_set pending[SMALL_CLASSES];
	struct slot_set complete[FLUSH_BUFFER_SETS];

	size_t remote_capacity_bytes; /* its part of shard->remote_frees.capacity_bytes */

	size_t large_capacity_bytes;
	size_t large_freed_bytes; /* the size of the last large block freed, or 0 */
	size_t large_run_bytes; /* freed since the last request for a large block */
	bool has_large_hit; /* since the cache was last halved */
	struct large_cache large_cache;
};

struct tcache_budget {
	size_t quota_bytes; /* the sum over all caches */
	size_t holder_count; /* caches with a quota */
	bool is_exhausted; /* a fair charge has failed since core/thread.c last cleared this */
};

extern HIDDEN struct tcache_budget tcache_budget;

void tcache_init(struct tcache *tcache, struct shard *shard);
/* Frees the stacks of a cache with no capacity, under its shard's lock. */
void tcache_destroy_locked(struct tcache *tcache);

/*
 * Opens an empty bin and puts slots in it: what others have freed, or else, with @may_take_slabs,
 * some from the shard's slabs. Returns false if the caller must take a slot itself.
 */
bool tcache_refill(struct tcache *tcache, size_t cls, bool may_take_slabs);

/* Starts a new pending set with one slot. Returns whether the buffer must be flushed. */
bool tcache_append(struct tcache *tcache, size_t cls, struct slot_set set);
void tcache_flush(struct tcache *tcache);

/* A cached block for a request above SMALL_MAX_BYTES, or NULL. */
void *tcache_alloc_large(struct tcache *tcache, size_t bytes, size_t align);
/* Caches or frees a large block that is SLOT_FREE. */
void tcache_free_large(struct tcache *tcache, struct pagemap_entry *block);

/* Each frees what no longer fits, and returns the spare quota. */
void tcache_halve(struct tcache *tcache);
void tcache_reset(struct tcache *tcache);

static inline size_t tcache_get_slot_charge(size_t cls)
{
	return max_size(classes[cls].bytes, TCACHE_SLOT_MIN_BYTES);
}

/* What a thread may keep when the budget is exhausted. It leaves room for one more holder. */
static inline size_t tcache_get_fair_quota(void)
{
	return TCACHE_BUDGET_BYTES / (load_relaxed(&tcache_budget.holder_count) + 1);
}

/* The blocks in the cache. Another thread may ask, and gets a value that was true lately. */
size_t tcache_count_bytes(const struct tcache *tcache);

/* No other thread drains the cache between these two. */
FAST_PATH void tcache_begin_call(struct tcache *tcache)
{
	store_relaxed(&tcache->is_busy, true);
	compiler_barrier();
}

FAST_PATH void tcache_end_call(struct tcache *tcache)
{
	store_release(&tcache->is_busy, false);
}

FAST_PATH bool tcache_bin_is_empty(const struct tcache *tcache, size_t cls)
{
	return tcache->top[cls] == tcache->bottom[cls];
}

FAST_PATH bool tcache_is_open(const struct tcache *tcache)
{
	return load_relaxed(&tcache->gates[GATE_INTERNAL].alloc_limit);
}

/* @slot has left its bin. */
FAST_PATH void *tcache_hand_out(const struct tcache *tcache, struct slot slot)
{
	*slot.state = tcache->owner_id;
	if (!slot.block)
		__builtin_unreachable();
	return slot.block;
}

/* Adds a slot to the pending set of its class, if it belongs there. */
FAST_PATH bool tcache_merge(struct tcache *tcache, size_t cls, const u8 *state)
{
	struct slot_set *set = &tcache->pending[cls];
	size_t bit = (uintptr_t)state - (uintptr_t)set->states;
	size_t bytes = tcache->cached.small_bytes + classes[cls].bytes;

	if (unlikely(bit >= WORD_SLOTS) || unlikely(bytes > tcache->flush_capacity_bytes))
		return false;
	set->bits |= 1ULL << bit;
	tcache->cached.small_bytes = bytes;
	return true;
}

#endif /* KARENA_CORE_TCACHE_H */
