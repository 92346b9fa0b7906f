// SPDX-License-Identifier: MIT
/* Reports a failed CHECK without allocating: the heap may be what is broken. */
#include "lib/check.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void check_failed(const char *file, int line, const char *format, ...)
{
	int error = errno;
	char what[512];
	va_list args;

	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	fprintf(stderr, "# %s:%d: failed: %s [errno %d]\n", file, line, what, error);
	_exit(1);
}
