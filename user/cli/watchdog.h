// SPDX-License-Identifier: MIT
/*
 * An access to another process can block for as long as that process likes: on its mmap lock, or
 * on a page that FUSE supplies. Only a fatal signal ends that, so such work runs in a child.
 */
#ifndef KARENA_CLI_WATCHDOG_H
#define KARENA_CLI_WATCHDOG_H

#include "base/util.h"

#define WATCHDOG_TIMEOUT_MS 2000

/*
 * Runs @function in a child, and returns its exit status. Returns -1, having killed the child, if
 * one access has blocked for @timeout_ms. The child does not flush its streams.
 */
int watchdog_run(int (*function)(void *argument), void *argument, int timeout_ms);

/* Around each access, within watchdog_run(). */
void watchdog_begin_access(void);
void watchdog_end_access(void);

/* Zeroed memory in which the child can leave its results. Exits on failure. */
void *shared_alloc(size_t bytes);
void shared_free(void *memory, size_t bytes);

#endif /* KARENA_CLI_WATCHDOG_H */
