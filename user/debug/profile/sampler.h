/* SPDX-License-Identifier: MIT */
/*
 * The sampling policy: which allocations enter the sample store, and with what weight. The caller
 * keeps a per-thread countdown of the bytes before the next sample point. All functions require
 * in_debug_runtime and a successful samples_init().
 */
#ifndef KARENA_DEBUG_PROFILE_SAMPLER_H
#define KARENA_DEBUG_PROFILE_SAMPLER_H

#include "debug/backtrace/capture.h"

/* Restarts the calling thread's sampling. Returns the countdown to its first sample point. */
size_t sampler_reset_thread(void);

/* Samples @block, which contains the sample point at @sample_offset. Returns the next countdown. */
size_t sampler_record_alloc(void *block, size_t bytes, size_t sample_offset,
			    const struct call_site *call);

/* The current interval. It never decreases, so the next sample point is within two intervals. */
size_t sampler_get_interval_bytes(void);

#endif /* KARENA_DEBUG_PROFILE_SAMPLER_H */
