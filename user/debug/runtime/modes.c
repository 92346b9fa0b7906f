// SPDX-License-Identifier: MIT
#include "debug/runtime/modes.h"

#include "core/thread.h"

/* In .data, on a page that start-up touches anyway. */
u32 debug_modes __attribute__((section(".data")));
struct lock modes_lock;

void modes_update_locked(u32 enabled, u32 disabled)
{
	store_release(&debug_modes, (debug_modes | enabled | MODE_EVER_ENABLED) & ~disabled);
	threads_set_interception(modes_intercept_all()	    ? INTERCEPT_ALL :
				 mode_is_on(SAMPLING_MODES) ? INTERCEPT_ALLOC :
							      INTERCEPT_NONE);
}
