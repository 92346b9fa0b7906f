/* SPDX-License-Identifier: MIT */
/*
 * A finding is a misuse, a leak, or a check that could not run. It is printed as text, and appended
 * to the file of the option "findings", from which `karena run` collects those of all processes.
 * All functions require in_debug_runtime.
 */
#ifndef KARENA_DEBUG_FINDING_FINDING_H
#define KARENA_DEBUG_FINDING_FINDING_H

#include "debug/finding/types.h"

/* Prints and records @finding. Call it only within symbolizer_run(). */
void finding_report(const struct finding *finding);
/* Prints and records "@prefix: @reason", for a check that could not run. Acquires no lock. */
void finding_report_failure(const char *prefix, const char *reason);
/* Prints and records @count, the matches of a suppression rule. It is not a finding. */
void finding_report_suppressed(const struct suppressed_count *count);

/* Whether the process must exit with the option "error_exitcode", as no tool has its findings. */
bool findings_are_uncollected(void);
/* Calls _exit() with that status, if so. */
void findings_exit_if_uncollected(void);
void findings_reinit_child(void);

#endif /* KARENA_DEBUG_FINDING_FINDING_H */
