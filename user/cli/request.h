// SPDX-License-Identifier: MIT
/* The tool's side of the requests in base/inspect.h. Each goes to every heap of the process. */
#ifndef KARENA_CLI_REQUEST_H
#define KARENA_CLI_REQUEST_H

#include "cli/process.h"

/* The process was opened with O_RDWR. Returns 0, or ESRCH if it has exited. */
int request_post(const struct process *process, size_t kind, u64 value);

/*
 * Checks the last request of @kind without waiting. Returns 0 and the @result of @heap_index,
 * ESRCH, or EINPROGRESS if the request is still pending, as it then stays.
 */
int request_poll(const struct process *process, size_t heap_index, size_t kind, int64_t *result);

/*
 * Repeats request_poll() while it returns EINPROGRESS, until the process is stopped or the timeout
 * expires. That runs from @start_ms of os_now_ms(), when the request was posted.
 */
int request_wait(const struct process *process, size_t heap_index, size_t kind, u64 start_ms,
		 int64_t *result);

#endif /* KARENA_CLI_REQUEST_H */
