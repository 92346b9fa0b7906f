// SPDX-License-Identifier: MIT
/* The heap's statistics, gathered when asked for. The fast paths keep no counter. */
#ifndef KARENA_CORE_STATS_H
#define KARENA_CORE_STATS_H

#include <karena/karena.h>
#include <linux/karena.h>

#include "base/util.h"

/* From the library's own metadata, with no system call. */
void stats_from_library(struct karena_stats *stats);

/* With the kernel's statistics too: from the module, or else from /proc. */
void stats_collect(struct karena_stats *stats);

/* One class over all shards. Its live bytes include what threads have cached. */
struct karena_usage stats_of_class(size_t cls);

#endif /* KARENA_CORE_STATS_H */
