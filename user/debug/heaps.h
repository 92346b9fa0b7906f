/* SPDX-License-Identifier: MIT */
/* Applies the checker, the guards and the profiler to explicit heaps, through heap/hooks.h. */
#ifndef KARENA_DEBUG_HEAPS_H
#define KARENA_DEBUG_HEAPS_H

#include "base/lock.h"

/* Guards the set of hooked heaps. It precedes the lock of each, and all others of the runtime. */
extern HIDDEN struct lock hooked_heaps_lock;

/* Call it after the modes have changed. */
void heaps_update_hooks(void);

/* Calls misuse_handle() on the first corruption of any block. Requires in_debug_runtime. */
void heaps_check_at_exit(void);

#endif /* KARENA_DEBUG_HEAPS_H */
