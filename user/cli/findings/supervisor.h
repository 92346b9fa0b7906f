/* SPDX-License-Identifier: MIT */
/* For `karena run`: stays as the program's parent, and collects the findings of all processes. */
#ifndef KARENA_CLI_FINDINGS_SUPERVISOR_H
#define KARENA_CLI_FINDINGS_SUPERVISOR_H

#include "cli/findings/formats.h"

struct supervisor_config {
	int error_exitcode; /* 0 for none */
	report_format *format; /* NULL for text, which the processes print themselves */
	const char *report_path; /* for @format; NULL for standard error */
	struct rule_counts rules;
};

/*
 * Forks, and returns only in the child, whose environment then has the library's options. The
 * parent exits with @config->error_exitcode if there are findings, and otherwise as the child did.
 */
void supervisor_fork(struct supervisor_config *config);

#endif /* KARENA_CLI_FINDINGS_SUPERVISOR_H */
