// SPDX-License-Identifier: MIT
/* Statistics and tuning: glibc's extensions, and those of <karena/karena.h>. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>

#include "arena/device.h"
#include "base/options.h"
#include "base/settings.h"
#include "core/init.h"
#include "core/mmap_block.h"
#include "core/size_class.h"
#include "core/stats.h"
#include "core/trim.h"
#include "debug/control.h"

/* The largest M_MXFAST that glibc accepts. */
#define GLIBC_MAX_FAST_BYTES 160

EXPORT int karena_stats(struct karena_stats *stats)
{
	if (!stats) {
		errno = EINVAL;
		return -1;
	}
	stats_collect(stats);
	return 0;
}

EXPORT int karena_set(const char *text)
{
	struct settings settings;
	int64_t result = text && settings_parse(text, &settings) ? 0 : -EINVAL;

	heap_init();
	for (enum setting setting = 0; result >= 0 && setting < SETTING_COUNT; setting++)
		if (settings.is_set[setting])
			result = trim_serve_request(setting, settings.values[setting]);
	trim_poll(0);
	if (result >= 0)
		return 0;
	errno = (int)-result;
	return -1;
}

EXPORT const char *karena_backend(void)
{
	heap_init();
	return device.doorbell ? "device" : "mmap";
}

EXPORT const char *karena_version(void)
{
	return KARENA_VERSION;
}

/* @pad is room to leave at the top of glibc's main heap, and there is no such place here. */
EXPORT int malloc_trim(size_t pad)
{
	(void)pad;
	return trim_heap();
}

/* As in glibc, mmap blocks count apart, and arena = uordblks + fordblks. */
static struct mallinfo2 make_mallinfo(const struct karena_stats *stats)
{
	struct mallinfo2 info = { 0 };

	info.hblks = load_relaxed(&mmap_stats.block_count);
	info.hblkhd = stats_of_class(CLASS_MMAP).live_bytes;
	info.uordblks = sub_sat(stats->live_bytes, info.hblkhd);
	info.fordblks = stats->free_bytes;
	info.arena = info.uordblks + info.fordblks;
	return info;
}

EXPORT struct mallinfo2 mallinfo2(void)
{
	struct karena_stats stats;

	stats_from_library(&stats);
	return make_mallinfo(&stats);
}

/* The fields wrap around, as glibc's do. */
EXPORT struct mallinfo mallinfo(void)
{
	struct mallinfo2 info = mallinfo2();

	return (struct mallinfo){ .arena = (int)info.arena,
				  .hblks = (int)info.hblks,
				  .hblkhd = (int)info.hblkhd,
				  .uordblks = (int)info.uordblks,
				  .fordblks = (int)info.fordblks };
}

/* Not a cancellation point, as in glibc, though the write under fprintf is one. */
EXPORT void malloc_stats(void)
{
	struct mallinfo2 info = mallinfo2();
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	(void)fprintf(stderr,
		      "Arena 0:\n"
		      "system bytes     = %10zu\n"
		      "in use bytes     = %10zu\n"
		      "Total (incl. mmap):\n"
		      "system bytes     = %10zu\n"
		      "in use bytes     = %10zu\n"
		      "max mmap regions = %10zu\n"
		      "max mmap bytes   = %10zu\n",
		      info.arena, info.uordblks, info.arena + info.hblkhd,
		      info.uordblks + info.hblkhd,
		      max_size(load_relaxed(&mmap_stats.peak_block_count), info.hblks),
		      max_size(load_relaxed(&mmap_stats.peak_bytes), info.hblkhd));
	pthread_setcancelstate(cancel_state, NULL);
}

/*
 * What malloc_info prints, gathered before the stream can allocate.
 *
 *	sum(free_slots[cls] * classes[cls].bytes) <= info.fordblks <= info.arena
 *	info.arena <= peak_arena_bytes, address_space_bytes
 */
struct heap_snapshot {
	struct mallinfo2 info;
	size_t peak_arena_bytes;
	size_t address_space_bytes;
	size_t free_slots[SMALL_CLASSES];
	size_t free_slot_count;
};

/*
 * info.fordblks excludes released pages, but no counter says which classes' free slots are in
 * them. If the free slots exceed it, every class is therefore scaled by the same ratio.
 */
static void count_free_slots(struct heap_snapshot *snapshot)
{
	size_t slot_bytes = 0;

	for (size_t cls = 0; cls < SMALL_CLASSES; cls++) {
		struct karena_usage usage = stats_of_class(cls);
		size_t count = sub_sat(usage.held_bytes, usage.live_bytes) / classes[cls].bytes;

		snapshot->free_slots[cls] = count;
		slot_bytes += count * classes[cls].bytes;
	}
	snapshot->free_slot_count = 0;
	for (size_t cls = 0; cls < SMALL_CLASSES; cls++) {
		size_t *count = &snapshot->free_slots[cls];

		if (slot_bytes > snapshot->info.fordblks)
			*count = (unsigned __int128)*count * snapshot->info.fordblks / slot_bytes;
		snapshot->free_slot_count += *count;
	}
}

static void take_snapshot(struct heap_snapshot *snapshot)
{
	struct karena_stats stats;

	stats_from_library(&stats);
	snapshot->info = make_mallinfo(&stats);
	snapshot->peak_arena_bytes = max_size(decay_get_peak_bytes(), snapshot->info.arena);
	snapshot->address_space_bytes =
		max_size(sub_sat(stats.mapped_bytes, snapshot->info.hblkhd), snapshot->info.arena);
	count_free_slots(snapshot);
}

static void print_size_rows(FILE *stream, const struct heap_snapshot *snapshot)
{
	for (size_t cls = 0; cls < SMALL_CLASSES; cls++) {
		size_t bytes = classes[cls].bytes, count = snapshot->free_slots[cls];

		if (count)
			(void)fprintf(
				stream,
				"  <size from=\"%zu\" to=\"%zu\" total=\"%zu\" count=\"%zu\"/>\n",
				bytes, bytes, count * bytes, count);
	}
}

static void print_free_totals(FILE *stream, const struct heap_snapshot *snapshot)
{
	(void)fprintf(stream,
		      "<total type=\"fast\" count=\"0\" size=\"0\"/>\n"
		      "<total type=\"rest\" count=\"%zu\" size=\"%zu\"/>\n",
		      snapshot->free_slot_count, snapshot->info.fordblks);
}

static void print_system_totals(FILE *stream, const struct heap_snapshot *snapshot)
{
	(void)fprintf(stream,
		      "<system type=\"current\" size=\"%zu\"/>\n"
		      "<system type=\"max\" size=\"%zu\"/>\n"
		      "<aspace type=\"total\" size=\"%zu\"/>\n"
		      "<aspace type=\"mprotect\" size=\"%zu\"/>\n",
		      snapshot->info.arena, snapshot->peak_arena_bytes,
		      snapshot->address_space_bytes, snapshot->address_space_bytes);
}

/* glibc returns the error here, and does not set errno. */
EXPORT int malloc_info(int options, FILE *fp)
{
	struct heap_snapshot snapshot;
	int cancel_state;

	if (options)
		return EINVAL;
	take_snapshot(&snapshot);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	(void)fputs("<malloc version=\"1\">\n<heap nr=\"0\">\n<sizes>\n", fp);
	print_size_rows(fp, &snapshot);
	(void)fputs("</sizes>\n", fp);
	print_free_totals(fp, &snapshot);
	print_system_totals(fp, &snapshot);
	(void)fputs("</heap>\n", fp);
	print_free_totals(fp, &snapshot);
	(void)fprintf(fp, "<total type=\"mmap\" count=\"%zu\" size=\"%zu\"/>\n",
		      snapshot.info.hblks, snapshot.info.hblkhd);
	print_system_totals(fp, &snapshot);
	(void)fputs("</malloc>\n", fp);
	pthread_setcancelstate(cancel_state, NULL);
	return 0;
}

/* Like glibc, it accepts a parameter that it has no use for. */
EXPORT int mallopt(int param, int val)
{
	/* Start-up reads the environment, which @val overrides. */
	heap_init();
	switch (param) {
	case M_MXFAST:
		return val >= 0 && val <= GLIBC_MAX_FAST_BYTES;
	case M_TRIM_THRESHOLD:
		options_set_parameter(&options.trim_threshold_bytes, (size_t)val);
		decay_request();
		trim_poll(0);
		return 1;
	case M_MMAP_MAX:
		/* glibc compares it as a signed number, so a negative @val acts as 0. */
		options_set_parameter(&options.mmap_max, val > 0 ? val : 0);
		return 1;
	case M_PERTURB:
		debug_set_perturb(val);
		return 1;
	case M_ARENA_MAX:
		if (val > 0)
			options_set_parameter(&options.arena_max, val);
		return 1;
	default:
		return 1;
	}
}

ALIAS(__libc_mallinfo, mallinfo);
ALIAS(__libc_mallopt, mallopt);
