// SPDX-License-Identifier: MIT
/* What both readers share: adding a sample to a profile. */
#include "cli/report/profile.h"

#include <stdlib.h>

bool profile_add_sample(struct profile *profile, const struct sample *sample, unsigned int bucket)
{
	for (size_t metric = 0; metric < SITE_METRIC_COUNT; metric++)
		for (size_t unit = 0; unit < UNIT_COUNT; unit++)
			if (sample->counters.values[metric][unit] >
			    INT64_MAX - profile->total.values[metric][unit])
				return false;
	counters_add(&profile->total, &sample->counters);
	if (bucket != NO_BUCKET)
		counters_add(&profile->sizes[bucket], &sample->counters);
	*array_add(&profile->samples) = *sample;
	return true;
}

void profile_free(struct profile *profile)
{
	free(profile->name);
	free(profile->description);
	free(profile->process);
	free(profile->live_series.bytes.at);
	free(profile->rss_series.bytes.at);
	free(profile->samples.at);
}
