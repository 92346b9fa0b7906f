// SPDX-License-Identifier: MIT
/* From an address to its block, in any layer or kind of slab. These calls take no lock. */
#ifndef KARENA_CORE_LOOKUP_H
#define KARENA_CORE_LOOKUP_H

#include "core/slab.h"

/* The slot that holds the byte at @address, in the slab of @entry. A free one may not be found. */
struct block_ref slot_find_interior(const struct pagemap_entry *entry, const void *address);

/* @ref is a slot in the slab of @entry. */
static inline char *slot_get_start(const struct pagemap_entry *entry, struct block_ref ref)
{
	return entry->start + (entry->cls == CLASS_MIXED ?
				       cell_get_offset(states_get_cells(ref.states), ref.slot) :
				       ref.slot * classes[ref.cls].bytes);
}

struct block_ref block_lookup_slow(struct pagemap_entry *entry, const void *address);

/* The slot, large block or mmap block that starts at @address, live or not. */
FAST_PATH struct block_ref block_lookup(const void *address)
{
	struct pagemap_entry *entry = pagemap_lookup(address);
	struct block_ref ref;

	if (likely(entry_read_slot(entry, address, &ref)) && likely(ref.state != SLOT_FREE))
		return ref;
	return block_lookup_slow(entry, address);
}

#endif /* KARENA_CORE_LOOKUP_H */
