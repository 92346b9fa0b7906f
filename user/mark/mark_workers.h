/* SPDX-License-Identifier: MIT */
/*
 * The threads that mark in parallel. They block every asynchronous signal, are never stopped, and
 * exit after some seconds without work, so that they keep no process alive.
 * All but mark_workers_start() is called under the world lock.
 */
#ifndef KARENA_MARK_MARK_WORKERS_H
#define KARENA_MARK_MARK_WORKERS_H

#include <sys/types.h>

#include "base/util.h"

#define MAX_MARK_WORKERS 7

/* One for each CPU but the caller's, and no more than @max_count. */
size_t mark_workers_choose_count(size_t max_count);

/* Starts that many, less those that are running, unless the world lock is contended. */
void mark_workers_start(size_t max_count);

/*
 * Waits, with a timeout, until mark_workers_include() is true for every worker. A worker that is
 * stopped as a mutator becomes a root, and it holds stale pointers: the registers of the thread
 * that created it, and the frames of the thread that last used its cached stack.
 */
void mark_workers_wait_until_started(void);

/* Has each worker call @work soon, with an index of its own from 1 up. It waits for none. */
void mark_workers_wake(void (*work)(unsigned int index));

unsigned int mark_workers_get_count(void);
/* Returns 0 if there is no worker. */
unsigned int mark_workers_get_max_index(void);
bool mark_workers_include(pid_t tid);

void mark_workers_reinit_child(void);

#endif /* KARENA_MARK_MARK_WORKERS_H */
