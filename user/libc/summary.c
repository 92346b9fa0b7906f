// SPDX-License-Identifier: MIT
/* The summary that stats=1 prints at exit. Many programs close standard error before then. */
#include <errno.h>
#include <unistd.h>

#include "base/options.h"
#include "base/report.h"
#include "core/stats.h"
#include "debug/runtime/output.h"

/* After the constructor that reads the options. */
__attribute__((constructor(102))) static void keep_stderr(void)
{
	if (options.stats)
		output_save_stderr();
}

__attribute__((destructor)) static void print_summary(void)
{
	struct karena_stats stats;

	if (!options.stats)
		return;
	stats_collect(&stats);
	report_to(output_get_log_fd(),
		  "%.64s[%d]: backend=%s arenas=%lu live_bytes=%lu free_bytes=%lu mapped_bytes=%lu"
		  " resident_bytes=%lu released_bytes=%lu peak_bytes=%lu",
		  program_invocation_short_name, getpid(), karena_backend(), stats.arenas,
		  stats.live_bytes, stats.free_bytes, stats.mapped_bytes, stats.resident_bytes,
		  stats.released_bytes, stats.peak_bytes);
}
