// SPDX-License-Identifier: MIT
/*
 * The calls that decide whether the reclaimer may run. Each is passed on to the next definition.
 *
 * Seccomp filters, Landlock domains, capabilities and namespaces belong to a thread, so a program
 * that changes them would leave the reclaimer less confined than itself, or find it in the way.
 * No system call can look for that afterwards, since a filter may kill on it. So the reclaimer
 * goes before the change.
 *
 * The static library leaves this file out, and so has no reclaimer by default.
 */
#include <errno.h>
#include <linux/prctl.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "base/lock.h"
#include "debug/request.h"
#include "debug/runtime/modes.h"
#include "libc/interpose.h"
#include "reclaimer/reclaimer.h"

#define START_SLOT_COUNT 256
/* The kernel frees a task's share of a thread limit a little after pthread_join() has returned. */
#define REAP_POLL_NS 1000000
#define MAX_REAP_POLL_COUNT 200

/*
 * The argument registers, of which a callee ignores those that it does not take. On x86-64 the
 * last argument of syscall() is on the stack, where a tail call leaves it alone: naming it would
 * rewrite a word of a caller that passed fewer.
 */
#ifdef __x86_64__
#define PARAMETERS long a, long b, long c, long d, long e, long f
#define ARGUMENTS a, b, c, d, e, f
#else
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g
#define ARGUMENTS a, b, c, d, e, f, g
#endif

typedef long forwarded_call(PARAMETERS);

/*
 * From pthread_create() to its thread. Static, so that the collector and the leak finder see
 * @argument, and so that no allocation of the program's is added.
 */
static SPARSE struct start_slot {
	void *(*routine)(void *); /* NULL while the slot is vacant */
	void *argument;
} start_slots[START_SLOT_COUNT];

static struct start_slot *acquire_slot(void *(*routine)(void *), void *argument)
{
	for (struct start_slot *slot = start_slots; slot < start_slots + START_SLOT_COUNT; slot++) {
		void *(*vacant)(void *) = NULL;

		if (!load_relaxed(&slot->routine) &&
		    try_cmpxchg(&slot->routine, &vacant, routine)) {
			slot->argument = argument;
			return slot;
		}
	}
	return NULL;
}

static void release_slot(struct start_slot *slot)
{
	slot->argument = NULL;
	store_release(&slot->routine, NULL);
}

static void *start_thread(void *argument)
{
	void *(*routine)(void *) = ((struct start_slot *)argument)->routine;
	void *routine_argument = ((struct start_slot *)argument)->argument;

	release_slot(argument);
	reclaimer_adopt_thread();
	/* No frame of the library's stays below the thread's own. */
	__attribute__((musttail)) return routine(routine_argument);
}

DECLARE_NEXT(pthread_create)

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attr,
			  void *(*start_routine)(void *), void *arg)
{
	typeof(&pthread_create) create = GET_NEXT(pthread_create);
	struct start_slot *slot = acquire_slot(start_routine, arg);
	int error;

	/*
	 * A thread that goes uncounted can only make the reclaimer stop early. A trace or a leak
	 * report would show the reclaimer's allocations as the program's.
	 */
	if (!slot || modes_intercept_all() || !reclaimer_add_thread()) {
		if (slot)
			release_slot(slot);
		error = create(thread, attr, start_routine, arg);
		request_restore_handler();
		return error;
	}
	error = create(thread, attr, start_thread, slot);
	request_restore_handler();
	/* The reclaimer may have taken the last task that RLIMIT_NPROC or pids.max allows. */
	if (error == EAGAIN && reclaimer_withdraw()) {
		for (u32 count = 0, unused = 0; error == EAGAIN && count < MAX_REAP_POLL_COUNT;
		     count++) {
			futex_wait_for(&unused, 0, REAP_POLL_NS);
			error = create(thread, attr, start_thread, slot);
		}
	}
	if (error) {
		release_slot(slot);
		reclaimer_remove_thread();
	} else {
		reclaimer_start();
	}
	return error;
}

static bool prctl_confines(int option)
{
	return option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS ||
	       option == PR_CAPBSET_DROP || option == PR_CAP_AMBIENT || option == PR_SET_KEEPCAPS ||
	       option == PR_SET_SECUREBITS;
}

/* glibc's own setuid() and its kin apply to every thread, but the bare system calls do not. */
static bool syscall_confines(long number, long first_argument)
{
	switch (number) {
	case SYS_prctl:
		return prctl_confines((int)first_argument);
	case SYS_seccomp:
	case SYS_landlock_restrict_self:
	case SYS_capset:
	case SYS_setuid:
	case SYS_setgid:
	case SYS_setreuid:
	case SYS_setregid:
	case SYS_setresuid:
	case SYS_setresgid:
	case SYS_setfsuid:
	case SYS_setfsgid:
	case SYS_setgroups:
	case SYS_setns:
	case SYS_unshare:
		return true;
	default:
		return false;
	}
}

/* A tail call, because a call such as clone or vfork returns on a stack that has changed. */
#define FORWARD(name, confines)                                                                 \
	DECLARE_NEXT(name)                                                                      \
	EXPORT forwarded_call forward_##name __asm__(#name);                                    \
	long forward_##name(PARAMETERS)                                                         \
	{                                                                                       \
		if (unlikely(confines))                                                         \
			reclaimer_withdraw();                                                   \
		__attribute__((musttail)) return ((forwarded_call *)GET_NEXT(name))(ARGUMENTS); \
	}

FORWARD(syscall, syscall_confines(a, b))
FORWARD(prctl, prctl_confines((int)a))
FORWARD(capset, true)
FORWARD(setfsuid, true)
FORWARD(setfsgid, true)
FORWARD(setns, true)
FORWARD(unshare, true)
