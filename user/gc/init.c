// SPDX-License-Identifier: MIT
/* Starting the collector, and carrying it across fork. */
#include "gc/init.h"

#include <pthread.h>

#include "core/fork.h"
#include "gc/mutator.h"
#include "mark/world.h"

static void lock_for_fork(void)
{
	lock_acquire(&gc.lock);
}

void gc_init(void)
{
	static struct atfork_handler atfork_handler = { .lock = lock_for_fork,
							.unlock = gc_unlock,
							.reinit_child = mutators_reinit_child };
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (likely(load_acquire(&atfork_handler.is_added)))
		return;
	world_init();
	pthread_once(&once, mutators_init);
	fork_add_handler(&atfork_handler);
}
