/* SPDX-License-Identifier: MIT */
/*
 * Suspending the other threads, without ptrace. They need never have called this library.
 *
 * The signal is the one that glibc reserves for setuid(), which its calls can neither block, wait
 * for nor handle. The handler is installed when there is first a thread to stop, and passes glibc's
 * own signals on. A system call that never restarts after a handler, such as poll or nanosleep,
 * fails with EINTR.
 */
#ifndef KARENA_MARK_SUSPEND_H
#define KARENA_MARK_SUSPEND_H

#include "mark/stopped.h"

enum suspend_scope {
	SUSPEND_ALL,
	SUSPEND_MUTATORS, /* not the threads in blocking regions */
};

struct suspend_failure {
	const char *reason; /* NULL after success */
	bool is_transient; /* letting the threads run may help */
};

/* Fills stopped_threads.others. Call suspend_end() after a failure too. */
struct suspend_failure suspend_begin(enum suspend_scope scope);
void suspend_end(void);

/*
 * A thread is not stopped between suspend_defer() and suspend_allow(), but just after. They cost no
 * atomic. What is between them must be brief, and take no lock.
 */
struct suspend_deferral {
	bool is_active;
	u32 pending_index; /* 1 + the index that a signal named meanwhile, or 0 */
};

extern HIDDEN THREAD_LOCAL struct suspend_deferral suspend_deferral;

void suspend_resend_pending(void);

FAST_PATH void suspend_defer(void)
{
	store_relaxed(&suspend_deferral.is_active, true);
	compiler_barrier();
}

FAST_PATH void suspend_allow(void)
{
	compiler_barrier();
	store_relaxed(&suspend_deferral.is_active, false);
	compiler_barrier();
	if (unlikely(load_relaxed(&suspend_deferral.pending_index)))
		suspend_resend_pending();
}

#endif /* KARENA_MARK_SUSPEND_H */
