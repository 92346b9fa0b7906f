// SPDX-License-Identifier: MIT
/*
 * glibc's allocator with a known number of events, for the test of the counters. Each malloc takes
 * and releases a lock of its thread, adds to a counter that all threads share, and calls madvise
 * twice, once with advice that takes the mmap write lock. free has no events.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "base/lock.h"

void *__libc_malloc(size_t bytes);

static THREAD_LOCAL struct lock thread_lock;
static size_t call_count;

/* Stand-ins for base/lock.c. No thread ever waits for thread_lock. */
void lock_wait(struct lock *)
{
	abort();
}

void futex_wake(u32 *)
{
	abort();
}

EXPORT void *malloc(size_t bytes)
{
	lock_acquire(&thread_lock);
	__atomic_fetch_add(&call_count, 1, __ATOMIC_RELAXED);
	lock_release(&thread_lock);
	madvise(nullptr, 0, MADV_DONTNEED);
	madvise(nullptr, 0, MADV_NORMAL);
	return __libc_malloc(bytes);
}
