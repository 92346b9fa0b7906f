/* SPDX-License-Identifier: MIT */
/* Finalizers: functions that run when a block has become unreachable. */
#ifndef KARENA_GC_FINALIZE_H
#define KARENA_GC_FINALIZE_H

#include "gc/state.h"

/* Exchanges *@call with the finalizer of @block. Returns 0, EINVAL or ENOMEM. */
int finalize_swap(void *block, struct karena_gc_finalizer *call);
/* Makes every finalizer due, even that of a reachable block. */
void finalize_queue_all(void);

/* With the world stopped: before the roots are drained, and after. Drain again then. */
void finalize_mark_roots(void);
void finalize_queue_unreached(void);

/* With the world running. */
void finalize_shrink_locked(void);
/* For a block that is freed early. */
void finalize_remove_locked(const void *block);

/* These need no lock. */
size_t finalize_get_count(void);
size_t finalize_get_due_count(void);

/* Runs the finalizers that are due, unless the program has deferred them. */
void finalize_run_due(void);

#endif /* KARENA_GC_FINALIZE_H */
