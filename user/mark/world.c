// SPDX-License-Identifier: MIT
#include "mark/world.h"

#include <pthread.h>

#include "base/system.h"
#include "core/fork.h"
#include "core/init.h"
#include "mark/blocking.h"
#include "mark/mark.h"
#include "mark/nofault.h"
#include "mark/roots.h"
#include "mark/stacks.h"
#include "mark/suspend.h"

#define NS_PER_MS 1000000L
#define TRY_ENTER_TIMEOUT_NS (100 * NS_PER_MS)
/* More than a job's frames take. */
#define CLEARED_STACK_BYTES (8 * KIB)

struct job {
	void (*run)(void *context);
	void *context;
};

static bool has_nptl;
/* Under the world lock. */
static bool is_job_running;
static u64 saved_mask;

void world_sleep_ms(long ms)
{
	syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = ms * NS_PER_MS }, NULL);
}

/* The delays grow, because each attempt leaves a signal queued for a thread that blocks it. */
static const char *stop_threads(enum suspend_scope scope)
{
	u64 deadline_ms = os_now_ms() + WORLD_TIMEOUT_MS;

	if (!load_relaxed(&has_nptl))
		return "the C library does not describe its threads";
	for (long attempt = 1;; attempt++) {
		struct suspend_failure failure;

		/* A handler in this thread could move pointers as any other thread could. */
		saved_mask = signal_change_mask(SIG_SETMASK, ~NOFAULT_SIGNALS);
		failure = suspend_begin(scope);
		if (!failure.reason)
			break;
		world_resume();
		if (!failure.is_transient || os_now_ms() > deadline_ms)
			return failure.reason;
		world_sleep_ms(attempt);
	}
	nofault_enable();
	stacks_locate();
	return NULL;
}

const char *world_stop(void)
{
	return stop_threads(SUSPEND_ALL);
}

const char *world_stop_mutators(void)
{
	return stop_threads(SUSPEND_MUTATORS);
}

void world_resume(void)
{
	nofault_disable();
	suspend_end();
	signal_change_mask(SIG_SETMASK, saved_mask);
}

static const char *get_signal_stack_end(void)
{
	stack_t stack = {};

	syscall(SYS_sigaltstack, NULL, &stack);
	return stack.ss_flags & SS_ONSTACK ? (const char *)stack.ss_sp + stack.ss_size : NULL;
}

static NOINLINE void run_below_roots(const struct job *job)
{
	stopped_threads.self = (struct stopped){ .thread = (const char *)pthread_self(),
						 .sp = __builtin_frame_address(0),
						 .home = &own_stack,
						 .signal_stack_end = get_signal_stack_end(),
						 .tid = gettid() };
	job->run(job->context);
	is_job_running = false;
}

static NOINLINE void run_and_unlock(struct job job)
{
	PRESERVE_ERRNO;

	/* Saves in this frame every register that a caller may have a pointer in. */
	__builtin_unwind_init();
	is_job_running = true;
	run_below_roots(&job);
	world_lock_release();
	stacks_clear_below(CLEARED_STACK_BYTES);
}

void world_enter(void (*job)(void *context), void *context)
{
	world_lock_acquire();
	/* The padding in the frames to come would otherwise keep what a finalizer left there. */
	stacks_clear_below(CLEARED_STACK_BYTES);
	run_and_unlock((struct job){ job, context });
}

bool world_try_enter(void (*job)(void *context), void *context)
{
	/* A signal handler or a callback may have interrupted this thread's job. */
	if ((world_lock_is_owned() && is_job_running) ||
	    !world_lock_acquire_within(TRY_ENTER_TIMEOUT_NS))
		return false;
	run_and_unlock((struct job){ job, context });
	return true;
}

static void lock_for_fork(void)
{
	world_lock_acquire();
	lock_acquire(&roots_lock);
}

static void unlock_after_fork(void)
{
	lock_release(&roots_lock);
	world_lock_release();
}

static void reinit_child(void)
{
	mark_reinit_child();
	blocking_reinit_child();
}

void world_init(void)
{
	static struct atfork_handler atfork_handler = { .lock = lock_for_fork,
							.unlock = unlock_after_fork,
							.reinit_child = reinit_child };

	heap_init();
	stacks_init();
	store_relaxed(&has_nptl, nptl_init());
	fork_add_handler(&atfork_handler);
}
