// SPDX-License-Identifier: MIT
/*
 * The model is Poisson sampling by bytes: a block of size s is sampled with probability
 * p = 1 - exp(-s / interval), and then has the weight w = s / p. An estimate of B bytes has the
 * variance B * w * (1 - p), which is at most B * interval. karena's stratified sampler is no
 * less accurate than that.
 */
#include "cli/report/sampling_error.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A report tests many sites at once: with two, one steady site in twenty would be significant. */
#define STANDARD_ERRORS 3
/* A writer derives the start from two clocks, so it varies a little between profiles. */
#define MAX_START_SKEW_MS 1000

double estimate_live_variance(const struct profile *profile, const struct counters *counters,
			      u64 sample_count)
{
	const u64 *live = counters->values[SITE_LIVE];
	double bytes = (double)live[UNIT_BYTES], interval = (double)profile->interval_bytes;
	double block_bytes = 1, weight;

	if (profile->interval_bytes <= 1 || !live[UNIT_BYTES])
		return 0;
	/* Without a count, the blocks are taken to be tiny, which has the largest variance. */
	if (live[UNIT_BLOCKS])
		block_bytes = bytes / (double)live[UNIT_BLOCKS];
	weight = block_bytes / -expm1(-block_bytes / interval);
	/*
	 * The mean weight can only raise the estimate. It understates the variance when weights
	 * differ, as they do while the interval grows.
	 */
	if (sample_count)
		weight = fmax(weight, bytes / (double)sample_count);
	return bytes * weight * exp(-block_bytes / interval);
}

bool is_same_process(const struct profile *base, const struct profile *current)
{
	return base->process && current->process && base->start_ms &&
	       !strcmp(base->process, current->process);
}

bool is_same_session(const struct profile *base, const struct profile *current)
{
	u64 skew_ms = max_size(base->start_ms, current->start_ms) -
		      min_size(base->start_ms, current->start_ms);

	/* A second session of the process would start after the end of @base. */
	return is_same_process(base, current) &&
	       skew_ms <= min_size(base->duration / 2, MAX_START_SKEW_MS);
}

/* An upper bound on the variance of any @part_bytes of the live bytes in @counters. */
static double bound_variance(const struct profile *profile, const struct counters *counters,
			     u64 part_bytes)
{
	double bytes = (double)max_size(counters->values[SITE_LIVE][UNIT_BYTES], 1);
	double per_byte = fmax((double)profile->interval_bytes, counters->live_variance / bytes);

	return fmin(counters->live_variance, per_byte * (double)part_bytes);
}

/*
 * Within one session, a sampled block that is live in both profiles cancels exactly. Only the
 * blocks that were allocated or freed in between contribute to the error.
 */
static double estimate_growth_variance(const struct profile *base, const struct profile *current,
				       const struct totals *totals)
{
	u64 old_allocated = totals->base.values[SITE_ALLOCATED][UNIT_BYTES];
	u64 new_allocated = totals->current.values[SITE_ALLOCATED][UNIT_BYTES];
	u64 old_live = totals->base.values[SITE_LIVE][UNIT_BYTES];
	u64 new_live = totals->current.values[SITE_LIVE][UNIT_BYTES];
	bool is_cumulative = old_allocated >= old_live && new_allocated >= old_allocated &&
			     new_allocated - old_allocated + old_live >= new_live;

	if (!is_cumulative || !is_same_session(base, current))
		return totals->base.live_variance + totals->current.live_variance;
	return bound_variance(current, &totals->current, new_allocated - old_allocated) +
	       bound_variance(base, &totals->base,
			      new_allocated - old_allocated + old_live - new_live);
}

struct growth estimate_growth(const struct profile *base, const struct profile *current,
			      const struct totals *totals)
{
	double error = STANDARD_ERRORS * sqrt(estimate_growth_variance(base, current, totals));
	struct growth growth = {
		.bytes = (int64_t)totals->current.values[SITE_LIVE][UNIT_BYTES] -
			 (int64_t)totals->base.values[SITE_LIVE][UNIT_BYTES],
		.error_bytes = error < (double)INT64_MAX ? (u64)round(error) : INT64_MAX,
	};

	growth.is_significant = (u64)imaxabs(growth.bytes) > growth.error_bytes;
	return growth;
}
