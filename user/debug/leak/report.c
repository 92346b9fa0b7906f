// SPDX-License-Identifier: MIT
#include "debug/leak/report.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/report.h"
#include "debug/backtrace/print.h"

/* Orders direct leaks before indirect ones, and then by descending size. */
static int compare_sites(const void *first, const void *second)
{
	const struct leak_site *a = first, *b = second;

	if (a->is_indirect != b->is_indirect)
		return a->is_indirect - b->is_indirect;
	return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static const char *get_plural_suffix(size_t count)
{
	return count == 1 ? "" : "s";
}

void leak_report_sites(int fd, struct leak_scan *scan, bool is_requested)
{
	struct leak_site *sites = scan->sites, totals[2] = { { 0 }, { 0 } };
	size_t count = 0;

	for (size_t i = 0; i < scan->site_count; i++)
		if (sites[i].blocks)
			sites[count++] = sites[i];
	if (count)
		qsort(sites, count, sizeof(*sites), compare_sites);
	for (const struct leak_site *site = sites; site < sites + count; site++) {
		report_to(fd, "%s: %zu bytes in %zu block%s, allocated:",
			  site->is_indirect ? "indirect leak" : "leak", site->bytes, site->blocks,
			  get_plural_suffix(site->blocks));
		print_backtrace(fd, site->backtrace);
		totals[site->is_indirect].bytes += site->bytes;
		totals[site->is_indirect].blocks += site->blocks;
	}
	if (count)
		report_to(
			fd,
			"%.64s[%d] lost %zu bytes in %zu block%s directly, and %zu bytes in %zu block%s through them",
			program_invocation_short_name, getpid(), totals[0].bytes, totals[0].blocks,
			get_plural_suffix(totals[0].blocks), totals[1].bytes, totals[1].blocks,
			get_plural_suffix(totals[1].blocks));
	else if (is_requested)
		report_to(fd, "%.64s[%d] has lost nothing", program_invocation_short_name,
			  getpid());
}

void leak_report_error(int fd, const char *reason)
{
	report_to(fd, "cannot check for leaks: %s", reason);
}
