/* SPDX-License-Identifier: MIT */
/* Starts and stops the profiler, and writes its file. No function needs in_debug_runtime. */
#ifndef KARENA_DEBUG_PROFILER_H
#define KARENA_DEBUG_PROFILER_H

#include "debug/request.h"

/* Accepts requests from now on, and starts sampling if the option "profile" is set. */
void profiler_init(void);

/*
 * Starts sampling with intervals of up to @bytes, or stops it for 0. Returns the previous limit, or
 * -ENOMEM. It may wait for a fork, so it is not for malloc() and free().
 */
int64_t profiler_set_interval(size_t bytes);
/* Discards the samples so far, and neither starts nor stops sampling. It too may wait for a fork.
 */
void profiler_reset(void);
bool profiler_is_active(void);

/* Writes to @path, or for NULL to the file of the option "profile". Returns 0 or an errno. */
int profiler_write(const char *path);
void profiler_write_at_exit(void);
/* Whether the tool will write the profile if this process does not. */
bool profiler_has_mirror(void);
/* For the callback of request_install_handler(). Reports to @fd. */
enum request_status profiler_write_on_request(int fd);

#endif /* KARENA_DEBUG_PROFILER_H */
