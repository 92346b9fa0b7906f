/* SPDX-License-Identifier: MIT */
/*
 * Groups samples into allocation sites, and ranks them. A site is the innermost frames of a
 * stack that are not skippable. A comparison identifies it by function names alone, as lines
 * differ between builds.
 */
#ifndef KARENA_CLI_REPORT_SITES_H
#define KARENA_CLI_REPORT_SITES_H

#include "cli/report/analysis.h"

struct site {
	struct stack stack; /* of its sample with the most live bytes */
	struct totals totals;
};

typedef ARRAY_OF(struct site) site_array;

struct site_index {
	const struct analysis *analysis;
	size_t count;
	struct site_member *members; /* one for each sample; those of a site are adjacent */
};

void site_index_build(struct site_index *index, const struct analysis *analysis);
void site_index_free(struct site_index *index);

/* Each returns at most @limit sites, and none whose value is 0. The caller frees the array. */
site_array rank_sites_by_value(const struct site_index *index, enum site_metric metric,
			       enum unit unit, size_t limit);
/* @sign is 1 for growth and -1 for shrinkage. Significant changes precede all others. */
site_array rank_sites_by_growth(const struct site_index *index, int sign, size_t limit);

#endif /* KARENA_CLI_REPORT_SITES_H */
