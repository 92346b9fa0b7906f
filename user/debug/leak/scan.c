// SPDX-License-Identifier: MIT
/*
 * With the world stopped, the marker first marks all blocks that are reachable from the roots. Then
 * each remaining block marks the other blocks that it reaches: those are the indirect leaks. The
 * blocks that stay unmarked, which include one of each cycle, are the direct leaks.
 *
 * Besides the marker's roots, these are scanned for the program's pointers: its anonymous mappings,
 * explicit heaps, raw arenas, collected blocks, and the dynamic loader's blocks.
 */
#include "debug/leak/scan.h"

#include <sys/mman.h>

#include "arena/device.h"
#include "core/fork.h"
#include "debug/runtime/block_state.h"
#include "debug/runtime/internal_alloc.h"
#include "debug/runtime/loader.h"
#include "mark/guard_regions.h"
#include "mark/mark.h"
#include "mark/nofault.h"
#include "mark/proc.h"
#include "mark/roots.h"
#include "mark/world.h"

/* In a longer range it is faster to query which pages were touched, and scan only those. */
#define SPARSE_RANGE_BYTES (16 * MIB)

enum leak_mark {
	MARK_UNREACHED = MARK_NONE + 1,
	MARK_REACHED,
	MARK_SCAN_ORIGIN,
	MARK_INDIRECT
};

/* The start of the unscanned part of a mapping, and the first excluded range in that part. */
static struct {
	const char *start, *excluded_start, *excluded_end;
	const char *guard_end; /* of the last guard region, or the start of the mapping */
} cursor;

static struct leak_block_source block_source;

void leak_scan_init(const struct leak_block_source *source)
{
	block_source = *source;
}

static void walk_all_blocks(block_fn *visit, void *context)
{
	blocks_walk(SPACE_MALLOC, visit, context);
	block_source.walk_external(visit, context);
}

static void set_unreached(const struct block *block, void *context)
{
	(void)context;
	*block->mark = MARK_UNREACHED;
}

static void mark_contents(const struct block *block, void *context)
{
	(void)context;
	if (kind_layouts[block->collected] != LAYOUT_NO_POINTERS)
		mark_range(block->start, block->start + block->bytes);
}

static bool is_loader_block(backtrace_id allocated)
{
	const struct backtrace *backtrace = depot_get_backtrace(allocated);
	struct dl_find_object module;

	return backtrace && loader.r_debug &&
	       module_find(backtrace_get_pc(backtrace, 0), &module) &&
	       module.dlfo_link_map->l_addr == loader.r_debug->r_ldbase;
}

/* A quarantined block is not a leak, and keeps no other block reachable. */
static void mark_if_root(const struct block *block, void *context)
{
	struct leak_block_info info;
	bool has_record = block_source.get_info(block->start, &info);
	const struct map *root_backtraces = ((const struct leak_scan *)context)->root_backtraces;

	if (has_record && info.is_freed)
		*block->mark = MARK_REACHED;
	else if (!has_record || is_loader_block(info.allocated) ||
		 (root_backtraces && map_get(root_backtraces, info.allocated)))
		mark_pointer(block->start);
}

static void mark_explicit_heap(struct pagemap_entry *entry, void *context)
{
	(void)context;
	if (entry->kind == ENTRY_CLIENT_RANGE)
		mark_range(entry->start, entry->start + entry->bytes);
}

/* Only a raw arena has no client. */
static void mark_raw_arena(const struct arena *arena)
{
	for (size_t page = 0; !arena->client && page < arena_page_count(arena); page++)
		if (arena->states[page] == KARENA_PAGE_USED)
			mark_range(arena_page_address(arena, page),
				   arena_page_address(arena, page + 1));
}

static void exclude_range(const void *start, const void *end)
{
	if ((const char *)end > cursor.start && (const char *)start < cursor.excluded_start) {
		cursor.excluded_start = start;
		cursor.excluded_end = end;
	}
}

/* A stack that glibc caches has a guard below it, and so starts at cursor.guard_end. */
static void exclude_cached_stack(const void *top, const void *end)
{
	(void)end;
	if ((const char *)top <= cursor.excluded_start)
		exclude_range(cursor.start, top);
}

/* Searches only below cursor.excluded_start, and so never in an arena. */
static void exclude_guard_region(void)
{
	const char *guard = guard_regions_find_first(cursor.start, cursor.excluded_start);

	if (guard < cursor.excluded_start) {
		cursor.guard_end = ptr_align_up(guard + 1, page_bytes);
		exclude_range(guard, cursor.guard_end);
	}
}

/* The kernel merges adjacent mappings, so the allocator's memory is excluded by address. */
static void find_first_exclusion(const struct mapping *mapping)
{
	const struct karena_arena *arenas =
		(const struct karena_arena *)(uintptr_t)control_block.arenas;
	bool is_above_guard = cursor.start == cursor.guard_end;
	const void *start, *end;

	cursor.excluded_start = cursor.excluded_end = mapping->end;
	for (const struct stopped *thread = NULL; (thread = world_next(thread));)
		if (thread->sp > thread->home->low && thread->sp < thread->home->high)
			exclude_range(thread->home->low, thread->sp);
	for (u32 i = 0; i < control_block.arena_count; i++) {
		const char *arena = (const char *)(uintptr_t)arenas[i].start;

		if (arena)
			exclude_range(arena, arena + (arenas[i].pages << page_shift));
	}
	internal_heap_for_each_chunk(exclude_range);
	exclude_range(block_source.external_start,
		      block_source.external_start + block_source.external_bytes);
	mark_own_memory(&start, &end);
	exclude_range(start, end);
	exclude_guard_region();
	if (is_above_guard)
		nptl_visit_cached(exclude_cached_stack);
}

/* Skips pointers to records: only the allocator's tables contain those, never the program. */
static void mark_untracked_words(const char *start, const char *end)
{
	for (const char *at = ptr_align_up(start, sizeof(word)); at + sizeof(word) <= end;) {
		const char *next = at + sizeof(word);
		word value;

		/* A protection key can deny access to a mapping that is listed as readable. */
		if (!load_nofault(at, &value)) {
			next = ptr_align_up(next, page_bytes);
			mark_range(at, next < end ? next : end);
		} else if (value && block_get_debug_state(value) != DEBUG_STATE_TRACKED) {
			mark_pointer(value);
		}
		at = next;
	}
}

static void mark_mapping(const struct mapping *mapping, void *context)
{
	(void)context;
	if (!mapping->readable || !mapping->writable || !mapping->anonymous)
		return;
	cursor.guard_end = mapping->start;
	for (cursor.start = mapping->start; cursor.start < mapping->end;
	     cursor.start = cursor.excluded_end) {
		find_first_exclusion(mapping);
		if (cursor.excluded_start > cursor.start + SPARSE_RANGE_BYTES)
			proc_for_each_touched(cursor.start, cursor.excluded_start,
					      mark_untracked_words);
		else
			mark_untracked_words(cursor.start, cursor.excluded_start);
	}
	cursor.start = cursor.excluded_start = cursor.excluded_end = cursor.guard_end = NULL;
}

static void begin_marking(enum leak_mark black)
{
	mark_begin(&(struct marking){ .space = SPACE_MALLOC,
				      .white = MARK_UNREACHED,
				      .black = black,
				      .find_other = block_source.find_external,
				      .walk_others = block_source.walk_external });
}

static bool mark_reachable(struct leak_scan *scan)
{
	bool is_complete;

	block_source.walk_external(set_unreached, NULL);
	begin_marking(MARK_REACHED);
	walk_all_blocks(mark_if_root, scan);
	is_complete = roots_visit(mark_range) && proc_for_each_mapping(mark_mapping, NULL);
	pagemap_for_each(mark_explicit_heap, NULL);
	for (u32 i = 0; i < get_shard_count(); i++)
		list_for_each_entry(arena, &shards[i].pages.arenas, struct arena, link)
			mark_raw_arena(arena);
	blocks_walk(SPACE_COLLECTOR, mark_contents, NULL);
	mark_drain();
	return is_complete;
}

/* @block stays unreached, because a later block may still reach it. */
static void mark_indirect_leaks(const struct block *block, void *context)
{
	if (*block->mark != MARK_UNREACHED)
		return;
	*block->mark = MARK_SCAN_ORIGIN;
	mark_contents(block, context);
	mark_drain();
	*block->mark = MARK_UNREACHED;
}

static void count_leak(const struct block *block, void *context)
{
	const struct leak_scan *scan = context;
	bool is_indirect = *block->mark == MARK_INDIRECT;
	struct leak_block_info info;
	struct leak_site *site;

	if (*block->mark == MARK_REACHED || !block_source.get_info(block->start, &info))
		return;
	site = &scan->sites[2 * info.allocated + is_indirect];
	*site = (struct leak_site){ site->bytes + info.bytes, site->blocks + 1, info.allocated,
				    is_indirect };
}

static size_t get_sites_bytes(const struct leak_scan *scan)
{
	return align_up(scan->site_count * sizeof(struct leak_site), page_bytes);
}

/* A stopped thread may hold internal_heap_lock, so @scan->sites is a separate mapping. */
static const char *scan_stopped_world(struct leak_scan *scan)
{
	const char *error = NULL;

	scan->site_count = 2 * depot_get_id_limit();
	scan->sites = os_map(get_sites_bytes(scan), page_bytes, 0, -1);
	if (!scan->sites || !blocks_lend_marks(MARK_UNREACHED))
		return "out of memory";
	if (mark_reachable(scan)) {
		begin_marking(MARK_INDIRECT);
		walk_all_blocks(mark_indirect_leaks, NULL);
		walk_all_blocks(count_leak, scan);
	} else {
		error = "cannot read /proc";
	}
	mark_end();
	blocks_drop_marks();
	return error;
}

static void run_scan(void *context)
{
	struct leak_scan *scan = context;

	lock_acquire(&roots_lock);
	heap_lock_all();
	scan->error = world_stop();
	if (!scan->error) {
		scan->error = scan_stopped_world(scan);
		world_resume();
	}
	heap_unlock_all();
	lock_release(&roots_lock);
}

bool leak_try_scan(struct leak_scan *scan)
{
	return world_try_enter(run_scan, scan);
}

void leak_scan_release(struct leak_scan *scan)
{
	if (scan->sites)
		os_unmap(scan->sites, get_sites_bytes(scan));
}
