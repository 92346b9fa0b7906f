// SPDX-License-Identifier: MIT
#include "debug/fork.h"

#include "core/fork.h"
#include "debug/backtrace/depot.h"
#include "debug/backtrace/modules.h"
#include "debug/backtrace/symbolizer.h"
#include "debug/check/guard.h"
#include "debug/check/quarantine.h"
#include "debug/finding/finding.h"
#include "debug/heaps.h"
#include "debug/profile/mirror.h"
#include "debug/profile/schedule.h"
#include "debug/profile/tables.h"
#include "debug/runtime/context.h"
#include "debug/runtime/fault_handler.h"
#include "debug/runtime/fork_barrier.h"
#include "debug/runtime/internal_alloc.h"
#include "debug/runtime/modes.h"
#include "debug/runtime/output.h"
#include "debug/trace/trace.h"

static THREAD_LOCAL_BOOL was_in_runtime_at_fork;

/* Visits the locks in acquisition order. core/fork.c has the order of all others. */
static void for_each_lock(void (*apply)(struct lock *lock))
{
	apply(&hooked_heaps_lock);
	apply(&modes_lock);
	apply(&trace_lock);
	apply(&symbolizer_lock);
	apply(&samples_lock);
	apply(&guard_lock);
	quarantine_for_each_lock(apply);
	apply(&depot_lock);
	apply(&modules_lock);
	apply(&internal_heap_lock);
}

static void lock_for_fork(void)
{
	was_in_runtime_at_fork = debug_enter();
	fork_barrier_close();
	for_each_lock(lock_acquire);
}

static void unlock_after_fork(void)
{
	bool was_in_runtime = was_in_runtime_at_fork;

	for_each_lock(lock_release);
	fork_barrier_open();
	debug_leave(was_in_runtime);
}

/* The caller is the only thread, and may hold every lock: acquire none. */
static void reinit_child(void)
{
	fork_barrier_reinit_child();
	fault_handler_reinit_child();
	output_reinit_child();
	findings_reinit_child();
	trace_reinit_child();
	mirror_reinit_child();
	schedule_reset();
}

static struct atfork_handler atfork_handler = { .lock = lock_for_fork,
						.unlock = unlock_after_fork,
						.reinit_child = reinit_child,
						.serves_malloc = true };

void debug_register_atfork(void)
{
	fork_add_handler(&atfork_handler);
}

bool debug_try_block_fork(void)
{
	return fork_try_block(&atfork_handler);
}

static THREAD_LOCAL_BOOL found_held_lock;

static void test_lock(struct lock *lock)
{
	found_held_lock |= load_relaxed(&lock->state) != LOCK_FREE;
}

bool debug_is_unlocked(void)
{
	found_held_lock = false;
	for_each_lock(test_lock);
	return !found_held_lock;
}
