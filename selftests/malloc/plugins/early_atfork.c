// SPDX-License-Identifier: MIT
/*
 * Linked with -z initfirst, and after karena, so its fork handler is registered before karena's.
 * Prepare handlers run in reverse order: this one runs last, where fork takes libc's own locks.
 */
#include <pthread.h>
#include <unistd.h>

void (*last_prepare_handler)(void);
bool registered_before_libc;

static void prepare_fork(void)
{
	if (last_prepare_handler)
		last_prepare_handler();
}

__attribute__((constructor)) static void register_handler(void)
{
	registered_before_libc = !pthread_atfork(prepare_fork, NULL, NULL) && !environ;
}
