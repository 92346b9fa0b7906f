// SPDX-License-Identifier: MIT
/*
 * A page of a slab stays resident while any live slot overlaps it. Its free bytes are divided among
 * its live blocks in proportion to the bytes that each has in the page, so the shares of all blocks
 * add up to the free bytes of all such pages. Only a block's first and last page can have any.
 */
#include "debug/profile/occupancy.h"

#include <unistd.h>

struct page_usage {
	u64 start, end; /* offsets in the span */
	u64 live_bytes;
};

static u64 get_overlap_bytes(const struct page_usage *page, u64 start, u64 bytes)
{
	return sub_sat(min_size(start + bytes, page->end), max_size(start, page->start));
}

static bool add_live_slots(const struct memory_reader *memory, u64 states_address,
			   size_t slot_count, size_t slot_bytes, struct page_usage *page)
{
	size_t first = page->start / slot_bytes;
	size_t count = sub_sat(min_size((page->end - 1) / slot_bytes + 1, slot_count), first);
	u8 states[MAX_SLAB_SLOTS];

	if (count > sizeof(states) ||
	    (count && !memory->read(memory->context, states_address + first, states, count)))
		return false;
	for (size_t i = 0; i < count; i++)
		if (states[i] != SLOT_FREE)
			page->live_bytes +=
				get_overlap_bytes(page, (first + i) * slot_bytes, slot_bytes);
	return true;
}

/* As add_live_slots(), for a mixed slab. A block can start up to SMALL_MAX_BYTES before @page. */
static bool add_live_cells(const struct memory_reader *memory,
			   const struct size_class *size_classes, u64 states_address,
			   struct page_usage *page)
{
	size_t first = sub_sat(page->start, SMALL_MAX_BYTES) / CELL_BYTES;
	size_t end = page->end / CELL_BYTES;
	struct cell cells[CELL_COUNT];
	u8 states[CELL_COUNT];

	if (end > CELL_COUNT ||
	    !memory->read(memory->context, states_address + first, states + first, end - first) ||
	    !memory->read(memory->context, states_address + CELL_COUNT + first * sizeof(*cells),
			  cells + first, (end - first) * sizeof(*cells)))
		return false;
	for (size_t cell = first; cell < end; cell++)
		if (states[cell] != SLOT_FREE && cells[cell].cls < SMALL_CLASSES)
			page->live_bytes += get_overlap_bytes(page, cell_get_offset(cells, cell),
							      size_classes[cells[cell].cls].bytes);
	return true;
}

/* Adds the live slots of the layer at @address, and of all lower ones, to each of @pages. */
static bool add_layers(const struct memory_reader *memory, const struct size_class *size_classes,
		       u64 address, struct page_usage *pages, size_t page_count)
{
	struct slab layer;

	for (size_t depth = 0; address; address = (uintptr_t)layer.lower, depth++) {
		if (depth == OVERLAY_MAX_LAYERS ||
		    !memory->read(memory->context, address, &layer, offsetof(struct slab, link)) ||
		    layer.cls >= SMALL_CLASSES || !size_classes[layer.cls].bytes)
			return false;
		for (size_t i = 0; i < page_count; i++)
			if (!add_live_slots(memory, address + offsetof(struct slab, states),
					    layer.slots, size_classes[layer.cls].bytes, &pages[i]))
				return false;
	}
	return true;
}

u64 occupancy_get_pinned_bytes(const struct memory_reader *memory,
			       const struct size_class size_classes[SMALL_CLASSES],
			       const struct store_sample *sample)
{
	size_t page_size = getpagesize(), page_count;
	struct pagemap_entry entry;
	struct page_usage pages[2] = {};
	u64 offset, pinned_bytes = 0;

	if (!sample->slot_bytes ||
	    !memory->read(memory->context, sample->pagemap_entry, &entry, sizeof(entry)) ||
	    entry.kind != ENTRY_SLAB)
		return 0;
	offset = sample->block - (uintptr_t)entry.start;
	if (offset >= LARGE_MAX_BYTES)
		return 0;
	pages[0].start = align_down(offset, page_size);
	pages[1].start = align_down(offset + sample->slot_bytes - 1, page_size);
	page_count = pages[0].start == pages[1].start ? 1 : 2;
	for (size_t i = 0; i < page_count; i++)
		pages[i].end = pages[i].start + page_size;
	for (size_t i = 0; entry.cls == CLASS_MIXED && i < page_count; i++)
		if (!add_live_cells(memory, size_classes, (uintptr_t)entry.states, &pages[i]))
			return 0;
	if (entry.cls != CLASS_MIXED &&
	    !add_layers(memory, size_classes,
			(uintptr_t)entry.states - offsetof(struct slab, states), pages, page_count))
		return 0;
	for (const struct page_usage *page = pages; page < pages + page_count; page++) {
		u64 own_bytes = get_overlap_bytes(page, offset, sample->slot_bytes);

		if (page->live_bytes && page->live_bytes >= own_bytes)
			pinned_bytes +=
				sub_sat(page_size, page->live_bytes) * own_bytes / page->live_bytes;
	}
	return pinned_bytes;
}
