/* SPDX-License-Identifier: MIT */
/* The collection itself. Call these after gc_init(), without gc.lock. */
#ifndef KARENA_GC_COLLECT_H
#define KARENA_GC_COLLECT_H

#include "gc/state.h"

/* Collects if allocating @bytes more would use the budget up, unless that is paused. */
void collect_if_due(size_t bytes);

/* Returns 0, EBUSY or EAGAIN, as for karena_gc_collect(). */
int gc_collect(enum collection_reason reason);

/* It takes no lock, so the fields may be of different instants. */
void collect_get_stats(struct karena_gc_stats *stats);

/* Whether the caller is within the hook mark_roots(). */
bool collect_is_marking_roots(void);

/* For that hook: mark_range() and mark_range_eagerly(), counted towards the budget. */
void collect_mark_root(const void *start, const void *end);
void collect_mark_root_eagerly(const void *start, const void *end);

/* While marking: turns the block at @address black without scanning it. */
void collect_set_mark(const void *address);

#endif /* KARENA_GC_COLLECT_H */
