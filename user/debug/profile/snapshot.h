/* SPDX-License-Identifier: MIT */
/* A validated copy of a sample store. The library and the tool both link this. */
#ifndef KARENA_DEBUG_PROFILE_SNAPSHOT_H
#define KARENA_DEBUG_PROFILE_SNAPSHOT_H

#include <sys/types.h>

#include "debug/profile/occupancy.h"

/* Every index in it is within its table, and every string ends with a null byte. */
struct profile_snapshot {
	struct profile_store store;
	struct store_sample *samples;
	struct store_site *sites;
	u32 *frames;
	struct store_location *locations;
	struct store_module *modules;
	char *paths;
	u64 *pinned_bytes; /* for each site; NULL before snapshot_read_occupancy() */
	struct timeline rss; /* has no point if RSS is unknown */
	u64 duration_ms;
	pid_t pid; /* set by the caller */
};

/*
 * Reads the store at @address, whose tables hold at most @max_bytes. Call profile_snapshot_free()
 * whatever the result, which is 0 or:
 *
 *	ENODATA	sampling has never started	EAGAIN	a session began meanwhile
 *	EPROTO	the store has another layout	EBADMSG	it is unreadable or corrupt
 *	ENOMEM
 */
int profile_snapshot_read(struct profile_snapshot *snapshot, const struct memory_reader *memory,
			  u64 address, size_t max_bytes);
void profile_snapshot_free(struct profile_snapshot *snapshot);

/* Computes pinned_bytes from the slabs in @memory. Returns 0, EBADMSG or ENOMEM. */
int snapshot_read_occupancy(struct profile_snapshot *snapshot, const struct memory_reader *memory);

static inline size_t snapshot_get_count(const struct profile_snapshot *snapshot,
					enum store_table_id id)
{
	return snapshot->store.tables[id].count;
}

/* CLOCK_REALTIME, the only clock that processes in different time namespaces share. */
u64 get_realtime_ns(void);
/* Returns 0 if @start_ns is in the future. */
u64 get_elapsed_ms(u64 start_ns);

/* Records the RSS in the file @statm_path at @now_ms. Steps that were skipped stay 0. */
void rss_record(struct timeline *rss, u64 now_ms, const char *statm_path);

#endif /* KARENA_DEBUG_PROFILE_SNAPSHOT_H */
