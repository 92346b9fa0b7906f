// SPDX-License-Identifier: MIT
/* When the library releases idle pages. Call these with no group's lock held. */
#ifndef KARENA_ARENA_DECAY_H
#define KARENA_ARENA_DECAY_H

#include "arena/page_state.h"

/* Held by the one thread that updates the limits. Only fork waits for it. */
extern HIDDEN struct lock decay_lock;

/* Also after a change of the delay option. */
void decay_init(void);
/* Reads the limits of the cgroup and the machine. It opens files: not for malloc() or free(). */
void decay_read_memory_limit(void);
/* Declares whether a thread runs the steps while the program sleeps. */
void decay_set_timer(bool has_timer);

/* The page layer decides this as it marks pages. */
static inline bool decay_is_due(void)
{
	return load_relaxed(&decay_trigger.is_due);
}

/* With the limit option, a caller cannot rely on a step that another thread has only begun. */
static inline bool decay_needs_step(void)
{
	return decay_is_due() || has_faulted_under_limit;
}

/*
 * Applies the limits and ages idle pages, with RECLAIM_BUDGET_BYTES + @requested_bytes of
 * work at most: the step stays due if that is too little. Only the limit option can call for
 * more. Returns whether a new tick has begun, of which the delay option has KARENA_RELEASE_AGE.
 */
bool decay_run_step(size_t requested_bytes);

/* Releases every idle page, with @may_open_device through the module. False if there was none. */
bool decay_release_all(bool may_open_device);

/* Records that the program has just had to fault @bytes in again. */
void decay_expect_reuse(size_t bytes);

/* The most that has been resident in arenas and plain mappings, as of the last step. */
size_t decay_get_peak_bytes(void);

#endif /* KARENA_ARENA_DECAY_H */
