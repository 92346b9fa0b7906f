/* SPDX-License-Identifier: MIT */
/* Memory that never faults, for real-time heaps. */
#ifndef KARENA_ARENA_LOCKED_H
#define KARENA_ARENA_LOCKED_H

#include "base/util.h"

/*
 * Zeroed pages that are all present, stay so, and are left out of a fork: the
 * module's if it offers them, and else locked ones. Gives NULL with ENOMEM.
 */
void *locked_map(size_t bytes, size_t align);

#endif /* KARENA_ARENA_LOCKED_H */
