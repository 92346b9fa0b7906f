/* SPDX-License-Identifier: MIT */
/*
 * Starts and stops the debug modes. A mode's directory only prepares its state; this is the only
 * code that changes debug_modes. Changes apply to all threads. Functions require in_debug_runtime
 * unless noted.
 */
#ifndef KARENA_DEBUG_CONTROL_H
#define KARENA_DEBUG_CONTROL_H

#include "debug/runtime/context.h"
#include "debug/runtime/modes.h"

void debug_enable_modes(u32 modes);
void debug_disable_modes(u32 modes);

/* For M_PERTURB; see check_set_perturb(). Needs no in_debug_runtime. */
void debug_set_perturb(u8 byte);

/* Call it once, before any thread has allocated under a mode: see init_thread() in entry.c. */
void debug_start_profiler(void);

void debug_start_trace(const char *path);

/* For mtrace() and muntrace(). Both are no-ops if the option "trace" is set. */
void debug_start_mtrace(const char *path);
void debug_stop_mtrace(void);

#endif /* KARENA_DEBUG_CONTROL_H */
