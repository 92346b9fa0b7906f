// SPDX-License-Identifier: MIT
#include "debug/thread_counters.h"

#include "debug/control.h"

THREAD_LOCAL struct thread_counters thread_counters;

void thread_counters_start(void)
{
	/* free() and realloc() reach entry.c only once debug_modes is not 0. */
	if (!mode_is_on(MODE_EVER_ENABLED)) {
		bool was_in_runtime = debug_enter();

		debug_enable_modes(0);
		debug_leave(was_in_runtime);
	}
	thread_intercept_all();
	thread_counters.is_counting = true;
}
