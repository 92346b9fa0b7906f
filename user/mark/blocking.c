// SPDX-License-Identifier: MIT
#include "mark/blocking.h"

#include <pthread.h>
#include <unistd.h>

#include "base/list.h"

struct region {
	struct link link; /* in @regions while @sp is not NULL */
	const char *sp;
	pid_t tid; /* 0 until the thread's first region */
};

static THREAD_LOCAL struct region own_region;
static struct list regions;

/* @sp is NULL to leave the region. Returns its previous value. */
static const char *set_region(const char *sp)
{
	const char *old_sp = own_region.sp;

	if (!sp && !old_sp)
		return NULL;
	world_lock_acquire();
	if (old_sp)
		list_remove(&regions, &own_region.link);
	own_region.sp = sp;
	if (sp)
		list_append(&regions, &own_region.link);
	world_lock_release();
	return old_sp;
}

static void leave_region(void *)
{
	set_region(NULL);
}

static NOINLINE void *call_below_roots(void *(*function)(void *argument), void *argument)
{
	void *result;

	if (unlikely(!own_region.tid))
		own_region.tid = gettid();
	/* The outer cleanup handlers of a cancelled thread may use the collector. */
	pthread_cleanup_push(leave_region, NULL);
	set_region(__builtin_frame_address(0));
	result = function(argument);
	pthread_cleanup_pop(true);
	return result;
}

NOINLINE void *blocking_call(void *(*function)(void *argument), void *argument)
{
	void *volatile root = argument;
	void *result;

	if (own_region.sp)
		return function(argument);
	/* Saves in this frame every register that a caller may have a pointer in. */
	__builtin_unwind_init();
	result = call_below_roots(function, root);
	/* No tail call, which would pop that frame. */
	root = NULL;
	return result;
}

void *blocking_call_outside(void *(*function)(void *argument), void *argument)
{
	const char *sp = set_region(NULL);
	void *result = function(argument);

	set_region(sp);
	return result;
}

void blocking_for_each(void (*visit)(const struct stopped *thread))
{
	list_for_each_entry(region, &regions, struct region, link) {
		/* Static TLS is at the same offset from every thread's pthread_t. */
		uintptr_t offset = (uintptr_t)region - (uintptr_t)&own_region;

		if (offset)
			visit(&(struct stopped){
				.thread = (const char *)(pthread_self() + offset),
				.sp = region->sp,
				.home = (struct stack *)((uintptr_t)&own_stack + offset),
				.tid = region->tid });
	}
}

void blocking_reinit_child(void)
{
	regions = (struct list){};
	if (own_region.tid)
		own_region.tid = gettid();
	if (own_region.sp)
		list_append(&regions, &own_region.link);
}
