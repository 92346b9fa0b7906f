// SPDX-License-Identifier: MIT
#include "gc/libgc/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "gc/libgc/variables.h"

#define MESSAGE_BYTES 1024

#define DEFINE_PRINTF(name, fd)                       \
	EXPORT void name(const char *format, ...)     \
	{                                             \
		va_list arguments;                    \
                                                      \
		va_start(arguments, format);          \
		write_message(fd, format, arguments); \
		va_end(arguments);                    \
	}

static int log_fd = STDERR_FILENO;

static void write_message(int fd, const char *format, va_list arguments)
{
	char message[MESSAGE_BYTES] = "";

	(void)vsnprintf(message, sizeof(message), format, arguments);
	syscall(SYS_write, fd, message, strlen(message));
}

DEFINE_PRINTF(GC_printf, STDOUT_FILENO)
DEFINE_PRINTF(GC_err_printf, STDERR_FILENO)
DEFINE_PRINTF(GC_log_printf, load_relaxed(&log_fd))

EXPORT void GC_set_log_fd(int fd)
{
	store_relaxed(&log_fd, fd);
}

static void print_warning(char *format, uintptr_t argument)
{
	GC_err_printf(format, argument);
}

EXPORT void GC_ignore_warn_proc(char *, uintptr_t)
{
}

static warn_fn *warn_proc = print_warning;

EXPORT warn_fn *GC_get_warn_proc(void)
{
	return load_acquire(&warn_proc);
}

EXPORT void GC_set_warn_proc(warn_fn *function)
{
	store_release(&warn_proc, function ? function : print_warning);
	karena_gc_set_warning_handler(log_warning);
}

void log_warning(const char *message)
{
	load_acquire (&warn_proc)((char *)"GC Warning: %s\n", (uintptr_t)message);
}

static void print_abort_message(const char *message)
{
	if (message)
		GC_err_printf("%s\n", message);
}

EXPORT abort_fn *GC_on_abort = print_abort_message;
DEFINE_ACCESSORS(abort_func, GC_on_abort)

EXPORT void GC_abort_on_oom(void)
{
	GC_err_printf("Insufficient memory for the allocation\n");
	GC_on_abort(NULL);
	exit(EXIT_FAILURE);
}

void die_of_missing_feature(const char *feature)
{
	if (GC_on_abort != print_abort_message)
		GC_on_abort(feature);
	die("libkarena-gc does not provide %s", feature);
}
