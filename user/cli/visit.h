// SPDX-License-Identifier: MIT
/* Calling a function on each of many processes, so that one that blocks holds up no other. */
#ifndef KARENA_CLI_VISIT_H
#define KARENA_CLI_VISIT_H

#include "cli/metric.h"
#include "cli/process.h"

#define ALL_PROCESSES 0

struct visit {
	pid_t pid;
	int error; /* of process_open() or of the function, or ETIMEDOUT */
	bool maps_library, is_on_device;
	u64 values[METRIC_COUNT];
	int64_t results[REQUEST_COUNT];
};

/* In memory that the child of the watchdog shares. */
struct visits {
	struct visit *at;
	size_t count;
};

typedef int visit_function(const struct process *process, struct visit *visit, void *context);

/* For @pid, or for ALL_PROCESSES in /proc. */
struct visits visits_create(pid_t pid);
void visits_free(struct visits visits);

/* Opens each process that has no error yet with @mode, and calls @function in a child. */
void visits_run(struct visits visits, int mode, visit_function *function, void *context);

#endif /* KARENA_CLI_VISIT_H */
