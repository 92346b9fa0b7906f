/* SPDX-License-Identifier: MIT */
/*
 * The debug state of a live block of the core. It replaces the owner id in the block's state byte,
 * so that freeing the block misses the fast path. Clear it before returning the block to the core.
 */
#ifndef KARENA_DEBUG_RUNTIME_BLOCK_STATE_H
#define KARENA_DEBUG_RUNTIME_BLOCK_STATE_H

#include "core/lookup.h"
#include "core/thread.h"
#include "mark/blocks.h"

enum block_debug_state {
	DEBUG_STATE_NONE,
	DEBUG_STATE_SAMPLED = MARK_STATES_END,
	DEBUG_STATE_TRACKED,
};

static_assert((int)DEBUG_STATE_TRACKED < NO_OWNER_ID,
	      "a debug state must not equal a gate's free_id");

FAST_PATH enum block_debug_state block_get_debug_state(const void *block)
{
	u8 state = block_lookup(block).state;

	return state >= DEBUG_STATE_SAMPLED ? state : DEBUG_STATE_NONE;
}

/* No-op unless @block is a block of the core. The barriers order the caller's stores. */
FAST_PATH void block_set_debug_state(const void *block, u8 debug_state)
{
	struct block_ref ref = block_lookup(block);

	compiler_barrier();
	if (ref.states)
		ref.states[ref.slot] = debug_state;
	compiler_barrier();
}

/* Restores the calling thread's owner id, so that @block is freed to that thread's cache. */
FAST_PATH void block_clear_debug_state(const void *block)
{
	block_set_debug_state(block, shard_get_owner_id(thread_get_shard()));
}

#endif /* KARENA_DEBUG_RUNTIME_BLOCK_STATE_H */
