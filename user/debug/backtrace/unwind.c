// SPDX-License-Identifier: MIT
#include "debug/backtrace/unwind.h"

#include <pthread.h>

/* Set by the dynamic loader to the top of the main thread's stack. */
extern char **initial_stack __asm__("__libc_stack_end");

/* Any other thread has its descriptor at the top of its stack. */
uintptr_t unwind_get_stack_limit(uintptr_t sp)
{
	uintptr_t thread = pthread_self(), main_top = (uintptr_t)initial_stack;

	return min_size(thread > sp ? thread : UINTPTR_MAX, main_top > sp ? main_top : UINTPTR_MAX);
}
