/* SPDX-License-Identifier: MIT */
/*
 * A mutex that spins briefly and then sleeps on a futex. It is unlocked when
 * zeroed, and free of bus locks while the process has one thread.
 *
 * core/fork.c states the lock order.
 */
#ifndef KARENA_BASE_LOCK_H
#define KARENA_BASE_LOCK_H

#include "base/util.h"

enum {
	LOCK_FREE,
	LOCK_HELD,
	LOCK_CONTENDED
};

struct lock {
	u32 state;
	bool is_reentered; /* taken again by the thread that holds it across fork */
};

/* Odd from the start of a fork's prepare handler to the end of its parent or child handler. */
extern HIDDEN u32 fork_sequence;

void lock_wait(struct lock *lock);
bool lock_wait_unless_forking(struct lock *lock);
/* Takes the lock with no system call. If all its takers do, releasing makes none either. */
void lock_spin(struct lock *lock);
/* Gives up if the holder keeps the lock for that long. */
bool lock_acquire_within(struct lock *lock, u64 timeout_ns);
void futex_wait(u32 *word, u32 expected);
/* False if the time ran out. */
bool futex_wait_for(u32 *word, u32 expected, u64 timeout_ns);
void futex_wake(u32 *word);
void futex_wake_all(u32 *word);

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("isb");
#endif
}

/*
 * Declares whether the caller holds every lock of the heap. While it does, it may take
 * them again, because other fork handlers allocate.
 */
void lock_set_recursive(bool is_recursive);

static inline bool lock_try(struct lock *lock)
{
	u32 state = LOCK_FREE;

	if (!single_threaded())
		return try_cmpxchg(&lock->state, &state, LOCK_HELD);
	if (lock->state != LOCK_FREE)
		return false;
	lock->state = LOCK_HELD;
	return true;
}

static inline void lock_acquire(struct lock *lock)
{
	if (unlikely(!lock_try(lock)))
		lock_wait(lock);
}

/* Returns false, after a short wait, if a fork is in progress: see core/fork.c. */
static inline bool lock_acquire_unless_forking(struct lock *lock)
{
	return likely(lock_try(lock)) || lock_wait_unless_forking(lock);
}

/* By any thread. For assertions, and for signal handlers that must not deadlock. */
static inline bool lock_is_held(const struct lock *lock)
{
	return load_relaxed(&lock->state) != LOCK_FREE;
}

static inline void lock_release(struct lock *lock)
{
	if (unlikely(lock->is_reentered))
		lock->is_reentered = false;
	else if (single_threaded())
		lock->state = LOCK_FREE;
	else if (unlikely(exchange(&lock->state, LOCK_FREE) == LOCK_CONTENDED))
		futex_wake(&lock->state);
}

#endif /* KARENA_BASE_LOCK_H */
