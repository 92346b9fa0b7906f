/* SPDX-License-Identifier: MIT */
/* Per-thread reentrancy state of the debug runtime, which is all the code in user/debug. */
#ifndef KARENA_DEBUG_RUNTIME_CONTEXT_H
#define KARENA_DEBUG_RUNTIME_CONTEXT_H

#include "base/lock.h"

/*
 * True while the thread runs in the debug runtime. Its malloc calls then bypass the modes and use
 * the internal heap, and it ignores dump requests. The runtime's locks may be acquired only while
 * this is true.
 */
extern HIDDEN THREAD_LOCAL_BOOL in_debug_runtime;

/* The bytes and blocks that the thread allocates before each sampling mode's next sample. */
struct countdown {
	ptrdiff_t bytes; /* for the profiler */
	ptrdiff_t blocks; /* for guards */
	u32 epoch; /* the modes_epoch in which @bytes was set */
	u32 inline_epoch; /* @epoch if only @bytes needs to see the thread's allocations; else 0 */
};

extern HIDDEN THREAD_LOCAL struct countdown countdown;

/* Returns the previous value of in_debug_runtime, to be passed to debug_leave(). */
static inline bool debug_enter(void)
{
	bool was_in_runtime = in_debug_runtime;

	countdown.inline_epoch = 0;
	in_debug_runtime = true;
	compiler_barrier();
	return was_in_runtime;
}

static inline void debug_leave(bool was_in_runtime)
{
	compiler_barrier();
	in_debug_runtime = was_in_runtime;
}

/*
 * Acquires @lock as the thread's outer lock: one that a mode holds while another mode runs. Code
 * that calls back into the program, which may allocate, releases the outer lock first and
 * reacquires it afterwards. A thread holds at most one.
 */
void outer_lock_acquire(struct lock *lock);
/* Releases the calling thread's outer lock and returns it. Returns NULL if there is none. */
struct lock *outer_lock_release(void);

#endif /* KARENA_DEBUG_RUNTIME_CONTEXT_H */
