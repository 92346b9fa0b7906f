// SPDX-License-Identifier: MIT
/* karena stats */
#include <stdlib.h>

#include "cli/command.h"
#include "cli/print.h"

static int stats_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "cgroup", no_argument, NULL, 'c' },
		{ "json", no_argument, NULL, 'j' },
		{ "prometheus", no_argument, NULL, 'p' },
		END_OF_OPTIONS,
	};
	bool by_cgroup = false, json = false, prometheus = false;
	struct snapshot snapshot;
	const char *pid;

	for (int option; (option = next_option(argc, argv, options)) != -1;) {
		by_cgroup |= option == 'c';
		json |= option == 'j';
		prometheus |= option == 'p';
	}
	pid = optional_operand(argc, argv);
	if (json && prometheus)
		usage_error("give either --json or --prometheus");
	if (pid && by_cgroup)
		usage_error("give either a PID or --cgroup");

	snapshot = snapshot_take(pid ? parse_pid(pid) : ALL_PROCESSES);
	snapshot_report_problem(&snapshot);
	if (json || prometheus)
		snapshot_add_totals(&snapshot);
	if (by_cgroup) {
		struct snapshot processes = snapshot;

		snapshot = snapshot_sum_cgroups(&processes);
		snapshot.totals = processes.totals;
		processes.totals = (typeof(processes.totals)){};
		snapshot_free(&processes);
	}
	snapshot_sort(&snapshot, METRIC_RESIDENT);
	if (json)
		print_json(&snapshot);
	else if (prometheus)
		print_prometheus(&snapshot);
	else
		print_table(stdout, &snapshot, 0);
	snapshot_free(&snapshot);
	return EXIT_SUCCESS;
}

const struct command stats_command = {
	.name = "stats",
	.arguments = "[PID | --cgroup] [--json | --prometheus]",
	.summary = "Show the heaps on this machine",
	.details = "  PID           show one process, with its size classes\n"
		   "  --cgroup      sum the processes of each cgroup\n"
		   "  --json        print JSON\n"
		   "  --prometheus  print Prometheus's text format\n",
	.main = stats_main,
};
