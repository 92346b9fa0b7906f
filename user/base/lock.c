// SPDX-License-Identifier: MIT
/* The contended side of a lock. */
#include "base/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Long enough to outlast a holder that is running, far shorter than a sleep and a wake. */
#define LOCK_SPINS 200
#define NS_PER_SECOND 1000000000

/* Longer than the handlers and the system call of a small process's fork. */
#define FORK_TIMEOUT_NS 1000000
/* Calls that then fail at once, before the next wait. This paces what is done without the lock. */
#define FAILURES_PER_TIMEOUT 64
/* How often a sleeping waiter checks whether a fork has started. */
#define FORK_POLL_NS 10000000

u32 fork_sequence;
static THREAD_LOCAL_BOOL holds_all_locks;

/* False if the time ran out. */
static bool futex(u32 *word, int operation, u32 value, const struct timespec *timeout)
{
	int saved_errno = errno;
	bool in_time = syscall(SYS_futex, word, operation, value, timeout, NULL, 0) >= 0 ||
		       errno != ETIMEDOUT;

	errno = saved_errno;
	return in_time;
}

void futex_wait(u32 *word, u32 expected)
{
	futex(word, FUTEX_WAIT_PRIVATE, expected, NULL);
}

bool futex_wait_for(u32 *word, u32 expected, u64 timeout_ns)
{
	const struct timespec timeout = { (time_t)(timeout_ns / NS_PER_SECOND),
					  (long)(timeout_ns % NS_PER_SECOND) };

	return futex(word, FUTEX_WAIT_PRIVATE, expected, &timeout);
}

void futex_wake(u32 *word)
{
	futex(word, FUTEX_WAKE_PRIVATE, 1, NULL);
}

void futex_wake_all(u32 *word)
{
	futex(word, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL);
}

static bool acquire_without_sleeping(struct lock *lock)
{
	if (holds_all_locks) {
		lock->is_reentered = true;
		return true;
	}
	for (int spin = 0; spin < LOCK_SPINS; spin++) {
		cpu_relax();
		if (!lock_is_held(lock) && lock_try(lock))
			return true;
	}
	return false;
}

void lock_wait(struct lock *lock)
{
	if (acquire_without_sleeping(lock))
		return;
	while (exchange(&lock->state, LOCK_CONTENDED) != LOCK_FREE)
		futex_wait(&lock->state, LOCK_CONTENDED);
}

bool lock_wait_unless_forking(struct lock *lock)
{
	static THREAD_LOCAL u32 timed_out_sequence, failure_count;

	if (!holds_all_locks && timed_out_sequence % 2 &&
	    timed_out_sequence == load_relaxed(&fork_sequence) &&
	    ++failure_count % FAILURES_PER_TIMEOUT)
		return false;
	if (acquire_without_sleeping(lock))
		return true;
	do {
		timed_out_sequence = load_relaxed(&fork_sequence);
		if (lock_acquire_within(lock,
					timed_out_sequence % 2 ? FORK_TIMEOUT_NS : FORK_POLL_NS)) {
			timed_out_sequence = 0;
			return true;
		}
	} while (!(timed_out_sequence % 2 && load_relaxed(&fork_sequence) % 2));
	return false;
}

void lock_spin(struct lock *lock)
{
	while (load_relaxed(&lock->state) != LOCK_FREE || !lock_try(lock))
		cpu_relax();
}

bool lock_acquire_within(struct lock *lock, u64 timeout_ns)
{
	if (lock_try(lock))
		return true;
	while (exchange(&lock->state, LOCK_CONTENDED) != LOCK_FREE)
		if (!futex_wait_for(&lock->state, LOCK_CONTENDED, timeout_ns))
			return false;
	return true;
}

void lock_set_recursive(bool is_recursive)
{
	holds_all_locks = is_recursive;
}
