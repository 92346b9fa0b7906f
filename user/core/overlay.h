// SPDX-License-Identifier: MIT
/*
 * Overlays let a size class use the holes between the survivors of others.
 *
 * A sparse slab, the host, gets a new slab on top of it in the same span. The new one takes over
 * the page map entries, so its blocks use the fast paths. Its slots that overlap a survivor are
 * blocked until that is freed. A lower layer only takes frees, and goes with its last block.
 *
 *	top    |  blocked  |   free    |  blocked  |   taken   |
 *	lower  |   | x |   |   |   |   | x |   | x |   |   |   |
 *
 * A survivor looks like a free slot, or no slot, to the fast path of free(). block_lookup() then
 * walks the layers. It takes no lock, so that it can wait for neither a fork nor a stopped thread.
 */
#ifndef KARENA_CORE_OVERLAY_H
#define KARENA_CORE_OVERLAY_H

#include "core/slab.h"

/* Once this is not 0, another thread may read any metadata just after it has been freed. */
extern HIDDEN size_t freed_layer_count;

/* A new top layer of class @cls that has free slots, or NULL if none of @probe_count hosts is worth
 * it. */
struct slab *overlay_create_locked(struct shard *shard, size_t cls, size_t probe_count);
/* Frees slots of a lower layer. Returns how many of the slots of @top that has unblocked. */
size_t overlay_free_locked(const struct slot_set *set, struct slab *top);

/* The slot that holds the byte at @address: a taken one, or else the top layer's. */
struct block_ref overlay_find_slot(const struct pagemap_entry *entry, const void *address);

#endif /* KARENA_CORE_OVERLAY_H */
