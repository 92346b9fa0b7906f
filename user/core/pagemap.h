// SPDX-License-Identifier: MIT
/*
 * From any address to its block, in bounded time and without reading through it.
 *
 * The address space is cut into units of 64 KiB, each with an entry in a two-level table. A
 * slab is whole units, and fills the entry of each. A larger block is at least a unit long, so
 * no two start in one: it fills the entry where it starts, and enough later ones for
 * pagemap_find_interior().
 *
 * Addresses with no leaf of their own map to the first leaf, which serves the 4 GiB where
 * arenas go first; and free() looks there before it reads the upper level at all. Both are safe
 * because every use of an entry compares the whole address with @start.
 */
#ifndef KARENA_CORE_PAGEMAP_H
#define KARENA_CORE_PAGEMAP_H

#include "arena/arena.h"
#include "core/tuning.h"

#define PAGEMAP_UNIT_SHIFT 16
#define PAGEMAP_UNIT_BYTES ((size_t)1 << PAGEMAP_UNIT_SHIFT)
#define LEAF_SHIFT 32
#define LEAF_ENTRIES ((size_t)1 << (LEAF_SHIFT - PAGEMAP_UNIT_SHIFT))
/* Linux maps nothing higher unless it is asked to. */
#define ADDRESS_BITS 48
#define LEAF_COUNT ((size_t)1 << (ADDRESS_BITS - LEAF_SHIFT))

/*
 * The state byte of a slot, a large block or an mmap block. While the program holds the block it
 * is an owner id: 1 + the index of the shard whose thread allocated it. A higher layer may put a
 * value of its own there, which makes free() miss; it restores an owner id before it frees.
 */
enum {
	SLOT_FREE,
	SLOT_FIRST_CLIENT_STATE = MAX_ARENA_GROUPS + 1,
	NO_OWNER_ID = UINT8_MAX, /* matches no state */
};

/* The class of a mixed slab, whose slots are its cells: see core/medium.h. */
#define CLASS_MIXED UINT8_MAX
#define CELL_COUNT (MIXED_SLAB_BYTES / CELL_BYTES)
#define CELL_LINES (CELL_BYTES / CACHE_LINE_BYTES)

/* The block that starts in a cell, or the last that did. */
struct cell {
	u8 cls;
	u8 line; /* its offset in the slab, in cache lines and modulo 256 */
};

enum entry_kind {
	ENTRY_NONE,
	ENTRY_SLAB,
	ENTRY_LARGE,
	ENTRY_MMAP,
	ENTRY_CLIENT_RANGE, /* part of @bytes at @start, whose blocks @ops manages */
	ENTRY_CLIENT_SLAB, /* a higher layer's: it has no @slots, so free() refuses its blocks */
	ENTRY_FREED, /* @start and @bytes say what was here, to name a double free */
};

/*
 * How the malloc family reaches the blocks of a client range, which starts at
 * @range. @block is any address in it: naming misuse is the client's job.
 */
struct block_ops {
	size_t (*usable_bytes)(void *range, const void *block); /* 0 unless it is live */
	void (*free)(void *range, void *block);
	void *(*realloc)(void *range, void *block, size_t bytes);
};

/* Written by whoever owns the slab or block. */
struct pagemap_entry {
	char *start;
	union {
		u64 inverse; /* slab: of the odd part of the slot size, modulo 2^64 */
		size_t bytes;
	};
	union {
		u8 *states; /* slab */
		struct tlsf_pool *pool; /* large */
		struct karena_arena *listing; /* mmap */
		const struct block_ops *ops; /* client range */
	};
	u16 slots; /* 0 unless this is a slab of one class */
	u8 shift; /* slab: the trailing zeros of the slot size */
	u8 cls; /* slab */
	u8 kind;
	u8 state; /* large or mmap */
	bool was_fresh; /* large: some of its pages were absent when it got them */
	u8 client; /* opaque */
};

struct pagemap {
	struct pagemap_entry first_leaf[LEAF_ENTRIES];
	ptrdiff_t leaf_offsets[LEAF_COUNT]; /* in bytes from @first_leaf */
};

extern HIDDEN struct pagemap pagemap;

/* Where the state of a block is: at states[slot]. */
struct block_ref {
	u8 *states; /* NULL if there is no block */
	size_t slot;
	size_t cls; /* CLASS_LARGE for any block that is not a slot */
	u8 state;
};

/* Leaves that are mapped ahead of need. */
struct spare_leaves {
	char *start;
	size_t count;
};

/* The entry of @address if the first leaf serves it, and otherwise one that does not match. */
FAST_PATH struct pagemap_entry *pagemap_lookup_fast(const void *address)
{
	return &pagemap.first_leaf[(u32)(uintptr_t)address >> PAGEMAP_UNIT_SHIFT];
}

FAST_PATH struct pagemap_entry *pagemap_lookup(const void *address)
{
	uintptr_t leaf = (uintptr_t)address >> LEAF_SHIFT;

	if (likely(leaf == (uintptr_t)arenas_home >> LEAF_SHIFT))
		return pagemap_lookup_fast(address);
	return (struct pagemap_entry *)((uintptr_t)pagemap_lookup_fast(address) +
					load_relaxed(&pagemap.leaf_offsets[leaf % LEAF_COUNT]));
}

/* They follow the states of a mixed slab. */
FAST_PATH struct cell *states_get_cells(const u8 *states)
{
	return (struct cell *)(states + CELL_COUNT);
}

FAST_PATH size_t cell_get_offset(const struct cell *cells, size_t index)
{
	return index * CELL_BYTES + cells[index].line % CELL_LINES * CACHE_LINE_BYTES;
}

/* Whether the last block of a cell started at @line of a mixed slab. */
FAST_PATH bool cell_read_slot(u8 *states, size_t line, struct block_ref *ref)
{
	const struct cell *cell;

	if (unlikely(line >= CELL_COUNT * CELL_LINES))
		return false;
	cell = &states_get_cells(states)[line / CELL_LINES];
	*ref = (struct block_ref){ states, line / CELL_LINES, cell->cls,
				   states[line / CELL_LINES] };
	return cell->line == (u8)line;
}

/*
 * Whether a slot of the entry's top layer starts at @address. Multiplying by the inverse divides
 * exactly; it sends any other offset far out of range. In a mixed slab it divides by a cache line.
 *
 * An overlay can replace the top layer meanwhile. It clears @slots, and then changes @states before
 * the other fields, so the second load of @states shows whether they belong together. A later layer
 * can reuse the address of @states, so @cls is loaded twice too.
 */
FAST_PATH bool entry_read_slot(const struct pagemap_entry *entry, const void *address,
			       struct block_ref *ref)
{
	size_t cls = load_acquire(&entry->cls);
	u8 *states = load_acquire(&entry->states);
	size_t slots = load_acquire(&entry->slots), shift = read_once(&entry->shift);
	u64 product = ((uintptr_t)address - (uintptr_t)entry->start) * read_once(&entry->inverse);
	size_t slot = product >> shift | product << (-shift & 63);

	if (unlikely(slot >= slots))
		return cls == CLASS_MIXED && cell_read_slot(states, slot, ref);
	*ref = (struct block_ref){ states, slot, cls, states[slot] };
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return likely(read_once(&entry->states) == states) && likely(read_once(&entry->cls) == cls);
}

FAST_PATH bool is_owner_id(u8 state)
{
	return state != SLOT_FREE && state < SLOT_FIRST_CLIENT_STATE;
}

FAST_PATH bool entry_is_block(const struct pagemap_entry *entry)
{
	return entry->kind == ENTRY_LARGE || entry->kind == ENTRY_MMAP;
}

static inline bool entry_is_client_range(const struct pagemap_entry *entry, const void *address)
{
	return entry->kind == ENTRY_CLIENT_RANGE &&
	       (uintptr_t)address - (uintptr_t)entry->start < entry->bytes;
}

void pagemap_init(void);

/* Gives a range leaves of its own, as it must have before its entries are written. No lock. */
bool pagemap_ensure_leaves(const void *start, size_t bytes);

/* For @bytes whose address is not known yet: after the first, the second cannot fail. */
bool pagemap_reserve_leaves(struct spare_leaves *spare, size_t bytes);
/* Unmaps the leaves that are left over. @bytes may be 0. */
void pagemap_install_leaves(struct spare_leaves *spare, const void *start, size_t bytes);

/* Records the large or mmap block that @block describes. */
void pagemap_set_block(const struct pagemap_entry *block);
/* Erases that, and leaves ENTRY_FREED in the first entry. */
void pagemap_clear_block(struct pagemap_entry *block);

/* Copies @value to the entry of each unit in the range. */
void pagemap_fill(const char *start, size_t bytes, const struct pagemap_entry *value);

/* Hands whole units to a higher layer, and takes them back. */
static inline void pagemap_set_client_range(char *start, size_t bytes, const struct block_ops *ops)
{
	pagemap_fill(
		start, bytes,
		&(struct pagemap_entry){
			.start = start, .bytes = bytes, .ops = ops, .kind = ENTRY_CLIENT_RANGE });
}

static inline void pagemap_clear_client_range(const char *start, size_t bytes)
{
	pagemap_fill(start, bytes, &(struct pagemap_entry){ .kind = ENTRY_NONE });
}

/* An entry of the slab, or the first of the block, that @address lies in; or NULL. */
struct pagemap_entry *pagemap_find_interior(const void *address);

/* Visits the first entry of each slab, block or client range, and of some that are freed. */
void pagemap_for_each(void (*visit)(struct pagemap_entry *entry, void *context), void *context);

#endif /* KARENA_CORE_PAGEMAP_H */
