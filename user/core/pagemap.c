// SPDX-License-Identifier: MIT
/*
 * A block repeats its entry in units that it covers wholly: at each near stride up
 * to the first far stride, and then at each far one. So recording a gigabyte takes
 * about 50 entries, and a search looks at no more than 18.
 */
#include "core/pagemap.h"

#define NEAR_STRIDE (16 * PAGEMAP_UNIT_BYTES)
#define FAR_STRIDE (512 * PAGEMAP_UNIT_BYTES)
#define LEAF_BYTES sizeof(pagemap.first_leaf)

static_assert(sizeof(struct pagemap_entry) == 32, "two entries to a cache line");

SPARSE struct pagemap pagemap CACHE_ALIGNED;

void pagemap_init(void)
{
	thp_forbid_table(&pagemap, sizeof(pagemap));
}

static size_t get_leaf_index(const void *address)
{
	return ((uintptr_t)address >> LEAF_SHIFT) % LEAF_COUNT;
}

static bool has_leaf(size_t index)
{
	return index == get_leaf_index(arenas_home) || load_acquire(&pagemap.leaf_offsets[index]);
}

static bool map_leaves(struct spare_leaves *spare, size_t count)
{
	*spare =
		(struct spare_leaves){ count ? os_map(count * LEAF_BYTES, page_bytes, 0, -1) : NULL,
				       count };
	if (spare->start)
		thp_forbid(spare->start, count * LEAF_BYTES);
	return spare->start || !count;
}

bool pagemap_reserve_leaves(struct spare_leaves *spare, size_t bytes)
{
	return map_leaves(spare, (bytes >> LEAF_SHIFT) + 2);
}

void pagemap_install_leaves(struct spare_leaves *spare, const void *start, size_t bytes)
{
	for (size_t index = get_leaf_index(start);
	     bytes && index <= get_leaf_index((const char *)start + bytes - 1); index++) {
		ptrdiff_t none = 0;

		if (has_leaf(index) || !try_cmpxchg(&pagemap.leaf_offsets[index], &none,
						    (ptrdiff_t)((uintptr_t)spare->start -
								(uintptr_t)pagemap.first_leaf)))
			continue;
		spare->start += LEAF_BYTES;
		spare->count--;
	}
	if (spare->count)
		os_unmap(spare->start, spare->count * LEAF_BYTES);
}

bool pagemap_ensure_leaves(const void *start, size_t bytes)
{
	struct spare_leaves spare;
	size_t count = 0;

	for (size_t index = get_leaf_index(start);
	     index <= get_leaf_index((const char *)start + bytes - 1); index++)
		count += !has_leaf(index);
	if (!map_leaves(&spare, count))
		return false;
	pagemap_install_leaves(&spare, start, bytes);
	return true;
}

FAST_PATH void repeat_entry(const struct pagemap_entry *block, const struct pagemap_entry *value)
{
	const char *address = ptr_align_down(block->start, NEAR_STRIDE) + NEAR_STRIDE;

	for (; address + PAGEMAP_UNIT_BYTES <= block->start + block->bytes;
	     address += (uintptr_t)address % FAR_STRIDE ? NEAR_STRIDE : FAR_STRIDE)
		*pagemap_lookup(address) = *value;
}

void pagemap_set_block(const struct pagemap_entry *block)
{
	*pagemap_lookup(block->start) = *block;
	repeat_entry(block, block);
}

void pagemap_clear_block(struct pagemap_entry *block)
{
	repeat_entry(block, &(struct pagemap_entry){ .kind = ENTRY_NONE });
	block->kind = ENTRY_FREED;
}

void pagemap_fill(const char *start, size_t bytes, const struct pagemap_entry *value)
{
	struct pagemap_entry incomplete = *value;

	/* A marker may stop the thread at any point, and trusts an entry that has a kind. */
	incomplete.kind = ENTRY_NONE;
	for (size_t offset = 0; offset < bytes; offset += PAGEMAP_UNIT_BYTES) {
		struct pagemap_entry *entry = pagemap_lookup(start + offset);

		entry->kind = ENTRY_NONE;
		compiler_barrier();
		*entry = incomplete;
		compiler_barrier();
		entry->kind = value->kind;
	}
}

static bool block_contains(const struct pagemap_entry *entry, const void *address)
{
	return entry_is_block(entry) && (uintptr_t)address - (uintptr_t)entry->start < entry->bytes;
}

struct pagemap_entry *pagemap_find_interior(const void *address)
{
	struct pagemap_entry *entry = pagemap_lookup(address);
	const char *unit = ptr_align_down(address, PAGEMAP_UNIT_BYTES);

	if ((uintptr_t)address >> ADDRESS_BITS || !unit || !has_leaf(get_leaf_index(address)))
		return NULL;
	if (entry->kind == ENTRY_SLAB || entry->kind == ENTRY_CLIENT_SLAB)
		return entry;
	if (block_contains(entry, address))
		return pagemap_lookup(entry->start);
	do {
		unit -= PAGEMAP_UNIT_BYTES;
		entry = pagemap_lookup(unit);
	} while (!block_contains(entry, address) && (uintptr_t)unit % NEAR_STRIDE);
	if (!block_contains(entry, address))
		entry = pagemap_lookup(ptr_align_down(unit, FAR_STRIDE));
	return block_contains(entry, address) ? pagemap_lookup(entry->start) : NULL;
}

void pagemap_for_each(void (*visit)(struct pagemap_entry *entry, void *context), void *context)
{
	for (size_t index = 0; index < LEAF_COUNT; index++) {
		struct pagemap_entry *leaf = pagemap_lookup((void *)(index << LEAF_SHIFT));

		if (!has_leaf(index))
			continue;
		for (struct pagemap_entry *entry = leaf; entry < leaf + LEAF_ENTRIES; entry++)
			if (entry->kind != ENTRY_NONE && pagemap_lookup(entry->start) == entry)
				visit(entry, context);
	}
}
