// SPDX-License-Identifier: MIT
/*
 * Preloaded into a client of libgc, on either collector. At exit it reports the time from
 * GC_EVENT_START to GC_EVENT_END over all collections, their number, and who defines GC_malloc.
 * Both collectors sweep lazily, and that time is the program's.
 */
#include <dlfcn.h>
#include <gc/gc.h>
#include <stdio.h>

#include "clock.h"

static uint64_t start_ns, total_ns, collection_count;

static void record_event(GC_EventType event)
{
	if (event == GC_EVENT_START) {
		start_ns = clock_ns();
	} else if (event == GC_EVENT_END) {
		total_ns += clock_ns() - start_ns;
		collection_count++;
	}
}

[[gnu::constructor]] static void start_timing(void)
{
	GC_set_on_collection_event(record_event);
}

[[gnu::destructor]] static void report_timing(void)
{
	Dl_info owner;

	if (dladdr(dlsym(RTLD_DEFAULT, "GC_malloc"), &owner))
		fprintf(stderr, "@owner %s\n", owner.dli_fname);
	fprintf(stderr, "@collection_ns %lu\n@collections %lu\n", total_ns, collection_count);
}
