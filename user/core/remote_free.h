// SPDX-License-Identifier: MIT
/*
 * How a freed block returns to its shard.
 *
 * While a shard's threads keep allocating what others free, those slots wait in its
 * remote_free_queue, and go from there into bins: neither side then searches a bitmap or marks a
 * page. More frees than the queue holds between two refills leave it empty and closed.
 *
 * No call waits for a fork. The blocks then go on a lock-free list, linked through their first
 * bytes.
 */
#ifndef KARENA_CORE_REMOTE_FREE_H
#define KARENA_CORE_REMOTE_FREE_H

#include "core/large.h"
#include "core/slab.h"

/* Takes each shard's lock once. Reorders @sets, whose slots are SLOT_FREE. @own may be NULL. */
void remote_free_flush(const struct shard *own, struct slot_set *sets, size_t count);
/* Moves the queue's slots to their slabs, and closes it. */
void remote_free_close_locked(struct shard *shard);
/* @block is SLOT_FREE. */
void remote_free_large(struct pagemap_entry *block);

/* Frees the blocks that a fork has held up. */
void remote_free_run_deferred(void);

#endif /* KARENA_CORE_REMOTE_FREE_H */
