/* SPDX-License-Identifier: MIT */
/* Applies the rules of the option "suppressions" to a scan. Requires in_debug_runtime. */
#ifndef KARENA_DEBUG_LEAK_SUPPRESSIONS_H
#define KARENA_DEBUG_LEAK_SUPPRESSIONS_H

#include "debug/finding/types.h"
#include "debug/leak/scan.h"

/* The result of suppressions_apply(). It starts zeroed. */
struct suppression_result {
	struct suppressed_count *counts; /* one for each rule */
	size_t rule_count;
	struct map backtraces; /* the set of the suppressed sites' backtrace ids */
};

/* Call it at start-up, before the process can lose access to @path. Prints a warning on failure. */
void suppressions_load(const char *path);

/*
 * Call it only within symbolizer_run(). Zeroes each site of @scan that a rule matches, and adds it
 * to @result. Returns whether it did so and other sites remain, which may be reachable from those.
 */
bool suppressions_apply(struct leak_scan *scan, struct suppression_result *result);
void suppression_result_release(struct suppression_result *result);

#endif /* KARENA_DEBUG_LEAK_SUPPRESSIONS_H */
