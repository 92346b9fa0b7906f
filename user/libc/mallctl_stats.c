// SPDX-License-Identifier: MIT
/*
 * The snapshot that "epoch" refreshes. Taking one makes no system call, as Redis does so ten times
 * a second. Each value is stored atomically, with no lock, so while two threads refresh at once a
 * reader can see values of both.
 */
#include "libc/mallctl_stats.h"

#include "core/stats.h"
#include "core/thread.h"

static SPARSE struct {
	u64 epoch; /* 0 until the first snapshot */
	size_t statistics[STAT_COUNT];
	struct bin_stats bins[SMALL_CLASSES];
} snapshot;

static size_t divide_round_up(size_t dividend, size_t divisor)
{
	return (dividend + divisor - 1) / divisor;
}

/* The pages that hold a part of a live or cached block. */
static size_t count_active_bytes(void)
{
	size_t page_count = 0;

	for (struct shard *shard = shards; shard < shards + get_shard_count(); shard++) {
		if (!shard_lock_unless_forking(shard))
			continue;
		list_for_each_entry(arena, &shard->pages.arenas, struct arena, link)
			if (!(arena->entry->flags & KARENA_ARENA_METADATA))
				page_count += arena->used_pages;
		shard_unlock(shard);
	}
	return (page_count << page_shift) + stats_of_class(CLASS_MMAP).live_bytes;
}

/* The counters are read at different moments, so each bound in enum statistic is enforced. */
static void collect_statistics(size_t values[STAT_COUNT])
{
	struct page_counts pages = pages_get_totals();
	struct karena_stats stats;
	size_t data_bytes, active_bytes, idle_pages, large_bytes;

	stats_from_library(&stats);
	data_bytes = stats.live_bytes + stats.free_bytes;
	active_bytes = align_up(max_size(count_active_bytes(), stats.live_bytes), page_bytes);
	idle_pages = sub_sat(data_bytes, active_bytes) >> page_shift;
	large_bytes =
		stats_of_class(CLASS_LARGE).live_bytes + stats_of_class(CLASS_MMAP).live_bytes;

	values[STAT_ALLOCATED_BYTES] = stats.live_bytes;
	values[STAT_LARGE_BYTES] = min_size(large_bytes, stats.live_bytes);
	values[STAT_SMALL_BYTES] = stats.live_bytes - values[STAT_LARGE_BYTES];
	values[STAT_ACTIVE_BYTES] = active_bytes;
	values[STAT_ACTIVE_PAGES] = active_bytes >> page_shift;
	values[STAT_MUZZY_PAGES] =
		min_size(sub_sat(page_counts_get_idle(&pages), pages.dirty), idle_pages);
	values[STAT_DIRTY_PAGES] = idle_pages - values[STAT_MUZZY_PAGES];
	values[STAT_METADATA_BYTES] = sub_sat(stats.resident_bytes, data_bytes);
	values[STAT_RESIDENT_BYTES] =
		active_bytes + (idle_pages << page_shift) + values[STAT_METADATA_BYTES];
	values[STAT_RETAINED_BYTES] = sub_sat(stats.mapped_bytes, values[STAT_RESIDENT_BYTES]);
}

/*
 * Programs take nregs * curslabs - curregs for fragmentation, since jemalloc keeps all of a slab
 * resident. karena releases a slab's free pages, so the free slots of all classes are scaled to fit
 * @fragmented_bytes, and the slab count is what would hold them and the live slots.
 */
static void refresh_bins(size_t fragmented_bytes)
{
	struct karena_usage usage[SMALL_CLASSES];
	size_t total_free_bytes = 0;

	for (size_t cls = 0; cls < SMALL_CLASSES; cls++) {
		usage[cls] = stats_of_class(cls);
		total_free_bytes += sub_sat(usage[cls].held_bytes, usage[cls].live_bytes);
	}
	for (size_t cls = 0; cls < SMALL_CLASSES; cls++) {
		size_t free_bytes = sub_sat(usage[cls].held_bytes, usage[cls].live_bytes);
		size_t slot_count = usage[cls].live_bytes / classes[cls].bytes;

		if (total_free_bytes > fragmented_bytes)
			free_bytes =
				(unsigned __int128)free_bytes * fragmented_bytes / total_free_bytes;
		store_relaxed(&snapshot.bins[cls].slot_count, slot_count);
		store_relaxed(
			&snapshot.bins[cls].slab_count,
			max_size(divide_round_up(slot_count, classes[cls].slots),
				 (usage[cls].live_bytes + free_bytes) / classes[cls].slab_bytes));
	}
}

void snapshot_refresh(void)
{
	size_t values[STAT_COUNT];

	collect_statistics(values);
	for (size_t i = 0; i < STAT_COUNT; i++)
		store_relaxed(&snapshot.statistics[i], values[i]);
	refresh_bins(values[STAT_ACTIVE_BYTES] - values[STAT_ALLOCATED_BYTES]);
	/* Pairs with the load in snapshot_get_epoch(). */
	__atomic_add_fetch(&snapshot.epoch, 1, __ATOMIC_RELEASE);
}

u64 snapshot_get_epoch(void)
{
	if (!load_acquire(&snapshot.epoch))
		snapshot_refresh();
	return load_relaxed(&snapshot.epoch);
}

size_t snapshot_get_statistic(enum statistic statistic)
{
	snapshot_get_epoch();
	return load_relaxed(&snapshot.statistics[statistic]);
}

struct bin_stats snapshot_get_bin(size_t cls)
{
	snapshot_get_epoch();
	return (struct bin_stats){ load_relaxed(&snapshot.bins[cls].slot_count),
				   load_relaxed(&snapshot.bins[cls].slab_count) };
}
