/* SPDX-License-Identifier: MIT */
/*
 * The sample store: the live sampled blocks, and the counters of each allocation site.
 *
 * It depends on neither the sampling policy, the symbolizer nor the file format. All its data is in
 * the internal heap and reachable from sample_store, apart from the frames, which are in the
 * backtrace depot. All functions require in_debug_runtime. Call samples_init() first.
 */
#ifndef KARENA_DEBUG_PROFILE_SAMPLES_H
#define KARENA_DEBUG_PROFILE_SAMPLES_H

#include "base/map.h"
#include "base/tally.h"
#include "debug/backtrace/depot.h"

/* The sampled blocks with one backtrace and one size bucket. */
struct profile_site {
	backtrace_id backtrace;
	u32 bucket;
	struct tally counters;
};

/* A live sampled block. @amount is its weight: the blocks and bytes that it represents. */
struct sample {
	struct profile_site *site;
	struct amount amount;
};

struct sample_store {
	u64 start_ms; /* CLOCK_MONOTONIC; constant */
	u64 allocated_bytes; /* the sum of all weights; also read without the lock */
	struct map sites; /* from a backtrace id and a size bucket to a struct profile_site */
	struct map samples; /* from a block's address to a struct sample */
	struct heap_total total;
	bool has_lost_samples; /* because the internal heap was out of memory */
};

/* A copy of the site counters, which can be encoded without holding samples_lock. */
struct profile_snapshot {
	u64 duration_ms;
	u64 interval_bytes;
	struct timeline timeline;
	size_t site_count;
	struct profile_site sites[];
};

/* NULL until samples_init(). Its fields are protected by samples_lock. */
extern HIDDEN struct sample_store *sample_store;
extern HIDDEN struct lock samples_lock;

/* Returns false if out of memory. */
bool samples_init(void);

/* Records @block, of size @bytes, with the weight @amount. */
void samples_add(void *block, size_t bytes, backtrace_id backtrace, struct amount amount);
/* Call it before @block is freed. No-op if @block is not sampled. */
void samples_remove(void *block);

/*
 * These replace samples_remove() around a realloc. The first unlinks the sample of @block and
 * returns it, or NULL. The second counts @sample as freed, or, if the realloc failed, links it to
 * @retained_block again.
 */
struct sample *samples_detach(void *block);
void samples_finish_realloc(struct sample *sample, void *retained_block);

/* Returns NULL if out of memory. The caller sets interval_bytes, and calls internal_free(). */
struct profile_snapshot *samples_create_snapshot(void);

#endif /* KARENA_DEBUG_PROFILE_SAMPLES_H */
