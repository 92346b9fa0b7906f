// SPDX-License-Identifier: MIT
/*
 * Arenas: address ranges whose pages each have a state, listed in the table that
 * the module reads. One mapping holds all of an arena:
 *
 *	| pages | states | hints | chunks | struct arena |
 *
 * Each arena belongs to a group, whose lock guards its states and counters. The module
 * takes no lock: it ages idle pages and makes them absent at any time, so on the device
 * backend every count of idle pages is an upper bound.
 */
#ifndef KARENA_ARENA_ARENA_H
#define KARENA_ARENA_ARENA_H

#include <linux/karena.h>

#include "arena/thp.h"
#include "base/list.h"
#include "base/lock.h"

/* Each costs 24 KiB of address space in every process, which mlockall() makes resident. */
#define MAX_ARENA_GROUPS 128
static_assert(MAX_ARENA_GROUPS <= KARENA_MAX_LEDGERS);

/* From the cheapest to release, and to fault in again. */
enum idle_kind {
	IDLE_WHOLE, /* in a chunk with no used page */
	IDLE_RUNS, /* in one that may have runs of RECLAIM_RUN_BYTES */
	IDLE_SCATTERED, /* in one that had none when it was last searched */
	IDLE_KINDS
};

/* Why pages were released. Faulting them in again soon raises the corresponding limit. */
enum release_cause {
	RELEASE_DIRTY_LIMIT,
	RELEASE_GROWTH,
	RELEASE_FINAL, /* by age, by request or by the limit option: no evidence */
	RELEASE_CAUSES
};

/* KARENA_CHUNK_PAGES pages of an arena: with 4 KiB pages, the range of one huge page. */
struct chunk {
	struct link link; /* in group->idle_chunks, while idle_pages > 0 */
	struct link dirty_link; /* in group->dirty_chunks, while dirty_pages > 0 */
	struct arena *arena; /* valid while it is linked */
	u32 visit_ms; /* when it was linked or last aged */
	u32 idle_ms; /* when a page last became idle */
	u32 release_ms;
	u16 used_pages, idle_pages;
	u16 dirty_pages; /* the idle ones that are not lazy */
	u16 unsearched_pages; /* those that have become idle since the last search for runs */
	u16 released_pages; /* at @release_ms for @release_cause, and absent since */
	u8 release_cause;
	bool may_be_thp;
	bool may_be_advised; /* a freed block may have left MADV_HUGEPAGE on it */
};

struct arena {
	char *start;
	size_t bytes;
	u8 *states; /* KARENA_PAGE_*, for each page */
	u8 *hints; /* for each chunk: it may have idle pages */
	struct chunk *chunks;
	size_t used_pages, idle_pages; /* the sums over @chunks */
	struct arena_group *group;
	struct link link; /* in group->arenas */
	struct karena_arena *entry;
	void *client; /* for the layer that lays the arena out */
};

struct page_counts {
	size_t used;
	size_t idle[IDLE_KINDS];
	size_t dirty;
	size_t refaulted[RELEASE_CAUSES]; /* since start-up */
};

/* Empty when zeroed. */
struct arena_group {
	struct lock lock;
	u32 now_ms; /* the time, if it has been read since @lock was taken; or 0 */
	struct page_counts counts; /* over @arenas; other threads read them with no lock */
	size_t charged_pages; /* counts.used while the limit option is set, and never more */
	size_t notified_idle, notified_resident; /* see notify_if_changed() */
	struct list idle_chunks[IDLE_KINDS]; /* least recently visited first */
	struct list dirty_chunks; /* oldest first */
	struct list arenas;
	/* Taken under @lock, and held after that for the system calls on @reclaim_range. */
	struct lock reclaim_lock;
	const struct chunk *reclaim_range;
	bool has_released; /* since the layer above last looked for empty arenas */
	bool has_unwritten_sample; /* nothing has been freed since the last thp_record() */
	struct arena *thp_arena; /* holds the range that has MADV_HUGEPAGE now, or NULL */
	size_t thp_first_chunk, thp_end_chunk;
	struct thp_policy thp;
};

/* Arenas aligned to a huge page are packed upwards from here, where nothing else goes. */
extern HIDDEN char *arenas_home;

void arenas_init(void);

/* An arena of absent pages in no group, with KARENA_ARENA_* @flags and extra @mmap_flags. */
struct arena *arena_create(size_t bytes, size_t align, u32 flags, int mmap_flags);
void arena_destroy(struct arena *arena);

/*
 * Lists a mapping that has no page states, so that the module's statistics count it.
 * Returns NULL when the table is too full to spare an entry; delisting NULL does nothing.
 */
struct karena_arena *arena_list_plain(void *start, size_t bytes);
void arena_delist(struct karena_arena *entry);

static inline size_t arena_page_count(const struct arena *arena)
{
	return arena->bytes >> page_shift;
}

static inline size_t chunk_count(size_t pages)
{
	return (pages + KARENA_CHUNK_PAGES - 1) / KARENA_CHUNK_PAGES;
}

static inline bool arena_contains(const struct arena *arena, const void *address)
{
	return (uintptr_t)address - (uintptr_t)arena->start < arena->bytes;
}

static inline size_t arena_page_index(const struct arena *arena, const void *address)
{
	return (size_t)((const char *)address - arena->start) >> page_shift;
}

static inline char *arena_page_address(const struct arena *arena, size_t page)
{
	return arena->start + (page << page_shift);
}

static inline char *arena_chunk_address(const struct arena *arena, size_t index)
{
	return arena_page_address(arena, index * KARENA_CHUNK_PAGES);
}

/* The last chunk of an arena may be short. */
static inline size_t arena_chunk_pages(const struct arena *arena, size_t index)
{
	return min_size(KARENA_CHUNK_PAGES, arena_page_count(arena) - index * KARENA_CHUNK_PAGES);
}

#endif /* KARENA_ARENA_ARENA_H */
