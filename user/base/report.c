// SPDX-License-Identifier: MIT
#include "base/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LINE_BYTES 512

static void write_line(int fd, const char *format, va_list args)
{
	int saved_errno = errno;
	char line[LINE_BYTES] = "karena: ";
	size_t length = strlen(line);

	(void)vsnprintf(line + length, sizeof(line) - length, format, args);
	for (; line[length]; length++)
		if (line[length] < ' ' || line[length] > '~')
			line[length] = '?';
	line[length++] = '\n';
	/* Not write(): it is a cancellation point, and programs replace it. */
	syscall(SYS_write, fd, line, length);
	errno = saved_errno;
}

void report_to(int fd, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	write_line(fd, format, args);
	va_end(args);
}

void die(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	write_line(STDERR_FILENO, format, args);
	va_end(args);
	abort();
}
