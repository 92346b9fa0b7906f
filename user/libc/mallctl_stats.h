/* SPDX-License-Identifier: MIT */
/* karena's statistics in jemalloc's terms. */
#ifndef KARENA_LIBC_MALLCTL_STATS_H
#define KARENA_LIBC_MALLCTL_STATS_H

#include "base/util.h"

/* allocated <= active, and resident = active + dirty + muzzy + metadata. */
enum statistic {
	STAT_ALLOCATED_BYTES,
	STAT_ACTIVE_BYTES,
	STAT_METADATA_BYTES,
	STAT_RESIDENT_BYTES,
	STAT_RETAINED_BYTES,
	STAT_ACTIVE_PAGES,
	STAT_DIRTY_PAGES,
	STAT_MUZZY_PAGES,
	STAT_SMALL_BYTES,
	STAT_LARGE_BYTES,
	STAT_COUNT
};

struct bin_stats {
	size_t slot_count; /* live, or in a thread's cache */
	size_t slab_count; /* at least enough for @slot_count */
};

/* Takes a new snapshot. The other three read the last, and take the first if there is none. */
void snapshot_refresh(void);
u64 snapshot_get_epoch(void);
size_t snapshot_get_statistic(enum statistic statistic);
struct bin_stats snapshot_get_bin(size_t cls);

#endif /* KARENA_LIBC_MALLCTL_STATS_H */
