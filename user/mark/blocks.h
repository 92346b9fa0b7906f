/* SPDX-License-Identifier: MIT */
/*
 * Blocks as the marker sees them: each has a byte of marks beside it, and none in it.
 *
 * The collector's marks are permanent. Those of malloc's blocks exist between
 * blocks_lend_marks() and blocks_drop_marks(), with the heap locked and the world
 * stopped. A block that a thread has cached is not live, and has no mark.
 */
#ifndef KARENA_MARK_BLOCKS_H
#define KARENA_MARK_BLOCKS_H

#include "core/pagemap.h"
#include "core/slab.h"

/* No block, or one made after the marks were lent. */
#define MARK_NONE 0

enum space {
	SPACE_MALLOC, /* not the blocks of a ENTRY_CLIENT_RANGE range */
	SPACE_COLLECTOR,
};

/* The kinds of collected block. The state byte of a page map entry holds one. */
enum collected {
	COLLECTED_NO,
	COLLECTED_SCANNED, /* it ends with COLLECTED_PAD_BYTES, so its last word is no pointer */
	COLLECTED_LEAF, /* it holds no pointers */
	COLLECTED_UNPADDED, /* scanned to its end */
	COLLECTED_ROOT, /* scanned to its end, and kept until it is freed */
	COLLECTED_ROOT_LEAF,
	COLLECTED_FIRST_CUSTOM,
	COLLECTED_KINDS = 32
};

/* With this padding, a pointer just past the end of a block is within it. */
#define COLLECTED_PAD_BYTES 1

/* Where the pointers of a block are. */
enum layout {
	LAYOUT_ALL_WORDS,
	LAYOUT_PADDED, /* in all but the last word */
	LAYOUT_NO_POINTERS,
	LAYOUT_CUSTOM,
};

struct worker;

/* Passes the pointers of @block to scan_pointer() or scan_range(). Workers call it concurrently. */
typedef void custom_scan_fn(struct worker *worker, void *block, size_t bytes, enum collected kind);

/* By kind. COLLECTED_NO stands for malloc's blocks. */
extern HIDDEN u8 kind_layouts[COLLECTED_KINDS];

/* The first state that the layers above this one may use. */
#define MARK_STATES_END (SLOT_FIRST_CLIENT_STATE + COLLECTED_KINDS)

struct block {
	char *start;
	size_t bytes; /* all that is usable */
	u8 *mark; /* NULL for a small block of malloc's unless it has been lent one */
	enum collected collected;
};

typedef void block_fn(const struct block *block, void *context);

/* The live block that holds the byte at @address. The collector's may be unswept garbage. */
bool block_find(enum space space, const void *address, struct block *block);

/* Visits every such block, with the world stopped. It reads the whole page map. */
void blocks_walk(enum space space, block_fn *visit, void *context);

/* Gives each live block of malloc's the mark @white. False when there is no memory. */
bool blocks_lend_marks(u8 white);
void blocks_drop_marks(void);

FAST_PATH u8 get_collected_state(enum collected kind)
{
	return SLOT_FIRST_CLIENT_STATE + kind;
}

FAST_PATH enum collected entry_get_collected(const struct pagemap_entry *entry)
{
	u8 kind = entry->state - SLOT_FIRST_CLIENT_STATE;

	return kind < COLLECTED_KINDS ? kind : COLLECTED_NO;
}

/* @entry is that of a collected block or slab. */
FAST_PATH enum layout entry_get_layout(const struct pagemap_entry *entry)
{
	return kind_layouts[(size_t)entry->state - SLOT_FIRST_CLIENT_STATE];
}

FAST_PATH struct block entry_get_slot_block(const struct pagemap_entry *entry, size_t slot)
{
	size_t bytes = classes[entry->cls].bytes;

	return (struct block){ entry->start + slot * bytes, bytes, entry->states + slot,
			       entry_get_collected(entry) };
}

FAST_PATH bool has_slot_at(const struct pagemap_entry *entry, const void *pointer)
{
	return entry->kind == ENTRY_CLIENT_SLAB &&
	       (uintptr_t)pointer - (uintptr_t)entry->start < entry->bytes;
}

/* The entry of the collector's slab that has a slot at @pointer; or NULL. */
FAST_PATH const struct pagemap_entry *collected_slab_at(const void *pointer)
{
	if (likely(has_slot_at(pagemap_lookup_fast(pointer), pointer)))
		return pagemap_lookup_fast(pointer);
	return has_slot_at(pagemap_lookup(pointer), pointer) ? pagemap_lookup(pointer) : NULL;
}

/* block_find() for SPACE_COLLECTOR, inline for a small block. It may return a free slot. */
FAST_PATH bool collected_block_find(const void *address, struct block *block)
{
	const struct pagemap_entry *entry = collected_slab_at(address);

	if (unlikely(!entry))
		return block_find(SPACE_COLLECTOR, address, block);
	*block = entry_get_slot_block(
		entry, class_slot_at(&classes[entry->cls], (const char *)address - entry->start));
	return true;
}

#endif /* KARENA_MARK_BLOCKS_H */
