/* SPDX-License-Identifier: MIT */
/*
 * Loads libdw and its dependencies, which only the debug modes need.
 *
 * The library's constructor cannot do that, because it runs before libc has initialized. The first
 * allocation after that does. It precedes the creation of a second thread, so no later call waits
 * for the dynamic loader. Without the libraries, as in a static program, frames have no function
 * names or lines.
 */
#ifndef KARENA_DEBUG_BACKTRACE_LIBRARIES_H
#define KARENA_DEBUG_BACKTRACE_LIBRARIES_H

#include "base/util.h"

/* Set by the one attempt to load the libraries, whether or not it succeeds. */
extern HIDDEN bool are_libraries_initialized;

void libraries_load_slow(void);

/* Requires in_debug_runtime. */
static inline void libraries_load(void)
{
	if (unlikely(!load_relaxed(&are_libraries_initialized)))
		libraries_load_slow();
}

#endif /* KARENA_DEBUG_BACKTRACE_LIBRARIES_H */
