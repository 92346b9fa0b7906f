// SPDX-License-Identifier: MIT
/*
 * malloc_stats_print: the snapshot, with the markers, the summary line and the JSON keys by which
 * programs parse jemalloc's. No lock is held while the callback runs, so it may allocate.
 */
#include <karena/mallocx.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "arena/os.h"
#include "base/report.h"
#include "base/system.h"
#include "core/size_class.h"
#include "libc/mallctl_controls.h"
#include "libc/mallctl_stats.h"

#define MAX_PIECE_BYTES 256

struct printer {
	void (*write)(void *context, const char *text);
	void *context;
	bool is_json, has_general, has_merged, has_bins;
};

static void write_to_stderr(void *unused, const char *text)
{
	(void)unused;
	(void)fputs(text, stderr);
}

PRINTF(2) static void print_piece(const struct printer *printer, const char *format, ...)
{
	char text[MAX_PIECE_BYTES];
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	printer->write(printer->context, text);
}

static void print_general(const struct printer *printer)
{
	print_piece(
		printer,
		printer->is_json ?
			"\"version\":\"%s\",\"arenas\":{\"quantum\":%d,\"page\":%zu,\"nbins\":%d" :
			"Version: \"%s\"\nQuantum size: %d\nPage size: %zu\n"
			"Number of bin size classes: %d\n",
		MALLCTL_VERSION, MIN_ALIGN, page_bytes, SMALL_CLASSES);
	if (!printer->is_json)
		return;
	for (size_t cls = 0; cls < SMALL_CLASSES; cls++)
		print_piece(printer, "%s{\"size\":%u,\"nregs\":%u,\"slab_size\":%u}",
			    cls ? "," : ",\"bin\":[", classes[cls].bytes, classes[cls].slots,
			    classes[cls].slab_bytes);
	print_piece(printer, "]},");
}

static void print_totals(const struct printer *printer)
{
	size_t resident_bytes = snapshot_get_statistic(STAT_RESIDENT_BYTES);

	print_piece(printer,
		    printer->is_json ?
			    "\"stats\":{\"allocated\":%zu,\"active\":%zu,\"metadata\":%zu,"
			    "\"resident\":%zu,\"mapped\":%zu,\"retained\":%zu}" :
			    "Allocated: %zu, active: %zu, metadata: %zu, "
			    "resident: %zu, mapped: %zu, retained: %zu\n",
		    snapshot_get_statistic(STAT_ALLOCATED_BYTES),
		    snapshot_get_statistic(STAT_ACTIVE_BYTES),
		    snapshot_get_statistic(STAT_METADATA_BYTES), resident_bytes, resident_bytes,
		    snapshot_get_statistic(STAT_RETAINED_BYTES));
}

static void print_bins(const struct printer *printer)
{
	if (!printer->is_json)
		print_piece(printer, "bins: %8s %4s %14s %12s %10s %5s\n", "size", "ind",
			    "allocated", "curregs", "curslabs", "regs");
	for (size_t cls = 0; cls < SMALL_CLASSES; cls++) {
		struct bin_stats bin = snapshot_get_bin(cls);

		if (printer->is_json)
			print_piece(printer, "%s{\"curregs\":%zu,\"curslabs\":%zu}",
				    cls ? "," : ",\"bins\":[", bin.slot_count, bin.slab_count);
		else if (bin.slab_count)
			print_piece(printer, "%14u %4zu %14zu %12zu %10zu %5u\n",
				    classes[cls].bytes, cls, bin.slot_count * classes[cls].bytes,
				    bin.slot_count, bin.slab_count, classes[cls].slots);
	}
	if (printer->is_json)
		print_piece(printer, "]");
}

static void print_merged(const struct printer *printer)
{
	print_piece(
		printer,
		printer->is_json ?
			",\"stats.arenas\":{\"merged\":{\"pactive\":%zu,\"pdirty\":%zu,"
			"\"pmuzzy\":%zu,\"small\":{\"allocated\":%zu},"
			"\"large\":{\"allocated\":%zu}" :
			"Merged arenas stats:\npages: active: %zu, dirty: %zu, muzzy: %zu\n"
			"small: %zu\nlarge: %zu\n",
		snapshot_get_statistic(STAT_ACTIVE_PAGES), snapshot_get_statistic(STAT_DIRTY_PAGES),
		snapshot_get_statistic(STAT_MUZZY_PAGES), snapshot_get_statistic(STAT_SMALL_BYTES),
		snapshot_get_statistic(STAT_LARGE_BYTES));
	if (printer->has_bins)
		print_bins(printer);
	if (printer->is_json)
		print_piece(printer, "}}");
}

EXPORT void malloc_stats_print(void (*write_cb)(void *, const char *), void *cbopaque,
			       const char *opts)
{
	PRESERVE_ERRNO;
	const char *letters = opts ? opts : "";
	struct printer printer = { .write = write_cb ? write_cb : write_to_stderr,
				   .context = cbopaque,
				   .is_json = strchr(letters, 'J'),
				   .has_general = !strchr(letters, 'g'),
				   .has_merged = !strchr(letters, 'm'),
				   .has_bins = !strchr(letters, 'b') };
	int cancel_state;

	snapshot_refresh();
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	print_piece(&printer,
		    printer.is_json ? "{\"jemalloc\":{" : "___ Begin jemalloc statistics ___\n");
	if (printer.has_general)
		print_general(&printer);
	print_totals(&printer);
	if (printer.has_merged)
		print_merged(&printer);
	print_piece(&printer, printer.is_json ? "}}\n" : "--- End jemalloc statistics ---\n");
	pthread_setcancelstate(cancel_state, NULL);
}
