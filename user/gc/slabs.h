/* SPDX-License-Identifier: MIT */
/*
 * The collector's slabs, by kind of block and size class. One thread at a time acquires a slab and
 * allocates its dead slots, so most garbage is reused with no sweep of its own. Slabs that no
 * thread needs are swept to release their pages.
 */
#ifndef KARENA_GC_SLABS_H
#define KARENA_GC_SLABS_H

#include "gc/state.h"
#include "mark/marking.h"

struct gc_slab {
	struct link link;
	struct span span;
	u64 sweep_epoch;
	u16 freed_count; /* of slots freed early since the sweep began at slot 0 */
	u16 next_slot; /* the first of the next word for the lazy sweep */
	u32 cls;
	u8 states[]; /* the mark of each slot */
};

static inline struct gc_slab *entry_get_gc_slab(const struct pagemap_entry *entry)
{
	return container_of(entry->states, struct gc_slab, states);
}

/* Returns a slab that may have dead slots, with all its pages in use; or NULL. */
struct gc_slab *gc_acquire_slab_locked(enum collected kind, size_t cls);

/* Its next owner sweeps it from the start. */
void slab_release_unswept_locked(struct gc_slab *slab);
/* It is the next to be acquired, and its sweep continues at @next_slot. */
void slab_release_partial_locked(struct gc_slab *slab);
/* It waits for the next collection, unless much of it is freed early. */
void slab_release_full_locked(struct gc_slab *slab);

/* Frees one live slot. */
void slab_free_slot_locked(struct gc_slab *slab, u8 *state);

/* Sweeps until the heap is no larger than @heap_bytes, or all is swept. */
void slabs_sweep_locked(size_t heap_bytes);

/* For a collection, once no thread has a slab: makes every slab unswept. */
void slabs_begin_marking_locked(void);
/* Marks the root blocks, and returns what it has made black itself. */
struct marked slabs_mark_roots_locked(void);

/* Returns a bit for each slot, among the 64 from @first on, that is not live. */
u64 slab_get_dead_slots(const struct gc_slab *slab, size_t first);

#endif /* KARENA_GC_SLABS_H */
