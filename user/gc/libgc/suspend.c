// SPDX-License-Identifier: MIT
/*
 * GC_suspend_thread(): the thread waits in the handler of libgc's suspend signal, where a
 * collection can still stop and scan it. The handler declines while a lock that a collection needs
 * is held, and the signal is then sent again. The world lock guards the rest.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/system.h"
#include "gc/libgc/init.h"
#include "gc/libgc/log.h"

#define POLL_NS 1000000

enum answer {
	ANSWER_PENDING,
	ANSWER_DECLINED,
	ANSWER_SUSPENDED
};

struct suspension {
	pthread_t thread;
	pid_t pid; /* the child of a fork has none of these threads */
	u32 *is_suspended; /* in the handler's frame; NULL if the thread had exited */
	struct suspension *next;
};

static struct suspension *suspensions;
static pthread_t requested_thread;
static u32 *answered_flag;
static u32 answer;

static void handle_signal(int)
{
	pthread_t self = pthread_self();
	u32 is_suspended;

	if (!try_cmpxchg(&requested_thread, &self, 0))
		return;
	is_suspended = collector->can_suspend_caller();
	answered_flag = &is_suspended;
	store_release(&answer, is_suspended ? ANSWER_SUSPENDED : ANSWER_DECLINED);
	futex_wake(&answer);
	/* NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): used only while this waits */
	while (load_acquire(&is_suspended))
		futex_wait(&is_suspended, true);
}

static bool has_exited(pthread_t thread)
{
	clockid_t clock;

	return pthread_getcpuclockid(thread, &clock);
}

/* Returns the flag that the thread waits on, or NULL if it has exited. */
static u32 *request_suspension(pthread_t thread)
{
	struct sigaction action = { .sa_handler = handle_signal, .sa_flags = SA_RESTART };

	sigfillset(&action.sa_mask);
	if (sigaction(settings.suspend_signal, &action, NULL))
		die("GC_suspend_thread cannot handle signal %d", settings.suspend_signal);
	do {
		store_relaxed(&answer, ANSWER_PENDING);
		store_release(&requested_thread, thread);
		pthread_kill(thread, settings.suspend_signal);
		while (load_acquire(&answer) == ANSWER_PENDING) {
			if (has_exited(thread) && exchange(&requested_thread, 0))
				return NULL;
			futex_wait_for(&answer, ANSWER_PENDING, POLL_NS);
		}
		if (answer == ANSWER_DECLINED)
			futex_wait_for(&answer, ANSWER_DECLINED, POLL_NS / 10);
	} while (answer == ANSWER_DECLINED);
	return answered_flag;
}

/* Returns the link to its record, or to NULL. */
static struct suspension **find_suspension(pthread_t thread)
{
	struct suspension **link = &suspensions;

	while (*link && ((*link)->thread != thread || (*link)->pid != getpid()))
		link = &(*link)->next;
	return link;
}

EXPORT void GC_suspend_thread(pthread_t thread)
{
	struct suspension *suspension = malloc(sizeof(*suspension));

	if (thread == pthread_self())
		die_of_missing_feature("GC_suspend_thread for the calling thread");
	if (!suspension)
		die("GC_suspend_thread has no memory");
	get_collector()->lock_world();
	if (!*find_suspension(thread)) {
		*suspension = (struct suspension){ thread, getpid(), request_suspension(thread),
						   suspensions };
		suspensions = suspension;
		suspension = NULL;
	}
	collector->unlock_world();
	free(suspension);
}

EXPORT void GC_resume_thread(pthread_t thread)
{
	struct suspension **link, *suspension;

	get_collector()->lock_world();
	link = find_suspension(thread);
	suspension = *link;
	if (suspension)
		*link = suspension->next;
	if (suspension && suspension->is_suspended) {
		store_release(suspension->is_suspended, false);
		futex_wake(suspension->is_suspended);
	}
	collector->unlock_world();
	free(suspension);
}

EXPORT int GC_is_thread_suspended(pthread_t thread)
{
	bool is_suspended;

	get_collector()->lock_world();
	is_suspended = *find_suspension(thread);
	collector->unlock_world();
	return is_suspended;
}
