/* SPDX-License-Identifier: MIT */
/* The set of enabled debug modes. Any modes can be combined. debug/control.h changes the set. */
#ifndef KARENA_DEBUG_RUNTIME_MODES_H
#define KARENA_DEBUG_RUNTIME_MODES_H

#include "base/lock.h"

enum mode {
	/* These sample allocations, and do not intercept the fast path of free. */
	MODE_PROFILE = 1 << 0,
	MODE_GUARD_SAMPLED = 1 << 1,
	SAMPLING_MODES = MODE_PROFILE | MODE_GUARD_SAMPLED,

	/* The other modes intercept every call. */
	MODE_TRACE = 1 << 2,
	MODE_GUARD_ALL = 1 << 3,
	MODE_CHECK = 1 << 4,
	MODE_LEAKS = 1 << 5,
	MODE_PERTURB = 1 << 6,
	MODE_VALGRIND = 1 << 7,
	MODE_PEDANTIC = 1 << 8,
	/* Set with the first mode and never cleared, because a mode's blocks outlive the mode. */
	MODE_EVER_ENABLED = 1 << 30,
};

extern HIDDEN u32 debug_modes;
extern HIDDEN struct lock modes_lock;

/* Updates debug_modes, and diverts the fast paths of all threads accordingly. */
void modes_update_locked(u32 enabled, u32 disabled);

static inline bool mode_is_on(u32 modes)
{
	return load_relaxed(&debug_modes) & modes;
}

static inline bool modes_intercept_all(void)
{
	return mode_is_on(~(u32)(SAMPLING_MODES | MODE_EVER_ENABLED));
}

#endif /* KARENA_DEBUG_RUNTIME_MODES_H */
