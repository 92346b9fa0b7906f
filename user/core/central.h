// SPDX-License-Identifier: MIT
/*
 * A shard's central free lists: which slab a class allocates from.
 *
 * Fuller slabs come first, so that sparse ones can drain. Then come the gaps of mixed slabs, for a
 * medium class; the holes in the sparse slabs of other classes; and only then a new span.
 */
#ifndef KARENA_CORE_CENTRAL_H
#define KARENA_CORE_CENTRAL_H

#include "core/medium.h"

/*
 * Fills @slots with up to @count, to be used from the last to the first, which is in address
 * order. Returns how many; 0 when there is no memory.
 */
size_t central_alloc_locked(struct shard *shard, size_t cls, struct slot *slots, size_t count);
/* The same from another thread's shard: it creates no slab, and leaves the first alone. */
size_t central_steal_locked(struct shard *victim_shard, size_t cls, struct slot *slots,
			    size_t count);
/* One slot at @align, which @cls is a multiple of. With @is_zeroed, pages_zero() must follow. */
bool central_alloc_one_locked(struct shard *shard, size_t cls, struct slot *slot, size_t align,
			      bool is_zeroed);

void central_free_locked(const struct slot_set *set);

/* Frees the empty slab that each class of the shard may have kept. */
void central_trim_locked(struct shard *shard);

/* The word that central_free_locked() changes first. */
static inline const u64 *central_get_bitmap_word(const struct slot_set *set)
{
	const struct slab *slab = set->slab;

	return (slab->cls == CLASS_MIXED ? slab_get_mixed_table(slab)->taken : slab->free) +
	       slot_set_get_word(set);
}

static inline struct slab *central_get_first(const struct shard *shard, size_t cls)
{
	const struct list *partial = shard->partial[cls];

	return list_entry(partial[0].first ? partial[0].first : partial[1].first, struct slab,
			  link);
}

#endif /* KARENA_CORE_CENTRAL_H */
