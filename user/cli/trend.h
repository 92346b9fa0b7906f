// SPDX-License-Identifier: MIT
/* How a row has changed over the last snapshots, for `karena top`. */
#ifndef KARENA_CLI_TREND_H
#define KARENA_CLI_TREND_H

#include <stdio.h>

#include "cli/snapshot.h"

#define MAX_TREND_WIDTH 24

struct trend {
	double rates[METRIC_COUNT]; /* per second; 0 in a new row */
	size_t count;
	uint64_t resident_bytes[MAX_TREND_WIDTH]; /* the newest first */
};

/* Gives each row of @snapshot a trend. It reorders @previous, which is @elapsed_ms older. */
void trends_update(struct snapshot *snapshot, struct snapshot *previous, uint64_t elapsed_ms);

/* A sparkline of @width columns. */
void trend_print(FILE *out, const struct trend *trend, size_t width);

#endif /* KARENA_CLI_TREND_H */
