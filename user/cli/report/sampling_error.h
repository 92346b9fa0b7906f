/* SPDX-License-Identifier: MIT */
/* The sampling error of live bytes, and of their growth between two profiles. */
#ifndef KARENA_CLI_REPORT_SAMPLING_ERROR_H
#define KARENA_CLI_REPORT_SAMPLING_ERROR_H

#include "cli/report/profile.h"

/* The sums over one set of samples, in each profile. Without --base, @base is zero. */
struct totals {
	struct counters current, base;
};

struct growth {
	int64_t bytes;
	u64 error_bytes; /* three standard errors */
	bool is_significant; /* |@bytes| > @error_bytes */
};

/* @sample_count is the unscaled number of live samples behind @counters, or 0 if unknown. */
double estimate_live_variance(const struct profile *profile, const struct counters *counters,
			      u64 sample_count);

/* Whether both profiles state the same pid and name, and when their sampling began. */
bool is_same_process(const struct profile *base, const struct profile *current);
/* Whether @current continues the sampling that @base recorded, in the same process. */
bool is_same_session(const struct profile *base, const struct profile *current);

struct growth estimate_growth(const struct profile *base, const struct profile *current,
			      const struct totals *totals);

static inline void totals_add_sample(struct totals *totals, const struct sample *sample)
{
	counters_add(sample->is_base ? &totals->base : &totals->current, &sample->counters);
}

#endif /* KARENA_CLI_REPORT_SAMPLING_ERROR_H */
