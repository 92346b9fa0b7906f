// SPDX-License-Identifier: MIT
/*
 * There can be as many sites as samples, so none is stored: the samples are sorted by a hash of
 * their site, and each ranking sums the runs again. The hash has 64 bits and a random seed, and
 * collisions are ignored.
 */
#include "cli/report/sites.h"

#include <stdlib.h>

#include "cli/text.h"

#define SIGNIFICANT_BIT (1ULL << 63)

struct site_member {
	u64 site_hash;
	size_t sample_index;
};

struct ranking {
	enum site_metric metric;
	enum unit unit;
	int growth_sign; /* 0 to rank by @metric and @unit */
};

struct ranked_site {
	u64 score;
	u32 first_sample; /* breaks ties in the order of the file */
	u32 first_member;
};

static u64 hash_site(const struct analysis *analysis, const struct sample *sample)
{
	struct frame frames[MAX_STACK_DEPTH];
	size_t depth = site_get_frames(analysis, &sample->stack, frames);

	for (size_t i = 0; i < depth && analysis_is_comparison(analysis); i++)
		frames[i] = (struct frame){ .function = frames[i].function };
	return map_hash(frames, depth * sizeof(*frames));
}

static int compare_members(const void *first, const void *second)
{
	const struct site_member *a = first, *b = second;

	if (a->site_hash != b->site_hash)
		return a->site_hash < b->site_hash ? -1 : 1;
	return a->sample_index < b->sample_index ? -1 : 1;
}

void site_index_build(struct site_index *index, const struct analysis *analysis)
{
	size_t count = analysis_count_samples(analysis);
	struct site_member *members = allocated(calloc(count + 1, sizeof(*members)));

	for (size_t i = 0; i < count; i++)
		members[i] =
			(struct site_member){ hash_site(analysis, analysis_get_sample(analysis, i)),
					      i };
	qsort(members, count, sizeof(*members), compare_members);
	*index = (struct site_index){ analysis, count, members };
}

void site_index_free(struct site_index *index)
{
	free(index->members);
}

/* Sums the site that starts at member @first, and returns the first member of the next. */
static size_t sum_site(const struct site_index *index, size_t first, struct site *site)
{
	const struct site_member *members = index->members;
	const struct sample *largest =
		analysis_get_sample(index->analysis, members[first].sample_index);
	size_t i = first;

	*site = (struct site){ 0 };
	for (; i < index->count && members[i].site_hash == members[first].site_hash; i++) {
		const struct sample *sample =
			analysis_get_sample(index->analysis, members[i].sample_index);

		totals_add_sample(&site->totals, sample);
		/* The current profile's samples come first, so its lines are preferred. */
		if (sample->is_base == largest->is_base &&
		    sample->counters.values[SITE_LIVE][UNIT_BYTES] >
			    largest->counters.values[SITE_LIVE][UNIT_BYTES])
			largest = sample;
	}
	site->stack = largest->stack;
	return i;
}

static u64 score_site(const struct analysis *analysis, const struct totals *totals,
		      struct ranking ranking)
{
	struct growth growth;

	if (!ranking.growth_sign)
		return totals->current.values[ranking.metric][ranking.unit];
	growth = analysis_get_growth(analysis, totals);
	growth.bytes *= ranking.growth_sign;
	if (growth.bytes <= 0)
		return 0;
	return (u64)growth.bytes | (growth.is_significant ? SIGNIFICANT_BIT : 0);
}

static int compare_ranked_sites(const void *first, const void *second)
{
	const struct ranked_site *a = first, *b = second;

	if (a->score != b->score)
		return a->score > b->score ? -1 : 1;
	return a->first_sample < b->first_sample ? -1 : 1;
}

static site_array rank_sites(const struct site_index *index, struct ranking ranking, size_t limit)
{
	ARRAY_OF(struct ranked_site) ranked = { 0 };
	site_array sites = { 0 };

	for (size_t first = 0, next; first < index->count; first = next) {
		struct site site;
		u64 score;

		next = sum_site(index, first, &site);
		score = score_site(index->analysis, &site.totals, ranking);
		if (score)
			*array_add(&ranked) =
				(struct ranked_site){ score, index->members[first].sample_index,
						      first };
	}
	if (ranked.count)
		qsort(ranked.at, ranked.count, sizeof(*ranked.at), compare_ranked_sites);
	for (size_t i = 0; i < ranked.count && i < limit; i++)
		sum_site(index, ranked.at[i].first_member, array_add(&sites));
	free(ranked.at);
	return sites;
}

site_array rank_sites_by_value(const struct site_index *index, enum site_metric metric,
			       enum unit unit, size_t limit)
{
	return rank_sites(index, (struct ranking){ .metric = metric, .unit = unit }, limit);
}

site_array rank_sites_by_growth(const struct site_index *index, int sign, size_t limit)
{
	return rank_sites(index, (struct ranking){ .growth_sign = sign }, limit);
}
