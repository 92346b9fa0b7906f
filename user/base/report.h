/* SPDX-License-Identifier: MIT */
/* One-line messages, written without allocating, locking or changing errno. */
#ifndef KARENA_BASE_REPORT_H
#define KARENA_BASE_REPORT_H

#include "base/util.h"

#define PRINTF(position) __attribute__((format(printf, position, (position) + 1)))

/* Writes "karena: ", the message with control characters replaced, and a newline. */
PRINTF(2) void report_to(int fd, const char *format, ...);
#define report(...) report_to(2, __VA_ARGS__)

/* Reports and aborts. */
[[noreturn]] PRINTF(1) COLD void die(const char *format, ...);

#endif /* KARENA_BASE_REPORT_H */
