// SPDX-License-Identifier: MIT
/*
 * Medium blocks: the classes above CELL_BYTES share mixed slabs, with best fit and coalescing, so
 * that a hole between survivors serves any size that fits it.
 *
 * A mixed slab has a slot for each cell of CELL_BYTES, in which at most one block can start. Bins,
 * slot sets and states therefore work as they do for any slab. The free bytes after a taken block
 * are its gap, so freeing a block adds it and its gap to the gap of the block before.
 *
 *	cells   |       |       |       |       |       |       |
 *	        | gap 0 | block 1 | gap 2 |  block 3    |block 5|
 *
 * A slab keeps its gaps in explicit lists, segregated into bins by the largest class that they
 * hold. For each bin, the shard lists the slabs that have such a gap. Every step takes bounded
 * time.
 */
#ifndef KARENA_CORE_MEDIUM_H
#define KARENA_CORE_MEDIUM_H

#include "core/slab.h"

/* The list of each bin is circular, through a head that follows the gaps of the cells. */
#define FIRST_GAP_HEAD (CELL_COUNT + 1)

/* In a list unless its bin is 0. */
struct gap {
	u16 lines; /* its length, in cache lines */
	u16 next, prev;
};

/* It follows the states of a mixed slab, and is guarded as the slab is. */
struct mixed_table {
	struct cell cells[CELL_COUNT];
	u64 taken[CELL_COUNT / WORD_SLOTS]; /* a bit for each cell in which a taken block starts */
	struct link links[GAP_BIN_COUNT]; /* in shard->gap_bins[bin], while that bin has a gap */
	/* gaps[0] starts the slab, and gaps[cell + 1] follows the taken block of that cell. */
	struct gap gaps[FIRST_GAP_HEAD + GAP_BIN_COUNT];
};

static inline struct mixed_table *slab_get_mixed_table(const struct slab *slab)
{
	return (struct mixed_table *)states_get_cells(slab->states);
}

/* 0 if no medium block fits in @bytes. */
static inline size_t get_gap_bin(size_t bytes)
{
	const struct size_class *class;

	if (bytes > SMALL_MAX_BYTES)
		return MEDIUM_CLASSES + highest_bit(bytes) - highest_bit(SMALL_MAX_BYTES);
	class = &classes[class_of(bytes)];
	return sub_sat(class->gap_bin, class->bytes > bytes);
}

/* Whether @cls is a medium class, and one of its blocks fits in a gap of @shard. */
static inline bool medium_has_gap(const struct shard *shard, size_t cls)
{
	return class_is_medium(cls) && shard->gap_mask >> classes[cls].gap_bin;
}

/* Whether such a block fits in a gap that is smaller than two of the largest medium blocks. */
static inline bool medium_has_small_gap(const struct shard *shard, size_t cls)
{
	return (shard->gap_mask & low_bits(MEDIUM_CLASSES + 1)) >> classes[cls].gap_bin;
}

/* Adds an empty mixed slab. False when there is no memory. */
bool medium_grow_locked(struct shard *shard);
/* Frees the empty mixed slab that the shard may have kept. */
void medium_trim_locked(struct shard *shard);

/* As slab_take_slots_locked(), from the gaps of @shard, for which medium_has_gap() is true. */
size_t medium_take_slots_locked(struct shard *shard, size_t cls, struct slot *slots, size_t count,
				bool is_zeroed);
void medium_free_locked(const struct slot_set *set);

/*
 * Gives the live block of @cell the medium class @cls, in place. False, with no change, if its gap
 * is too small, the limit option forbids it, or a fork holds the shard.
 */
bool medium_resize(struct slab *slab, size_t cell, size_t cls);

/* The live block that holds the byte at @offset in a mixed slab, if any. It takes no lock. */
struct block_ref medium_find_slot(u8 *states, size_t offset);

#endif /* KARENA_CORE_MEDIUM_H */
