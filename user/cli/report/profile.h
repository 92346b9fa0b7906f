/* SPDX-License-Identifier: MIT */
/* The contents of one file, whether it is a pprof profile or a trace. */
#ifndef KARENA_CLI_REPORT_PROFILE_H
#define KARENA_CLI_REPORT_PROFILE_H

#include "base/tally.h"
#include "cli/input.h"
#include "cli/report/stack_table.h"

enum site_metric {
	SITE_PEAK,
	SITE_LIVE,
	SITE_ALLOCATED,
	SITE_PINNED, /* bytes only */
	SITE_METRIC_COUNT
};

enum unit {
	UNIT_BYTES,
	UNIT_BLOCKS,
	UNIT_COUNT
};

/* Every sum over the samples of one profile is at most INT64_MAX. */
struct counters {
	u64 values[SITE_METRIC_COUNT][UNIT_COUNT];
	double live_variance; /* of the estimate of live bytes */
};

struct sample {
	struct stack stack;
	bool is_base; /* belongs to the older profile of a comparison */
	struct counters counters;
};

/* Point i is the maximum over [i * @step, (i + 1) * @step). */
struct series {
	u64 step;
	ARRAY_OF(u64) bytes;
};

struct profile {
	char *name; /* of the file; null if none was read */
	char *description;
	const char *warning; /* or null */
	bool is_trace; /* times then count events, not milliseconds */
	bool has_values[SITE_METRIC_COUNT][UNIT_COUNT];
	u64 interval_bytes; /* the mean sampling interval: 1 if exact, 0 if unknown */
	char *process; /* "PID NAME", or null */
	u64 start_ms; /* since the epoch; 0 if unknown */
	u64 duration;
	struct series live_series, rss_series;
	struct counters total;
	struct counters sizes[SIZE_BUCKETS];
	ARRAY_OF(struct sample) samples;
};

/* The size bucket of a sample whose block size is unknown. */
#define NO_BUCKET SIZE_BUCKETS

/* Each fills a zeroed @profile, or sets the error of @input. Free @profile in either case. */
void profile_read_pprof(struct profile *profile, struct stack_table *table, struct input *input);
void profile_read_trace(struct profile *profile, struct stack_table *table, struct input *input);
void profile_free(struct profile *profile);

/* Returns false if a total would exceed INT64_MAX. */
bool profile_add_sample(struct profile *profile, const struct sample *sample, unsigned int bucket);

static inline void counters_add(struct counters *sum, const struct counters *addend)
{
	for (size_t metric = 0; metric < SITE_METRIC_COUNT; metric++)
		for (size_t unit = 0; unit < UNIT_COUNT; unit++)
			sum->values[metric][unit] += addend->values[metric][unit];
	sum->live_variance += addend->live_variance;
}

/* The largest block size in a bucket of profile.sizes. */
static inline u64 bucket_get_limit(unsigned int bucket)
{
	return bucket < SIZE_BUCKETS - 1 ? 1ULL << bucket : UINT64_MAX;
}

static inline bool counters_are_zero(const struct counters *counters)
{
	u64 bits = 0;

	for (size_t metric = 0; metric < SITE_METRIC_COUNT; metric++)
		for (size_t unit = 0; unit < UNIT_COUNT; unit++)
			bits |= counters->values[metric][unit];
	return !bits;
}

#endif /* KARENA_CLI_REPORT_PROFILE_H */
