/* SPDX-License-Identifier: MIT */
/* How libgc's settings and callbacks take part in a collection. */
#ifndef KARENA_GC_LIBGC_HOOKS_H
#define KARENA_GC_LIBGC_HOOKS_H

#include "gc/libgc/variables.h"

extern HIDDEN const struct gc_hooks libgc_hooks;

/* The statistics, with the heap at least as large as GC_expand_hp() has made it. No lock. */
struct karena_gc_stats hooks_get_stats(void);

/* From the start of each collection to its end. */
u64 hooks_get_collection_ns(void);

/* Sets GC_parallel, and returns it. */
int hooks_update_parallel(void);

#endif /* KARENA_GC_LIBGC_HOOKS_H */
