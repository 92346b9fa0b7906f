/* SPDX-License-Identifier: MIT */
/*
 * Prevents the program's calls from blocking on the debug runtime's locks while a fork holds them;
 * core/fork.c explains the deadlock. A call enters the barrier before it acquires any such lock. A
 * fork closes the barrier, and waits for the calls that have entered to leave.
 */
#ifndef KARENA_DEBUG_RUNTIME_FORK_BARRIER_H
#define KARENA_DEBUG_RUNTIME_FORK_BARRIER_H

#include "base/util.h"

bool fork_barrier_enter_threaded(void);
void fork_barrier_leave_threaded(void);

/* Returns false if a fork has kept the barrier closed past a timeout: bypass the modes then. */
FAST_PATH bool fork_barrier_enter(void)
{
	return single_threaded() || fork_barrier_enter_threaded();
}

FAST_PATH void fork_barrier_leave(void)
{
	if (!single_threaded())
		fork_barrier_leave_threaded();
}

void fork_barrier_close(void);
void fork_barrier_open(void);
void fork_barrier_reinit_child(void);

#endif /* KARENA_DEBUG_RUNTIME_FORK_BARRIER_H */
