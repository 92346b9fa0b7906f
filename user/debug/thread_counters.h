/* SPDX-License-Identifier: MIT */
/*
 * The usable bytes that one thread has allocated and freed. Only a thread that asks is counted: its
 * GATE_PUBLIC is closed, so all of its calls reach entry.c.
 */
#ifndef KARENA_DEBUG_THREAD_COUNTERS_H
#define KARENA_DEBUG_THREAD_COUNTERS_H

#include "core/alloc.h"
#include "debug/runtime/context.h"
#include "debug/runtime/modes.h"

struct thread_counters {
	u64 allocated_bytes, freed_bytes;
	bool is_counting; /* false also while a counted call is being forwarded */
};

extern HIDDEN THREAD_LOCAL struct thread_counters thread_counters;

/* Counts the caller's calls from now until it exits. Calling it again changes nothing. */
void thread_counters_start(void);

FAST_PATH bool is_call_counted(void)
{
	return unlikely(thread_counters.is_counting) && !in_debug_runtime;
}

/* While no mode is on, these two take the core's fast paths, which yield the size class too. */
FAST_PATH void *try_alloc_counted(size_t bytes)
{
	void *block = debug_modes == MODE_EVER_ENABLED ? alloc_fast(bytes, GATE_INTERNAL) : NULL;

	if (likely(block))
		thread_counters.allocated_bytes += classes[class_of(bytes)].bytes;
	return block;
}

FAST_PATH bool try_free_counted(void *block)
{
	struct block_ref ref;

	if (unlikely(debug_modes != MODE_EVER_ENABLED) ||
	    unlikely(!entry_read_slot(pagemap_lookup_fast(block), block, &ref)) ||
	    unlikely(!free_fast(block, ref, GATE_INTERNAL)))
		return false;
	thread_counters.freed_bytes += classes[ref.cls].bytes;
	return true;
}

#endif /* KARENA_DEBUG_THREAD_COUNTERS_H */
