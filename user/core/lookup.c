// SPDX-License-Identifier: MIT
#include "core/lookup.h"

#include "core/medium.h"
#include "core/overlay.h"

struct block_ref slot_find_interior(const struct pagemap_entry *entry, const void *address)
{
	if (load_relaxed(&entry->cls) == CLASS_MIXED)
		return medium_find_slot(entry->states, (const char *)address - entry->start);
	return overlay_find_slot(entry, address);
}

struct block_ref block_lookup_slow(struct pagemap_entry *entry, const void *address)
{
	size_t offset = (uintptr_t)address - (uintptr_t)entry->start;
	struct block_ref ref = { 0 };

	if (!offset && entry_is_block(entry))
		return (struct block_ref){ &entry->state, 0, CLASS_LARGE, entry->state };
	if (entry->kind != ENTRY_SLAB || offset >= LARGE_MAX_BYTES)
		return ref;
	/* A cell keeps the class of its last block, and has class 0 before its first. */
	if (load_relaxed(&entry->cls) == CLASS_MIXED)
		return entry_read_slot(entry, address, &ref) && ref.cls ? ref :
									  (struct block_ref){ 0 };
	ref = overlay_find_slot(entry, address);
	return ref.slot * classes[ref.cls].bytes == offset ? ref : (struct block_ref){ 0 };
}
