/* SPDX-License-Identifier: MIT */
/*
 * A thread's free list for one kind and size class: a word of bits over a slab. Its slots are live
 * and zeroed already, so allocating clears a bit.
 *
 * A thread may be stopped at any instruction of that. So a collection never changes
 * @bits or @base: it keeps those slots, and only takes the slab away.
 */
#ifndef KARENA_GC_FREE_LIST_H
#define KARENA_GC_FREE_LIST_H

#include "base/util.h"

struct free_list {
	u64 bits;
	char *base; /* the slot of bit 0 */
	u32 slot_bytes;
	u32 refill_bytes; /* the most that the next refill takes, if that is over one slot */
	struct gc_slab *slab; /* that the thread has acquired, or NULL */
};

FAST_PATH void *free_list_pop(struct free_list *list)
{
	u64 bits = list->bits;
	char *block = list->base + (size_t)(lowest_bit(bits) * list->slot_bytes);

	/* The address must be in a register, and so a root, before the list lets go of it. */
	__asm__ volatile("" : "+r"(block) : : "memory");
	list->bits = bits & (bits - 1);
	return block;
}

#endif /* KARENA_GC_FREE_LIST_H */
