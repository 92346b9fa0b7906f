// SPDX-License-Identifier: MIT
/*
 * Slabs: spans cut into slots of one size class. All that is known of a slot is in metadata
 * apart from it, so the library does not read or write a free block, and any page of a slab
 * with no slot taken can be released.
 *
 *	state != SLOT_FREE			taken: the program holds the slot
 *	state == SLOT_FREE, both bits clear	taken: a thread's cache holds it
 *	free bit set				the slab can hand it out
 *	blocked bit set				it overlaps a taken slot of a lower layer
 *
 * The slabs that share a span are its layers: see core/overlay.h. Most spans have one.
 * Of a mixed slab, only the states are used in this way: see core/medium.h.
 * A page of a span is used exactly when it overlaps a taken slot.
 */
#ifndef KARENA_CORE_SLAB_H
#define KARENA_CORE_SLAB_H

#include "base/report.h"
#include "core/pagemap.h"
#include "core/span.h"

#define WORD_SLOTS 64
#define MAX_SLAB_SLOTS (WORD_SLOTS * WORD_SLOTS)

/* The lock of @shard guards all but the states, which belong to the holder of each slot. */
struct slab {
	/* In a cache line that seldom changes, since any thread's free() reads it. */
	struct shard *shard;
	struct span span;
	struct arena *arena;
	u64 *free; /* a bit for each slot; if @lower is set, the top layer's blocked bits follow */
	struct slab *lower;
	u32 bytes;
	u16 slots;
	u8 cls;
	bool is_lower; /* it hands out no slot, and is on no list */
	void *client; /* opaque; NULL in a new slab */

	struct link link; /* in shard->partial[cls][is_sparse], while free_slots > 0 */
	struct link host_link; /* in shard->hosts, while is_host */
	u64 free_words; /* a bit for each word of @free that is not 0 */
	u32 taken_bytes; /* in this layer; in the top one, in all */
	u16 free_slots;
	bool is_sparse; /* a free has left it mostly empty, and no slot has been taken since */
	bool is_host; /* it is sparse, and its holes may be too small to be released */
	u8 states[];
} CACHE_ALIGNED;

/* A slot on its way to the program. */
struct slot {
	void *block;
	u8 *state;
};

/* For a slot whose class is a multiple of @align. Only one in a mixed slab can be misaligned. */
FAST_PATH bool slot_is_aligned(struct slot slot, size_t align)
{
	return align <= CACHE_LINE_BYTES || !((uintptr_t)slot.block & (align - 1));
}

static inline struct slab *states_get_slab(const u8 *states)
{
	return container_of(states, struct slab, states);
}

/* The top layer. An entry points at the states, which is all that free() needs of a slab. */
static inline struct slab *entry_get_slab(const struct pagemap_entry *entry)
{
	return states_get_slab(load_acquire(&entry->states));
}

static inline struct slot_set slot_set_create(struct slab *slab, u8 *state)
{
	size_t bit = (size_t)(state - slab->states) % WORD_SLOTS;

	return (struct slot_set){ state - bit, 1ULL << bit, slab };
}

static inline size_t slot_set_count(const struct slot_set *set)
{
	/* Scattered frees make sets of one, and that is when there are many to count. */
	return set->bits & (set->bits - 1) ? count_bits(set->bits) : 1;
}

static inline size_t slot_set_get_word(const struct slot_set *set)
{
	return (size_t)(set->states - set->slab->states) / WORD_SLOTS;
}

static inline size_t slab_get_slot_class(const struct slab *slab, size_t slot)
{
	return slab->cls == CLASS_MIXED ? states_get_cells(slab->states)[slot].cls : slab->cls;
}

static inline char *slab_get_slot_address(const struct slab *slab, size_t slot)
{
	return slab->span.start + (slab->cls == CLASS_MIXED ?
					   cell_get_offset(states_get_cells(slab->states), slot) :
					   slot * classes[slab->cls].bytes);
}

/* The index of its lowest slot in its slab. */
static inline size_t slot_set_get_first(const struct slot_set *set)
{
	return set->states - set->slab->states + lowest_bit(set->bits);
}

/* All of its slots have one class. */
static inline size_t slot_set_get_class(const struct slot_set *set)
{
	return slab_get_slot_class(set->slab, slot_set_get_first(set));
}

/* Two threads that free one block at the same instant both get as far as its slab. */
static inline void slot_set_check_taken(const struct slot_set *set, u64 taken_bits)
{
	if (unlikely(set->bits & ~taken_bits))
		die("double free of %p",
		    slab_get_slot_address(set->slab, set->states - set->slab->states +
							     lowest_bit(set->bits & ~taken_bits)));
}

/* Limits a refill of @count slots from @first on, if it would reach far into fresh pages. */
static inline size_t slab_limit_fresh_slots(const struct slab *slab, const struct size_class *class,
					    const char *first, size_t count)
{
	if (count * class->bytes > REFILL_FRESH_BYTES &&
	    page_is_fresh(slab->arena, first + REFILL_FRESH_BYTES))
		return class_slot_at(class, REFILL_FRESH_BYTES - 1) + 1;
	return count;
}

static inline size_t slab_word_count(size_t slots)
{
	return (slots + WORD_SLOTS - 1) / WORD_SLOTS;
}

/* NULL unless this is the top one of several layers. */
static inline u64 *slab_get_blocked(const struct slab *slab)
{
	return slab->lower && !slab->is_lower ? slab->free + slab_word_count(slab->slots) : NULL;
}

/* The first taken slot from @slot on; at least @end if there is none before that. */
FAST_PATH size_t slab_find_taken_slot(const struct slab *slab, size_t slot, size_t end)
{
	const u64 *blocked = slab_get_blocked(slab);

	for (; slot < end; slot = align_down(slot, WORD_SLOTS) + WORD_SLOTS) {
		size_t word = slot / WORD_SLOTS;
		u64 bits = ~(slab->free[word] | (blocked ? blocked[word] : 0)) >> slot % WORD_SLOTS;

		if (bits)
			return slot + lowest_bit(bits);
	}
	return slot;
}

/* The metadata of a slab for @bytes, with no span and no free slot; or NULL. */
struct slab *slab_create_locked(struct shard *shard, size_t cls, size_t bytes, struct slab *lower);
/* Gives @slab a span, and fills the page map with @entry completed. On failure it frees @slab. */
bool slab_add_span_locked(struct slab *slab, struct pagemap_entry entry);
/* Frees a slab that is in no list, and its span. Its blocks were @slot_bytes apart, or more. */
void slab_free_with_span_locked(struct slab *slab, size_t slot_bytes);
/* A slab with a span of its own, whose slots are all free; or NULL. */
struct slab *slab_create_with_span_locked(struct shard *shard, size_t cls);
/* Frees a slab that has no lower layer and no taken slot, and its span. */
void slab_destroy_locked(struct slab *slab);

/* Moves a top layer to the lists that these two values call for. */
void slab_relink_locked(struct slab *slab, size_t free_slots, bool is_sparse);

/*
 * Fills @slots with the lowest free slots, up to @count, to be used from the last to the first.
 * Returns how many: 0 if the limit option forbids it.
 */
size_t slab_take_slots_locked(struct slab *slab, struct slot *slots, size_t count, bool is_zeroed);
/* Sets the free bits of taken slots, and marks pages idle. @top is the top layer of their span. */
void slab_put_slots_locked(const struct slot_set *set, struct slab *top);

#endif /* KARENA_CORE_SLAB_H */
