/* SPDX-License-Identifier: MIT */
/* libgc's messages. None allocates or takes a lock of stdio. */
#ifndef KARENA_GC_LIBGC_LOG_H
#define KARENA_GC_LIBGC_LOG_H

#include "base/report.h"

PRINTF(1) void GC_log_printf(const char *format, ...);
void GC_set_log_fd(int fd);

/* Passes @message, which has no newline, to the program's warning procedure. */
void log_warning(const char *message);

/* Calls the program's abort function, and then prints one line that names @feature, and aborts. */
[[noreturn]] void die_of_missing_feature(const char *feature);

#endif /* KARENA_GC_LIBGC_LOG_H */
