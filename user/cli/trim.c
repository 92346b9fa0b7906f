// SPDX-License-Identifier: MIT
/* karena trim. The module does the work if it can, and otherwise the process is asked to. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "base/system.h"
#include "cli/command.h"
#include "cli/device.h"
#include "cli/request.h"
#include "cli/snapshot.h"
#include "cli/text.h"
#include "cli/visit.h"
#include "cli/watchdog.h"

/* An error that keeps visits_run() from a process that needs no request. */
#define NO_REQUEST EALREADY

static int trim_by_module(const struct device *device, struct visit *visit)
{
	struct karena_trim request = { .pid = visit->pid };

	if (ioctl(device->fd, KARENA_IOC_TRIM, &request))
		return errno == ENOENT ? ESRCH : errno;
	visit->results[REQUEST_TRIM] = (int64_t)request.released_bytes;
	return NO_REQUEST;
}

static int post_trim(const struct process *process, struct visit *, void *)
{
	return request_post(process, REQUEST_TRIM, 0);
}

static int wait_for_trim(const struct process *process, struct visit *visit, void *start_ms)
{
	for (size_t i = 0; i < process->heap_count; i++) {
		int64_t bytes;
		int error = request_wait(process, i, REQUEST_TRIM, *(u64 *)start_ms, &bytes);

		if (error)
			return error;
		visit->results[REQUEST_TRIM] += (int64_t)min_size(bytes, MIB * GIB);
	}
	return 0;
}

/* One visit for each row. All requests are posted first, so that their timeouts overlap. */
static struct visits trim_rows(const struct snapshot *snapshot)
{
	struct visits visits = { shared_alloc(snapshot->rows.count * sizeof(struct visit)),
				 snapshot->rows.count };
	struct device device = device_open();
	u64 start_ms;

	for (size_t i = 0; i < visits.count; i++) {
		const struct row *row = &snapshot->rows.at[i];

		visits.at[i].pid = row->pid;
		if (row->is_on_device && device.reclaims)
			visits.at[i].error = trim_by_module(&device, &visits.at[i]);
		else if (row->has_split && row->values[METRIC_FREE] == row->values[METRIC_PINNED])
			visits.at[i].error = NO_REQUEST;
	}
	device_close(&device);
	visits_run(visits, O_RDWR, post_trim, NULL);
	start_ms = os_now_ms();
	visits_run(visits, O_RDWR, wait_for_trim, &start_ms);
	return visits;
}

static void explain_failure(const struct row *row, int error)
{
	char *text = process_explain_error(row->pid, error);

	if (error == EINPROGRESS)
		warnx("process %d is stopped, or idle with no reclaimer thread or module; it releases "
		      "%s and drains %s of thread caches when it next uses its heap (see background=1)",
		      row->pid, size_text(row->values[METRIC_RELEASABLE]).text,
		      size_text(row->values[METRIC_CACHED]).text);
	else
		warnx("cannot trim: %s", text);
	free(text);
}

static void explain_empty_trim(const struct row *row)
{
	if (row->has_split && row->values[METRIC_RELEASABLE])
		warnx("its %s of free pages are locked, or were reused meanwhile",
		      size_text(row->values[METRIC_RELEASABLE]).text);
	else if (row->has_split)
		warnx("no page is wholly free: live blocks pin %s, and thread caches hold %s",
		      size_text(row->values[METRIC_PINNED]).text,
		      size_text(row->values[METRIC_CACHED]).text);
}

static int trim_processes(pid_t pid)
{
	struct snapshot snapshot = snapshot_take(pid);
	unsigned int process_count = 0;
	int status = EXIT_SUCCESS;
	u64 released_bytes = 0;
	struct visits visits;

	snapshot_report_problem(&snapshot);
	visits = trim_rows(&snapshot);
	for (size_t i = 0; i < visits.count; i++) {
		int error = visits.at[i].error;

		if (!error || error == NO_REQUEST) {
			released_bytes += visits.at[i].results[REQUEST_TRIM];
			process_count++;
		} else if (pid != ALL_PROCESSES || (error != ESRCH && error != ENOENT)) {
			explain_failure(&snapshot.rows.at[i], error);
			status = EXIT_FAILURE;
		}
	}
	if (status == EXIT_SUCCESS || process_count)
		printf("released %s from %u %s\n", size_text(released_bytes).text, process_count,
		       process_count == 1 ? "process" : "processes");
	if (pid != ALL_PROCESSES && process_count && !released_bytes)
		explain_empty_trim(snapshot.rows.at);
	visits_free(visits);
	snapshot_free(&snapshot);
	return status;
}

static int trim_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "all", no_argument, NULL, 'a' },
		END_OF_OPTIONS,
	};
	const char *operand;
	bool all = false;

	while (next_option(argc, argv, options) != -1)
		all = true;
	operand = optional_operand(argc, argv);
	if (all == !!operand)
		usage_error("give either a PID or --all");
	return trim_processes(all ? ALL_PROCESSES : parse_pid(operand));
}

const struct command trim_command = {
	.name = "trim",
	.arguments = "PID | --all",
	.summary = "Return a process's free pages to the system now",
	.details = "  --all  trim every process of yours; for root, every process\n",
	.main = trim_main,
};
