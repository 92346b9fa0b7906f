// SPDX-License-Identifier: MIT
#include "debug/finding/finding.h"

#include <stdio.h>
#include <unistd.h>

#include "base/options.h"
#include "debug/finding/json.h"
#include "debug/finding/text.h"
#include "debug/runtime/output.h"

static bool has_uncollected_findings;

/* A finding that cannot be recorded is printed in any case. Returns whether to print. */
static bool count_finding(bool is_recorded)
{
	if (!is_recorded)
		store_relaxed(&has_uncollected_findings, true);
	return !is_recorded || options.text_reports;
}

void finding_report(const struct finding *finding)
{
	if (count_finding(options.findings && finding_append_json(options.findings, finding)))
		finding_print(output_get_log_fd(), finding);
}

void finding_report_failure(const char *prefix, const char *reason)
{
	struct finding finding = { .kind = "check failed" };

	(void)snprintf(finding.message, sizeof(finding.message), "%s: %s", prefix, reason);
	finding_report(&finding);
}

void finding_report_suppressed(const struct suppressed_count *count)
{
	if (!(options.findings && suppressed_append_json(options.findings, count)) ||
	    options.text_reports)
		suppressed_print(output_get_log_fd(), count);
}

bool findings_are_uncollected(void)
{
	return options.error_exitcode && load_relaxed(&has_uncollected_findings);
}

void findings_exit_if_uncollected(void)
{
	if (findings_are_uncollected())
		_exit((int)options.error_exitcode);
}

void findings_reinit_child(void)
{
	has_uncollected_findings = false;
}
