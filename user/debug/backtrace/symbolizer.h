/* SPDX-License-Identifier: MIT */
/*
 * Symbolizes return addresses with libdw, from a module's symbol table and debug information or
 * from /usr/lib/debug/.build-id. It never uses the network.
 */
#ifndef KARENA_DEBUG_BACKTRACE_SYMBOLIZER_H
#define KARENA_DEBUG_BACKTRACE_SYMBOLIZER_H

#include "base/lock.h"

/* The maximum number of source locations that inlining can give one address. */
#define MAX_INLINE_DEPTH 16

/* Unknown fields are NULL or 0. The strings are valid until symbolizer_run() returns. */
struct source_location {
	const char *function; /* demangled, if the program has a C++ runtime */
	const char *file;
	int line;
	const char *module; /* the module's path */
	uintptr_t offset; /* of the return address, from the module's load bias */
};

/* Held during symbolizer_run(), which thereby serializes reports. */
extern HIDDEN struct lock symbolizer_lock;

void symbolizer_load(void);

/*
 * Calls @callback with in_debug_runtime set, on a stack that is large enough for libdw, and
 * preserves errno. It may be called in a signal handler, but not from @callback.
 */
void symbolizer_run(void (*callback)(void *argument), void *argument);

/*
 * Call it only within symbolizer_run(). Fills @locations, innermost first, and returns their count,
 * which is at least 1.
 */
size_t symbolize_address(uintptr_t return_address,
			 struct source_location locations[MAX_INLINE_DEPTH]);

/*
 * A faster symbolize_address() that reads only the symbol table, and does not demangle. Returns the
 * offset of the call instruction within the function.
 */
uintptr_t symbolize_function(uintptr_t return_address, struct source_location *location);

#endif /* KARENA_DEBUG_BACKTRACE_SYMBOLIZER_H */
