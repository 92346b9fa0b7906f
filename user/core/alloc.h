// SPDX-License-Identifier: MIT
/*
 * The allocator, as the layers above see it. Failure returns NULL with ENOMEM, and a
 * pointer that is not a live block aborts.
 *
 * The two fast paths are inline. They take no lock, use no atomic and make no call.
 */
#ifndef KARENA_CORE_ALLOC_H
#define KARENA_CORE_ALLOC_H

#include "core/thread.h"

/* @align is a power of two. */
void *alloc_slow(size_t bytes, size_t align, bool is_zeroed);
/* For a block above SMALL_MAX_BYTES that is likely to grow. */
void *alloc_with_headroom(size_t bytes);
/* For any pointer, NULL too. */
void free_slow(void *block);

/* Ends the call that free_past_bin() has begun. */
void free_to_flush_buffer(struct tcache *tcache, size_t cls, u8 *states, size_t slot);
void free_check_clock(struct tcache *tcache);

/* 0 for anything but a live block. */
size_t block_usable_bytes(const void *block);
/* What that would return for a new block; 0 if there can be none. */
size_t block_usable_bytes_for(size_t bytes, size_t align);

/*
 * For the blocks that a higher layer has left behind when it stopped intercepting calls. They are
 * consulted only for a pointer that would otherwise abort, with a @range of NULL. May be NULL.
 */
extern HIDDEN const struct block_ops *foreign_block_ops;

static inline bool is_foreign_block(const void *block)
{
	return foreign_block_ops && foreign_block_ops->usable_bytes(NULL, block);
}

[[noreturn]] COLD void die_of_invalid_free(const void *block, const char *call);

/*
 * Returns NULL if the thread's cache cannot serve the request, or @gate is closed.
 * @bytes is from get_aligned_size(), unless @align is MIN_ALIGN.
 */
FAST_PATH void *alloc_fast_aligned(size_t bytes, size_t align, enum gate_index gate)
{
	struct tcache *tcache = thread_tcache;
	struct slot *top, slot;
	size_t cls;

	if (unlikely(bytes >= read_once(&tcache->gates[gate].alloc_limit)))
		return NULL;
	cls = class_of_aligned(bytes, align);
	top = tcache->top[cls];
	if (unlikely(top == read_once(&tcache->bottom[cls])))
		return NULL;
	slot = top[-1];
	if (unlikely(!slot_is_aligned(slot, align)))
		return NULL;
	store_relaxed(&tcache->top[cls], top - 1);
	/* A scan may have taken the slot since the first look at the gate: see core/thread.c. */
	compiler_barrier();
	if (likely(bytes < read_once(&tcache->gates[gate].alloc_limit)))
		return tcache_hand_out(tcache, slot);
	store_relaxed(&tcache->top[cls], top);
	return NULL;
}

FAST_PATH void *alloc_fast(size_t bytes, enum gate_index gate)
{
	return alloc_fast_aligned(bytes, MIN_ALIGN, gate);
}

/* For a live slot that does not go to a bin. */
FAST_PATH void free_past_bin(struct tcache *tcache, struct block_ref ref)
{
	ref.states[ref.slot] = SLOT_FREE;
	tcache_begin_call(tcache);
	if (unlikely(!tcache_is_open(tcache)) ||
	    unlikely(!tcache_merge(tcache, ref.cls, ref.states + ref.slot)))
		return free_to_flush_buffer(tcache, ref.cls, ref.states, ref.slot);
	tcache_end_call(tcache);
}

/*
 * Frees a slot, or returns false with nothing done. One comparison shows that the slot is live,
 * that a thread of this shard allocated it, and that @gate is open.
 */
FAST_PATH bool free_fast(void *block, struct block_ref ref, enum gate_index gate)
{
	struct tcache *tcache = thread_tcache;
	struct slot *top = tcache->top[ref.cls];

	if (unlikely(ref.state != read_once(&tcache->gates[gate].free_id)))
		return false;
	if (unlikely(top >= read_once(&tcache->end[ref.cls]))) {
		free_past_bin(tcache, ref);
		return true;
	}
	*top = (struct slot){ block, ref.states + ref.slot };
	ref.states[ref.slot] = SLOT_FREE;
	store_release(&tcache->top[ref.cls], top + 1);
	if (unlikely(!--tcache->free_countdown))
		free_check_clock(tcache);
	return true;
}

FAST_PATH void *block_alloc(size_t bytes)
{
	void *block = alloc_fast(bytes, GATE_INTERNAL);

	return likely(block) ? block : alloc_slow(bytes, MIN_ALIGN, false);
}

FAST_PATH void *block_alloc_zeroed(size_t bytes)
{
	void *block = alloc_fast(bytes, GATE_INTERNAL);

	return likely(block) ? __builtin_memset(block, 0, bytes) :
			       alloc_slow(bytes, MIN_ALIGN, true);
}

FAST_PATH void block_free(void *block)
{
	struct block_ref ref;

	if (unlikely(!entry_read_slot(pagemap_lookup_fast(block), block, &ref)) ||
	    unlikely(!free_fast(block, ref, GATE_INTERNAL)))
		free_slow(block);
}

#endif /* KARENA_CORE_ALLOC_H */
