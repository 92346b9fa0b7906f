// SPDX-License-Identifier: MIT
/* Reads the sample store of another process, which does not stop for it. Use watchdog_run(). */
#ifndef KARENA_CLI_CAPTURE_REMOTE_STORE_H
#define KARENA_CLI_CAPTURE_REMOTE_STORE_H

#include "cli/process.h"
#include "debug/profile/snapshot.h"

struct remote_store {
	struct process process;
	size_t heap_index; /* of the library that has the profiler */
	u64 address;
};

/* Returns 0, an error of process_open(), or ENOTSUP if no library of the process has a profiler. */
int remote_store_open(struct remote_store *store, pid_t pid, int mode);

/* Returns 0, ESRCH or EBADMSG. */
int remote_store_read_status(const struct remote_store *store, struct store_status *status);

/* Returns 0, ESRCH or an error of profile_snapshot_read(). On an error, @snapshot needs no freeing.
 */
int remote_store_read(const struct remote_store *store, struct profile_snapshot *snapshot);

/* Adds the process's present RSS to @rss, whose clock began at @start_ns. */
void record_process_rss(struct timeline *rss, u64 start_ns, int process_directory);

/* Prints one line for any of those errors, or for ETIMEDOUT. Returns EXIT_FAILURE. */
int print_store_error(pid_t pid, int error);

#endif /* KARENA_CLI_CAPTURE_REMOTE_STORE_H */
