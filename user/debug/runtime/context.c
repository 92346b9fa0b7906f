// SPDX-License-Identifier: MIT
#include "debug/runtime/context.h"

THREAD_LOCAL_BOOL in_debug_runtime;
THREAD_LOCAL struct countdown countdown;

static THREAD_LOCAL struct lock *outer_lock;

void outer_lock_acquire(struct lock *lock)
{
	lock_acquire(lock);
	outer_lock = lock;
}

struct lock *outer_lock_release(void)
{
	struct lock *lock = outer_lock;

	outer_lock = NULL;
	if (lock)
		lock_release(lock);
	return lock;
}
