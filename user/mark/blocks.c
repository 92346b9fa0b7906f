// SPDX-License-Identifier: MIT
#include "mark/blocks.h"

#include "arena/os.h"
#include "core/lookup.h"

struct walk {
	enum space space;
	block_fn *visit;
	void *context;
};

u8 kind_layouts[COLLECTED_KINDS] = {
	[COLLECTED_SCANNED] = LAYOUT_PADDED,
	[COLLECTED_LEAF] = LAYOUT_NO_POINTERS,
	[COLLECTED_ROOT_LEAF] = LAYOUT_NO_POINTERS,
};

static struct {
	u8 *start;
	size_t bytes, used;
	u8 white;
} lent;

static bool is_in(enum space space, const struct pagemap_entry *entry)
{
	return (space == SPACE_COLLECTOR) == (entry_get_collected(entry) != COLLECTED_NO);
}

/* The top layer of a slab of malloc's, or NULL. */
static struct slab *get_slab(const struct pagemap_entry *entry)
{
	return entry->kind == ENTRY_SLAB ? entry_get_slab(entry) : NULL;
}

static bool is_span(const struct pagemap_entry *entry)
{
	return entry_is_block(entry) && entry->state != SLOT_FREE;
}

static bool describe_collected_slot(const struct pagemap_entry *entry, size_t slot,
				    struct block *block)
{
	if (slot >= classes[entry->cls].slots || entry->states[slot] == SLOT_FREE)
		return false;
	*block = entry_get_slot_block(entry, slot);
	return true;
}

static bool describe_slot(const struct slab *slab, size_t slot, struct block *block)
{
	*block = (struct block){ slab_get_slot_address(slab, slot),
				 classes[slab_get_slot_class(slab, slot)].bytes,
				 slab->client ? (u8 *)slab->client + slot : NULL, COLLECTED_NO };
	return slab->states[slot] != SLOT_FREE;
}

static struct block describe_span(struct pagemap_entry *entry)
{
	return (struct block){ entry->start, entry->bytes, &entry->client,
			       entry_get_collected(entry) };
}

bool block_find(enum space space, const void *address, struct block *block)
{
	struct pagemap_entry *entry = pagemap_find_interior(address);
	size_t offset;

	if (!entry || !is_in(space, entry))
		return false;
	offset = (const char *)address - entry->start;
	if (entry->kind == ENTRY_CLIENT_SLAB)
		return describe_collected_slot(entry, class_slot_at(&classes[entry->cls], offset),
					       block);
	if (entry->kind == ENTRY_SLAB) {
		struct block_ref ref = slot_find_interior(entry, address);

		return ref.state != SLOT_FREE &&
		       describe_slot(states_get_slab(ref.states), ref.slot, block);
	}
	*block = describe_span(entry);
	return is_span(entry) && offset < entry->bytes;
}

static void walk_entry(struct pagemap_entry *entry, void *context)
{
	const struct walk *walk = context;
	struct block block = describe_span(entry);

	if (!is_in(walk->space, entry))
		return;
	if (is_span(entry))
		walk->visit(&block, walk->context);
	for (size_t slot = 0; entry->kind == ENTRY_CLIENT_SLAB && slot < classes[entry->cls].slots;
	     slot++)
		if (describe_collected_slot(entry, slot, &block))
			walk->visit(&block, walk->context);
	for (const struct slab *slab = get_slab(entry); slab; slab = slab->lower)
		for (size_t slot = 0; slot < slab->slots; slot++)
			if (describe_slot(slab, slot, &block))
				walk->visit(&block, walk->context);
}

void blocks_walk(enum space space, block_fn *visit, void *context)
{
	pagemap_for_each(walk_entry, &(struct walk){ space, visit, context });
}

static void count_slots(struct pagemap_entry *entry, void *context)
{
	(void)context;
	for (const struct slab *slab = get_slab(entry); slab; slab = slab->lower)
		lent.bytes += slab->slots;
}

static void lend(struct pagemap_entry *entry, void *context)
{
	(void)context;
	if (!is_in(SPACE_MALLOC, entry))
		return;
	if (is_span(entry))
		entry->client = lent.white;
	for (struct slab *slab = get_slab(entry); slab; slab = slab->lower) {
		slab->client = lent.start + lent.used;
		for (size_t slot = 0; slot < slab->slots; slot++)
			lent.start[lent.used++] = slab->states[slot] ? lent.white : MARK_NONE;
	}
}

bool blocks_lend_marks(u8 white)
{
	lent.bytes = 1;
	lent.used = 0;
	lent.white = white;
	pagemap_for_each(count_slots, NULL);
	lent.bytes = align_up(lent.bytes, page_bytes);
	lent.start = os_map(lent.bytes, page_bytes, 0, -1);
	if (lent.start)
		pagemap_for_each(lend, NULL);
	return lent.start;
}

static void take_back(struct pagemap_entry *entry, void *context)
{
	(void)context;
	for (struct slab *slab = get_slab(entry); slab; slab = slab->lower)
		slab->client = NULL;
}

void blocks_drop_marks(void)
{
	pagemap_for_each(take_back, NULL);
	os_unmap(lent.start, lent.bytes);
	lent.start = NULL;
}
