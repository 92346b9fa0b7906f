/* SPDX-License-Identifier: MIT */
/* The forms in which a snapshot is shown. */
#ifndef KARENA_CLI_PRINT_H
#define KARENA_CLI_PRINT_H

#include <stdio.h>

#include "cli/snapshot.h"

/*
 * A line of headings, a line of sums if there are several rows, the rows, and the details of a
 * single process. With a @trend_width, every row has a trend, and it is shown.
 */
void print_table(FILE *out, const struct snapshot *snapshot, size_t trend_width);
void print_json(const struct snapshot *snapshot);
void print_prometheus(const struct snapshot *snapshot);

#endif /* KARENA_CLI_PRINT_H */
