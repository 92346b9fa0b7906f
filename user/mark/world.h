/* SPDX-License-Identifier: MIT */
/*
 * Stopping the world. The collector and the leak finder both do this:
 *
 *	world_enter(job, context), and within job():
 *		take what no stopped thread may hold: roots_lock, then heap_lock_all() or so
 *		if ((failure = world_stop())) ... nothing is stopped: report it, conclude nothing
 *		roots_visit(), mark_*()
 *		world_resume()
 *
 * A stopped thread may hold any other lock, those of stdio and the loader too. While the world is
 * stopped, the loads of mark/nofault.h work.
 */
#ifndef KARENA_MARK_WORLD_H
#define KARENA_MARK_WORLD_H

#include "mark/stopped.h"

/* Initializes this layer; call it first, with no lock held. It is cheap to repeat. */
void world_init(void);

/* For less than a second, and less still after a signal. It is no cancellation point. */
void world_sleep_ms(long ms);

/* Calls @job under the world lock. The caller's registers and frames are roots; @job's are not. */
void world_enter(void (*job)(void *context), void *context);
/*
 * Calls @job(@context) as world_enter() does, or returns false after a short timeout: the holder of
 * the world lock may be waiting for the caller.
 */
bool world_try_enter(void (*job)(void *context), void *context);

/* Returns NULL with the world stopped; or, with nothing stopped, the reason as a phrase. */
const char *world_stop(void);
/* As world_stop(), but threads in blocking regions keep running, and may call malloc. */
const char *world_stop_mutators(void);
void world_resume(void);

#endif /* KARENA_MARK_WORLD_H */
