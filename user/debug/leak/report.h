/* SPDX-License-Identifier: MIT */
/* Formats the result of a leak scan. */
#ifndef KARENA_DEBUG_LEAK_REPORT_H
#define KARENA_DEBUG_LEAK_REPORT_H

#include "debug/leak/scan.h"

/*
 * Call it only within symbolizer_run(). Reorders @scan->sites. If there are no leaks, it writes
 * nothing to @fd unless @is_requested.
 */
void leak_report_sites(int fd, struct leak_scan *scan, bool is_requested);
/* Reports that no scan was possible. */
void leak_report_error(int fd, const char *reason);

#endif /* KARENA_DEBUG_LEAK_REPORT_H */
