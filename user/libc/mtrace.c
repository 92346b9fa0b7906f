// SPDX-License-Identifier: MIT
/* glibc's calls for tracing a part of a program. */
#include <errno.h>
#include <mcheck.h>
#include <stdlib.h>

#include "debug/control.h"

EXPORT void mtrace(void)
{
	const char *path = secure_getenv("MALLOC_TRACE");
	bool was_in_runtime = debug_enter();
	int saved_errno = errno;

	if (path && *path)
		debug_start_mtrace(path);
	errno = saved_errno;
	debug_leave(was_in_runtime);
}

EXPORT void muntrace(void)
{
	bool was_in_runtime = debug_enter();
	int saved_errno = errno;

	debug_stop_mtrace();
	errno = saved_errno;
	debug_leave(was_in_runtime);
}
