// SPDX-License-Identifier: MIT
/* What a fork holds for too long is left out, since the caller may hold a lock that it needs. */
#include "core/stats.h"

#include "arena/device.h"
#include "core/init.h"
#include "core/mmap_block.h"
#include "core/remote_free.h"
#include "core/thread.h"

struct karena_usage stats_of_class(size_t cls)
{
	struct karena_usage sum = { 0 };

	for (u32 i = 0; i < get_shard_count(); i++) {
		sum.live_bytes += load_relaxed(&shards[i].stats[cls].live_bytes);
		sum.held_bytes += load_relaxed(&shards[i].stats[cls].held_bytes);
	}
	return sum;
}

static void add_arenas(struct karena_stats *stats, struct shard *shard)
{
	if (!shard_lock_unless_forking(shard))
		return;
	list_for_each_entry(arena, &shard->pages.arenas, struct arena, link) {
		size_t resident_bytes = arena_count_resident_pages(arena) << page_shift;

		stats->arenas++;
		stats->mapped_bytes += arena->bytes;
		stats->resident_bytes += resident_bytes;
		if (!(arena->entry->flags & KARENA_ARENA_METADATA))
			stats->free_bytes += resident_bytes;
	}
	stats->cached_bytes += shard->cached.small_bytes;
	shard_unlock(shard);
}

void stats_from_library(struct karena_stats *stats)
{
	size_t mmap_bytes;

	heap_init();
	remote_free_run_deferred();
	mmap_bytes = stats_of_class(CLASS_MMAP).live_bytes;
	*stats = (struct karena_stats){
		.free_bytes = mmap_bytes,
		.mapped_bytes = mmap_bytes,
		.resident_bytes = mmap_bytes,
		.released_bytes = load_relaxed(&control_block.released_bytes),
		.arenas = load_relaxed(&mmap_stats.block_count),
	};
	for (struct shard *shard = shards; shard < shards + get_shard_count(); shard++)
		add_arenas(stats, shard);
	for (size_t cls = 0; cls < CLASS_COUNT; cls++)
		stats->live_bytes += stats_of_class(cls).live_bytes;
	/* The counters are read one after another, while blocks move between them. */
	if ((ptrdiff_t)stats->live_bytes < 0)
		stats->live_bytes = 0;
	if (lock_acquire_unless_forking(&threads_lock)) {
		struct thread_totals totals = threads_get_totals_locked();

		stats->cached_bytes += totals.cached_bytes + totals.spare_bytes;
		lock_release(&threads_lock);
	}
	stats->live_bytes = sub_sat(stats->live_bytes, stats->cached_bytes);
	stats->free_bytes = sub_sat(stats->free_bytes, stats->live_bytes);
	stats->peak_bytes = stats->resident_bytes;
}

void stats_collect(struct karena_stats *stats)
{
	struct karena_heap_stats kernel;

	stats_from_library(stats);
	if (device_call(KARENA_IOC_STATS, &kernel)) {
		stats->resident_bytes = kernel.resident_bytes;
		stats->released_bytes = kernel.released_bytes;
		stats->peak_bytes = kernel.peak_bytes;
	} else {
		os_memory_use(&stats->resident_bytes, &stats->peak_bytes);
	}
}
