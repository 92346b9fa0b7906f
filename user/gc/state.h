/* SPDX-License-Identifier: MIT */
/*
 * What all of the collector shares.
 *
 * A block is live exactly when its mark equals gc.live; a small block's mark is the
 * state of its slot. A collection gives the next value to what it reaches, and makes
 * that the live one. So no mark is ever cleared, and whatever was not reached is
 * free at once, for the sweep to find when it is needed.
 *
 * The order of locks:
 *
 *	the world lock, roots_lock
 *	gc.lock
 *	the heap's
 *
 * A collection holds all but the heap's, which it therefore must not call while the
 * world is stopped.
 */
#ifndef KARENA_GC_STATE_H
#define KARENA_GC_STATE_H

#include <errno.h>

#include "gc/interface.h"

#define MIN_BUDGET_BYTES (512 * KIB)

struct gc {
	struct lock lock; /* guards the rest, and all the state of this layer but the free lists */
	u8 live; /* never MARK_NONE; it changes only with the world stopped */
	u8 black; /* the next value of @live while marking, and otherwise the same */
	u8 kind_count;
	u32 zeroed_kinds; /* a bit for each kind whose blocks start zeroed */
	u64 cycle; /* collections so far, plus 1 */
	size_t heap_bytes;
	size_t min_heap_bytes; /* no collection is due in a smaller heap */
	size_t max_heap_bytes;
	size_t live_bytes; /* at the last collection */
	size_t allocated_bytes; /* since then, as far as the threads have reported it */
	size_t record_bytes; /* of new links and finalizers, which only a collection frees */
	size_t budget_bytes; /* the next collection is due when their sum reaches this */
	size_t freed_bytes; /* since then, but for the blocks that went back on a free list */
	u64 total_allocated_bytes;
	size_t low_unit, high_unit; /* bounds of every block; as addresses they would be roots */
	const struct gc_hooks *hooks; /* or NULL */
};

extern HIDDEN struct gc gc;

/* Set while the thread, or the one that it marks for, holds gc.lock and may call the program. */
extern HIDDEN THREAD_LOCAL_BOOL gc_is_in_callback;

/* How the public calls return @error, which may be 0. */
static inline int gc_return_status(int error)
{
	if (error)
		errno = error;
	return error ? -1 : 0;
}

static inline bool kind_is_zeroed(enum collected kind)
{
	return load_relaxed(&gc.zeroed_kinds) >> kind & 1;
}

static inline bool kind_is_root(enum collected kind)
{
	return kind == COLLECTED_ROOT || kind == COLLECTED_ROOT_LEAF;
}

static inline void gc_count_allocated_locked(size_t bytes)
{
	gc.allocated_bytes += bytes;
	gc.total_allocated_bytes += bytes;
}

static inline void gc_count_freed_locked(size_t bytes)
{
	gc.allocated_bytes = sub_sat(gc.allocated_bytes, bytes);
	gc.freed_bytes += bytes;
}

static inline bool gc_can_grow_locked(size_t bytes)
{
	return bytes <= sub_sat(gc.max_heap_bytes, gc.heap_bytes);
}

/* The size to which the heap must be swept before it grows by @bytes. */
static inline size_t gc_get_sweep_target_locked(size_t bytes)
{
	return sub_sat(min_size(gc.live_bytes + gc.budget_bytes, gc.max_heap_bytes), bytes);
}

void gc_add_range_locked(const void *start, size_t bytes);

/* The live block around @address. While marking, that includes the blocks not yet reached. */
static inline bool gc_find_locked(const void *address, struct block *block)
{
	return collected_block_find(address, block) &&
	       (load_relaxed(block->mark) == gc.live || load_relaxed(block->mark) == gc.black);
}

/* While marking: whether @address is in a block that has been reached. */
static inline bool gc_is_reached(const void *address)
{
	struct block block;

	return collected_block_find(address, &block) && load_relaxed(block.mark) == gc.black;
}

#endif /* KARENA_GC_STATE_H */
