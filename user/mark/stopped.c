// SPDX-License-Identifier: MIT
#include "mark/stopped.h"

struct stopped_threads stopped_threads;
THREAD_LOCAL struct stack own_stack;

static struct lock world_lock;
static THREAD_LOCAL u32 world_lock_depth;

void world_lock_acquire(void)
{
	if (!world_lock_depth)
		lock_acquire(&world_lock);
	compiler_barrier();
	world_lock_depth++;
}

bool world_lock_acquire_within(u64 timeout_ns)
{
	if (!world_lock_depth &&
	    !(timeout_ns ? lock_acquire_within(&world_lock, timeout_ns) : lock_try(&world_lock)))
		return false;
	compiler_barrier();
	world_lock_depth++;
	return true;
}

void world_lock_release(void)
{
	if (--world_lock_depth)
		return;
	compiler_barrier();
	lock_release(&world_lock);
}

bool world_lock_is_owned(void)
{
	return world_lock_depth;
}

struct stopped *world_next(const struct stopped *previous)
{
	struct stopped_threads *threads = &stopped_threads;

	if (!previous)
		return &threads->self;
	for (size_t index = previous == &threads->self ? 0 : previous - threads->others + 1;
	     index < threads->other_count; index++)
		if (threads->others[index].thread)
			return &threads->others[index];
	return NULL;
}
