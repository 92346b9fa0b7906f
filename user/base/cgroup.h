/* SPDX-License-Identifier: MIT */
#ifndef KARENA_BASE_CGROUP_H
#define KARENA_BASE_CGROUP_H

#include "base/util.h"

/*
 * The least of the machine's memory and the limits of the process's cgroup and its ancestors, in
 * version 1 or 2. It opens files, but allocates nothing and needs no locale.
 */
size_t cgroup_get_memory_limit(void);

#endif /* KARENA_BASE_CGROUP_H */
