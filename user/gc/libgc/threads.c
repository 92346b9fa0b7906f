// SPDX-License-Identifier: MIT
/* Threads and their stacks. The collector finds both by itself, so registration only waits for it.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

#include "gc/libgc/hooks.h"
#include "gc/libgc/init.h"

struct creation {
	pthread_t *thread;
	const pthread_attr_t *attributes;
	client_fn *function;
	void *argument;
};

/* Its address is the thread's handle. */
static THREAD_LOCAL struct stack_base own_stack_base;

EXPORT void GC_allow_register_threads(void)
{
	get_collector();
	store_relaxed(&settings.allows_concurrent_procedures, true);
	hooks_update_parallel();
}
ALIAS(GC_start_mark_threads, GC_allow_register_threads);

/* A thread that was created in a blocking region may have been missed by the current collection. */
EXPORT int GC_register_my_thread(const struct stack_base *)
{
	get_collector()->lock_world();
	collector->unlock_world();
	return GC_SUCCESS;
}

EXPORT int GC_unregister_my_thread(void)
{
	return GC_SUCCESS;
}

EXPORT int GC_thread_is_registered(void)
{
	return 1;
}

EXPORT int GC_get_stack_base(struct stack_base *base)
{
	pthread_attr_t attributes;
	size_t bytes;
	void *low;

	if (pthread_getattr_np(pthread_self(), &attributes))
		return GC_UNIMPLEMENTED;
	pthread_attr_getstack(&attributes, &low, &bytes);
	pthread_attr_destroy(&attributes);
	base->bottom = (char *)low + bytes;
	return GC_SUCCESS;
}

EXPORT void *GC_get_my_stackbottom(struct stack_base *base)
{
	if (!own_stack_base.bottom)
		GC_get_stack_base(&own_stack_base);
	*base = own_stack_base;
	return &own_stack_base;
}

EXPORT void GC_set_stackbottom(struct stack_base *handle, const struct stack_base *base)
{
	*(handle ? handle : &own_stack_base) = *base;
}

EXPORT void *GC_call_with_stack_base(void *(*function)(struct stack_base *base, void *data),
				     void *data)
{
	return function(&(struct stack_base){ __builtin_frame_address(0) }, data);
}

EXPORT void *GC_do_blocking(client_fn *function, void *data)
{
	return karena_gc_call_blocking(function, data);
}

EXPORT void *GC_call_with_gc_active(client_fn *function, void *data)
{
	return get_collector()->call_outside_blocking(function, data);
}

static void *create_thread(void *argument)
{
	const struct creation *creation = argument;

	return (void *)(intptr_t)pthread_create(creation->thread, creation->attributes,
						creation->function, creation->argument);
}

/* Outside any blocking region, so that the new thread cannot start while the world is stopped. */
EXPORT int GC_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
			     client_fn *function, void *argument)
{
	store_relaxed(&settings.allows_concurrent_procedures, true);
	return (int)(intptr_t)get_collector()->call_outside_blocking(
		create_thread, &(struct creation){ thread, attributes, function, argument });
}

EXPORT int GC_pthread_join(pthread_t thread, void **result)
{
	return pthread_join(thread, result);
}

EXPORT int GC_pthread_detach(pthread_t thread)
{
	return pthread_detach(thread);
}

EXPORT int GC_pthread_cancel(pthread_t thread)
{
	return pthread_cancel(thread);
}

EXPORT void GC_pthread_exit(void *result)
{
	pthread_exit(result);
}

/* It never blocks the signal of GC_suspend_thread(). */
EXPORT int GC_pthread_sigmask(int how, const sigset_t *set, sigset_t *old_set)
{
	sigset_t reduced;

	if (!set || how == SIG_UNBLOCK)
		return pthread_sigmask(how, set, old_set);
	reduced = *set;
	sigdelset(&reduced, settings.suspend_signal);
	return pthread_sigmask(how, &reduced, old_set);
}

EXPORT void *GC_dlopen(const char *path, int mode)
{
	return dlopen(path, mode);
}
