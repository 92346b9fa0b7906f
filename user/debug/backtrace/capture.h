/* SPDX-License-Identifier: MIT */
/*
 * Captures the calling thread's backtrace. All functions require in_debug_runtime. None waits for
 * the dynamic loader.
 */
#ifndef KARENA_DEBUG_BACKTRACE_CAPTURE_H
#define KARENA_DEBUG_BACKTRACE_CAPTURE_H

#include <link.h>

#include "debug/backtrace/cfi.h"
#include "debug/backtrace/depot.h"

/* A call from the program into the library. It is valid until that call returns. */
struct call_site {
	uintptr_t caller; /* the return address in the program */
	struct frame frame; /* the program's frame, or an internal frame that it called */
};

/* On arm64, clang's __builtin_dwarf_cfa() returns fp, which is not at the top of the frame. */
#if defined(__aarch64__) && defined(__clang__)
#define GET_ENTRY_SP() __builtin_sponentry()
#else
#define GET_ENTRY_SP() __builtin_dwarf_cfa()
#endif

/* Use it in a function that is not inlined. @caller comes from CALLER. */
#define CALL_SITE(caller)                                                                         \
	((struct call_site){ caller,                                                              \
			     { (uintptr_t)__builtin_return_address(0), (uintptr_t)GET_ENTRY_SP(), \
			       *(const uintptr_t *)__builtin_frame_address(0) } })

/* Captures up to @depth frames; @depth is at most BACKTRACE_MAX_DEPTH. Preserves errno. */
backtrace_id capture_backtrace(const struct call_site *call, size_t depth);

/* Call it when the modes change, since an unload may have been missed. */
void stack_cache_invalidate(void);

/*
 * The stack cache is used only while modes_intercept_all(). Each free must then call this. The
 * loader frees a module's name after unmapping it, and before it can load another.
 */
FAST_PATH void stack_cache_check_unload(void)
{
	if (unlikely(read_once(&_r_debug.r_state) == RT_DELETE))
		stack_cache_invalidate();
}

#endif /* KARENA_DEBUG_BACKTRACE_CAPTURE_H */
