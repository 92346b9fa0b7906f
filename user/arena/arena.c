// SPDX-License-Identifier: MIT
/*
 * Mapping arenas and keeping their table. The table takes no lock, so a thread can map
 * a block while fork holds the heap: a nonzero @pages reserves an entry, and @start
 * publishes it.
 *
 * The device supplies an arena while start-up has it open. Later ones are plain
 * anonymous memory, which is what the device hands out too: the module knows an
 * arena by the table alone.
 */
#include "arena/arena.h"

#include <sys/mman.h>

#include "arena/device.h"

/* Mappings without states work unlisted, so they leave room for arenas, which do not. */
#define MAX_PLAIN_ENTRIES (KARENA_MAX_ARENAS / 2)
/* Two threads can choose the same address, and the second mmap() then fails. */
#define HOME_ATTEMPTS 4

#define HOME_WINDOW_BYTES (4 * GIB)
#define HOME_SPREAD_BYTES (512 * MIB)

char *arenas_home;
static SPARSE struct karena_arena table[KARENA_MAX_ARENAS];

/*
 * The kernel puts programs, libraries and stacks in the upper half of the address
 * space, whatever its size. Home is in the quarter below, as random as they are, and
 * near the start of a 4 GiB window.
 */
void arenas_init(void)
{
	uintptr_t stack = (uintptr_t)__builtin_frame_address(0);
	uintptr_t quarter = (uintptr_t)1 << (highest_bit(stack) - 1);
	u64 random = (stack ^ (uintptr_t)table << 16) * HASH_MULTIPLIER;

	arenas_home = (char *)(quarter + align_down((random >> 16) % quarter, HOME_WINDOW_BYTES) +
			       align_down((random >> 16) % HOME_SPREAD_BYTES, HUGE_PAGE_BYTES));
	control_block.arenas = (uintptr_t)table;
}

/* The states are padded to whole chunks, so that a scan needs no case for the last. */
static size_t get_chunks_offset(size_t pages)
{
	return align_up(chunk_count(pages) * (KARENA_CHUNK_PAGES + sizeof(u8)), CACHE_LINE_BYTES);
}

static size_t get_mapping_bytes(size_t bytes)
{
	size_t pages = bytes >> page_shift;

	return align_up(bytes + get_chunks_offset(pages) +
				chunk_count(pages) * sizeof(struct chunk) + sizeof(struct arena),
			page_bytes);
}

/* Copies @value into the first vacant entry below @limit. */
static struct karena_arena *add_entry(struct karena_arena value, u32 limit)
{
	for (u32 index = 0; index < limit; index++) {
		struct karena_arena *entry = &table[index];
		u32 count = load_relaxed(&control_block.arena_count);
		__u64 vacant = 0;

		if (load_relaxed(&entry->pages) ||
		    !try_cmpxchg(&entry->pages, &vacant, value.pages))
			continue;
		entry->states = value.states;
		entry->hints = value.hints;
		entry->flags = value.flags;
		store_release(&entry->start, value.start);
		while (count <= index &&
		       !try_cmpxchg(&control_block.arena_count, &count, index + 1))
			;
		return entry;
	}
	return NULL;
}

struct karena_arena *arena_list_plain(void *start, size_t bytes)
{
	return add_entry(
		(struct karena_arena){ .start = (uintptr_t)start, .pages = bytes >> page_shift },
		MAX_PLAIN_ENTRIES);
}

/* The module rereads an entry under the mmap read lock, which the munmap to come waits for. */
void arena_delist(struct karena_arena *entry)
{
	if (!entry)
		return;
	store_release(&entry->start, 0);
	store_release(&entry->pages, 0);
}

/* The first gap from @start on. The table is nearly in address order, so few passes find it. */
static uintptr_t find_gap(uintptr_t start, size_t bytes)
{
	const struct karena_arena *end = table + load_acquire(&control_block.arena_count);
	uintptr_t previous;

	do {
		previous = start;
		for (const struct karena_arena *entry = table; entry < end; entry++) {
			/* Pairs with arena_delist(), since a new arena reuses page map entries. */
			uintptr_t low = load_acquire(&entry->start);
			uintptr_t high =
				low + get_mapping_bytes(load_relaxed(&entry->pages) << page_shift);

			if (low && low < start + bytes && start < high)
				start = align_up(high, HUGE_PAGE_BYTES);
		}
	} while (start != previous);
	return start;
}

static char *map_arena(size_t bytes, size_t align, int flags)
{
	uintptr_t address = (uintptr_t)arenas_home;
	char *start = NULL;

	for (int attempt = 0; align == HUGE_PAGE_BYTES && !start && attempt < HOME_ATTEMPTS;
	     attempt++) {
		address = find_gap(address, bytes);
		start = os_map_at((char *)address, bytes, flags, device.fd);
		address += align_up(bytes, HUGE_PAGE_BYTES);
	}
	if (!start)
		start = os_map(bytes, align, flags, device.fd);
	if (start)
		thp_forbid(start, bytes);
	return start;
}

struct arena *arena_create(size_t bytes, size_t align, u32 flags, int mmap_flags)
{
	size_t pages = bytes >> page_shift, count = chunk_count(pages);
	char *start = map_arena(get_mapping_bytes(bytes), align, mmap_flags);
	struct chunk *chunks;
	struct arena *arena;

	if (!start)
		return NULL;
	chunks = (struct chunk *)(start + bytes + get_chunks_offset(pages));
	arena = (struct arena *)(chunks + count);
	arena->start = start;
	arena->bytes = bytes;
	arena->states = (u8 *)start + bytes;
	arena->hints = arena->states + count * KARENA_CHUNK_PAGES;
	arena->chunks = chunks;
	arena->entry = add_entry((struct karena_arena){ .start = (uintptr_t)start,
							.pages = pages,
							.states = (uintptr_t)arena->states,
							.hints = (uintptr_t)arena->hints,
							.flags = flags },
				 KARENA_MAX_ARENAS);
	if (arena->entry)
		return arena;
	os_unmap(start, get_mapping_bytes(bytes));
	return NULL;
}

void arena_destroy(struct arena *arena)
{
	arena_delist(arena->entry);
	os_unmap(arena->start, get_mapping_bytes(arena->bytes));
}
