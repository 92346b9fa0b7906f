// SPDX-License-Identifier: MIT
#include "cli/visit.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/table.h"
#include "cli/watchdog.h"

/* After one process has blocked, since its owner can make many more. */
#define LATER_TIMEOUT_MS 200

struct job {
	struct visits visits;
	int mode;
	visit_function *function;
	void *context;
	size_t *next_index; /* shared */
};

struct visits visits_create(pid_t pid)
{
	DIR *directory = pid == ALL_PROCESSES ? opendir("/proc") : NULL;
	ARRAY_OF(pid_t) pids = {};
	struct visits visits;

	if (pid != ALL_PROCESSES)
		*array_add(&pids) = pid;
	else if (!directory)
		err(EXIT_FAILURE, "/proc");
	for (const struct dirent *entry; directory && (entry = readdir(directory));)
		if (parse_positive(entry->d_name))
			*array_add(&pids) = parse_positive(entry->d_name);
	if (directory)
		closedir(directory);
	visits = (struct visits){ shared_alloc(pids.count * sizeof(struct visit)), pids.count };
	for (size_t i = 0; i < pids.count; i++)
		visits.at[i].pid = pids.at[i];
	free(pids.at);
	return visits;
}

void visits_free(struct visits visits)
{
	shared_free(visits.at, visits.count * sizeof(*visits.at));
}

static int visit_remaining(void *argument)
{
	const struct job *job = argument;

	for (; *job->next_index < job->visits.count; ++*job->next_index) {
		struct visit *visit = &job->visits.at[*job->next_index];
		struct process process;

		if (visit->error)
			continue;
		visit->error = process_open(&process, visit->pid, job->mode);
		visit->maps_library = process.maps_library || process.heap_count;
		visit->is_on_device = process.heaps[0].is_on_device;
		if (!visit->error)
			visit->error = job->function(&process, visit, job->context);
		process_close(&process);
	}
	return EXIT_SUCCESS;
}

void visits_run(struct visits visits, int mode, visit_function *function, void *context)
{
	struct job job = { visits, mode, function, context, shared_alloc(sizeof(size_t)) };

	for (int timeout_ms = WATCHDOG_TIMEOUT_MS; *job.next_index < visits.count;
	     timeout_ms = LATER_TIMEOUT_MS) {
		int status = watchdog_run(visit_remaining, &job, timeout_ms);

		if (status > 0)
			errx(EXIT_FAILURE, "the child that reads processes has failed");
		if (status && *job.next_index < visits.count)
			visits.at[(*job.next_index)++].error = ETIMEDOUT;
	}
	shared_free(job.next_index, sizeof(size_t));
}
