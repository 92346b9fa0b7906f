/* SPDX-License-Identifier: MIT */
/* jemalloc's prof.* controls, on the profiler of <karena/karena.h>. */
#ifndef KARENA_LIBC_MALLCTL_PROF_H
#define KARENA_LIBC_MALLCTL_PROF_H

#include "base/util.h"

/* Each of these three returns 0 or EFAULT. */
int prof_set_active(bool is_active);
/*
 * Discards all samples. Unless @lg_bytes is NULL, it sets the interval of this and later starts to
 * 2^*@lg_bytes, or to the longest there is.
 */
int prof_reset(const u64 *lg_bytes);
/* A null @path selects the file of the option "profile", or else a numbered one. */
int prof_dump(const char *path);

size_t prof_get_lg_sample(void);

#endif /* KARENA_LIBC_MALLCTL_PROF_H */
