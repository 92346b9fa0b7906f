// SPDX-License-Identifier: MIT
#include "debug/profile/snapshot.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/system.h"
#include "debug/runtime/internal_alloc.h"

#define NS_PER_MS 1000000
#define STATM_BYTES 128
/* The values of profile.proto are signed. */
#define MAX_VALUE INT64_MAX
/* With TIMELINE_POINTS steps of this many bits, a timeline covers 70 years. */
#define MAX_TIMELINE_SHIFT 32

u64 get_realtime_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return (u64)now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

u64 get_elapsed_ms(u64 start_ns)
{
	return sub_sat(get_realtime_ns(), start_ns) / NS_PER_MS;
}

void rss_record(struct timeline *rss, u64 now_ms, const char *statm_path)
{
	char text[STATM_BYTES];
	u64 bytes = os_read_text(statm_path, text, sizeof(text)) ?
			    strtoull(strchrnul(text, ' '), NULL, 10) * getpagesize() :
			    0;

	if (!bytes)
		return;
	timeline_advance(rss, now_ms, 0);
	rss->bytes[rss->count - 1] = max_size(rss->bytes[rss->count - 1], bytes);
}

/* Returns the items in one array, or NULL with *@error set. No-op if *@error is set already. */
static void *read_table(struct profile_snapshot *snapshot, const struct memory_reader *memory,
			u64 store_address, enum store_table_id id, size_t *budget_bytes, int *error)
{
	struct store_table *table = &snapshot->store.tables[id];
	u64 address = store_address + offsetof(struct profile_store, tables) + id * sizeof(*table);
	size_t item_bytes = store_get_item_bytes(id);
	char *items;

	if (*error)
		return NULL;
	/* Two reads, so that each segment's address is loaded after the count that needs it. */
	if (!memory->read(memory->context, address, &table->count, sizeof(table->count)) ||
	    !memory->read(memory->context, address + offsetof(struct store_table, segments),
			  table->segments, sizeof(table->segments)) ||
	    table->count > STORE_MAX_ITEMS || table->count * item_bytes > *budget_bytes) {
		*error = EBADMSG;
		return NULL;
	}
	*budget_bytes -= table->count * item_bytes;
	items = internal_alloc((table->count + 1) * item_bytes, sizeof(u64), false);
	if (!items) {
		*error = ENOMEM;
		return NULL;
	}
	/* The extra item terminates the last path, which may be incomplete. */
	memset(items + table->count * item_bytes, 0, item_bytes);
	for (size_t segment = 0, first = 0, end; first < table->count; segment++, first = end) {
		end = min_size(store_get_first_index(segment + 1), table->count);
		if (!memory->read(memory->context, table->segments[segment],
				  items + first * item_bytes, (end - first) * item_bytes))
			*error = EBADMSG;
	}
	return items;
}

static int read_tables(struct profile_snapshot *snapshot, const struct memory_reader *memory,
		       u64 address, size_t budget_bytes)
{
	int error = 0;

	snapshot->samples =
		read_table(snapshot, memory, address, TABLE_SAMPLES, &budget_bytes, &error);
	snapshot->sites = read_table(snapshot, memory, address, TABLE_SITES, &budget_bytes, &error);
	snapshot->frames =
		read_table(snapshot, memory, address, TABLE_FRAMES, &budget_bytes, &error);
	snapshot->locations =
		read_table(snapshot, memory, address, TABLE_LOCATIONS, &budget_bytes, &error);
	snapshot->modules =
		read_table(snapshot, memory, address, TABLE_MODULES, &budget_bytes, &error);
	snapshot->paths = read_table(snapshot, memory, address, TABLE_PATHS, &budget_bytes, &error);
	return error;
}

static bool is_timeline_valid(const struct timeline *timeline)
{
	if (timeline->count > TIMELINE_POINTS || timeline->shift > MAX_TIMELINE_SHIFT)
		return false;
	for (size_t i = 0; i < timeline->count; i++)
		if (timeline->bytes[i] > MAX_VALUE)
			return false;
	return true;
}

/* Each site has its own frames, so the work and the file are bounded by the frames that exist. */
static bool are_sites_valid(const struct profile_snapshot *snapshot)
{
	size_t frame_end = 0;

	for (size_t i = 0; i < snapshot_get_count(snapshot, TABLE_SITES); i++) {
		const struct store_site *site = &snapshot->sites[i];
		u64 values = site->live_samples;

		for (size_t measure = 0; measure < MEASURES; measure++)
			values |= site->counters.of[measure].blocks |
				  site->counters.of[measure].bytes;
		if (site->first_frame < frame_end || site->depth > STORE_MAX_DEPTH ||
		    site->bucket > ADDRESS_BITS || values > MAX_VALUE)
			return false;
		frame_end = (size_t)site->first_frame + site->depth;
	}
	return frame_end <= snapshot_get_count(snapshot, TABLE_FRAMES);
}

static bool are_modules_valid(const struct profile_snapshot *snapshot)
{
	size_t path_end = 0;

	for (size_t i = 0; i < snapshot_get_count(snapshot, TABLE_MODULES); i++) {
		const struct store_module *module = &snapshot->modules[i];

		if (module->path < path_end ||
		    module->path >= snapshot_get_count(snapshot, TABLE_PATHS) ||
		    module->build_id_bytes > STORE_BUILD_ID_BYTES || module->start > module->limit)
			return false;
		path_end = module->path + strlen(snapshot->paths + module->path) + 1;
	}
	return true;
}

static bool is_snapshot_valid(const struct profile_snapshot *snapshot)
{
	const struct store_status *status = &snapshot->store.status;

	for (size_t i = 0; i < snapshot_get_count(snapshot, TABLE_FRAMES); i++)
		if (snapshot->frames[i] >= snapshot_get_count(snapshot, TABLE_LOCATIONS))
			return false;
	for (size_t i = 0; i < snapshot_get_count(snapshot, TABLE_LOCATIONS); i++)
		if (snapshot->locations[i].module > snapshot_get_count(snapshot, TABLE_MODULES))
			return false;
	return status->largest_interval_bytes <= GIB && status->start_ns <= MAX_VALUE &&
	       is_timeline_valid(&snapshot->store.total.timeline) && are_sites_valid(snapshot) &&
	       are_modules_valid(snapshot);
}

/* The watcher may be restarting the series, and a child lacks it, so an invalid one is no error. */
static void read_rss(struct profile_snapshot *snapshot, const struct memory_reader *memory)
{
	struct store_status *status = &snapshot->store.status;
	struct rss_series series;

	if (status->rss && memory->read(memory->context, status->rss, &series, sizeof(series)) &&
	    series.start_ns == status->start_ns && is_timeline_valid(&series.timeline))
		snapshot->rss = series.timeline;
	else
		status->rss = 0;
}

static void settle_counters(struct profile_snapshot *snapshot)
{
	struct heap_total *total = &snapshot->store.total;
	u64 last_step_ms = sub_sat(total->timeline.count, 1) << total->timeline.shift;

	/* A site that has seen a later peak than @total is settled already. */
	for (size_t i = 0; i < snapshot_get_count(snapshot, TABLE_SITES); i++)
		if (snapshot->sites[i].counters.peaks < total->peaks)
			tally_settle(&snapshot->sites[i].counters, total);
	snapshot->duration_ms =
		max_size(get_elapsed_ms(snapshot->store.status.start_ns), last_step_ms);
	total->live_bytes = min_size(total->live_bytes, MAX_VALUE);
	total_advance(total, snapshot->duration_ms);
}

static int read_status(const struct memory_reader *memory, u64 address, struct store_status *status)
{
	if (!memory->read(memory->context, address, status, sizeof(*status)))
		return EBADMSG;
	status->process_name[STORE_NAME_BYTES - 1] = '\0';
	if (status->magic != STORE_MAGIC)
		return status->magic ? EBADMSG : ENODATA;
	if (status->layout != STORE_LAYOUT)
		return EPROTO;
	return status->session % 2 ? EAGAIN : 0;
}

int profile_snapshot_read(struct profile_snapshot *snapshot, const struct memory_reader *memory,
			  u64 address, size_t max_bytes)
{
	struct profile_store *store = &snapshot->store;
	struct store_status later_status;
	int error;

	*snapshot = (struct profile_snapshot){};
	error = read_status(memory, address, &store->status);
	if (error)
		return error;
	if (!memory->read(memory->context, address + offsetof(struct profile_store, total),
			  &store->total, sizeof(store->total)))
		return EBADMSG;
	error = read_tables(snapshot, memory, address, max_bytes);
	if (read_status(memory, address, &later_status) == EBADMSG)
		return EBADMSG;
	if (later_status.session != store->status.session)
		return EAGAIN;
	if (error)
		return error;
	if (!is_snapshot_valid(snapshot))
		return EBADMSG;
	read_rss(snapshot, memory);
	settle_counters(snapshot);
	return 0;
}

int snapshot_read_occupancy(struct profile_snapshot *snapshot, const struct memory_reader *memory)
{
	size_t site_count = snapshot_get_count(snapshot, TABLE_SITES);
	struct size_class size_classes[SMALL_CLASSES];

	if (!memory->read(memory->context, snapshot->store.status.size_classes, size_classes,
			  sizeof(size_classes)))
		return EBADMSG;
	snapshot->pinned_bytes = internal_alloc((site_count + 1) * sizeof(u64), sizeof(u64), true);
	if (!snapshot->pinned_bytes)
		return ENOMEM;
	for (size_t i = 0; i < snapshot_get_count(snapshot, TABLE_SAMPLES); i++) {
		const struct store_sample *sample = &snapshot->samples[i];
		u64 *sum, bytes;

		/* An item may have been read while it was reused. */
		if (!sample->block || sample->site >= site_count || sample->amount.blocks > 2 * GIB)
			continue;
		sum = &snapshot->pinned_bytes[sample->site];
		bytes = occupancy_get_pinned_bytes(memory, size_classes, sample);
		*sum = min_size(*sum + bytes * sample->amount.blocks, MAX_VALUE);
	}
	return 0;
}

void profile_snapshot_free(struct profile_snapshot *snapshot)
{
	internal_free(snapshot->samples);
	internal_free(snapshot->sites);
	internal_free(snapshot->frames);
	internal_free(snapshot->locations);
	internal_free(snapshot->modules);
	internal_free(snapshot->paths);
	internal_free(snapshot->pinned_bytes);
	*snapshot = (struct profile_snapshot){};
}
