// SPDX-License-Identifier: MIT
/*
 * Finding the heaps of another process, and access to its memory. Nothing that is read can be
 * trusted, and it may change between two reads. Call these within watchdog_run().
 */
#ifndef KARENA_CLI_PROCESS_H
#define KARENA_CLI_PROCESS_H

#include <linux/karena.h>
#include <sys/types.h>

#include "base/inspect.h"

struct process {
	pid_t pid;
	int directory; /* in /proc, of a thread that is alive */
	int memory;
	bool maps_library; /* by the name of the file; known even if its memory cannot be read */
	size_t heap_count;
	struct inspect_block heaps[KARENA_MAX_HEAPS]; /* as they were when it was opened */
};

struct process_status {
	char state; /* as in ps(1) */
	u64 anonymous_bytes, swapped_bytes, peak_anonymous_bytes;
	u64 mapped_bytes, writable_bytes;
	u64 caught_signals, pending_signals; /* masks; the second is of the whole process */
};

/*
 * @mode is O_RDONLY or O_RDWR. Call process_close() whatever the result, which is 0 or:
 *
 *	ESRCH	no such process		ENOENT	it has no heap
 *	EACCES	access is denied	EPROTO	its library has another INSPECT_VERSION
 *	EBADMSG	its heap is corrupt	any other error of open()
 */
int process_open(struct process *process, pid_t pid, int mode);
/* Opens only what process_read_status() needs, which takes none of the process's locks. */
int process_open_directory(struct process *process, pid_t pid);
void process_close(struct process *process);

/* Each is false unless all @bytes were copied. */
bool process_read(const struct process *process, u64 address, void *buffer, size_t bytes);
bool process_write(const struct process *process, u64 address, const void *buffer, size_t bytes);

/* False if the process has exited. */
bool process_read_status(const struct process *process, struct process_status *status);

static inline bool process_is_stopped(const struct process_status *status)
{
	return status->state == 'T' || status->state == 't';
}

/* One line, to be freed, for an error of process_open(), or ETIMEDOUT for a blocked access. */
char *process_explain_error(pid_t pid, int error);

#endif /* KARENA_CLI_PROCESS_H */
