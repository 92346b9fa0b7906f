/* SPDX-License-Identifier: MIT */
/*
 * Roots: where the program can hold a pointer outside the heap.
 *
 *	of each thread	registers, stack, static and dynamic TLS, the values of its keys,
 *			and its argument and result until it is joined
 *	of each object	its writable segments, less the allocator's own tables
 *	added ranges, and registered stacks
 *
 * Memory that the program maps itself is not among them; proc_for_each_mapping()
 * finds it. The allocator's caches and records are in arenas, and are never visited.
 */
#ifndef KARENA_MARK_ROOTS_H
#define KARENA_MARK_ROOTS_H

#include "base/lock.h"
#include "mark/nptl.h"

#define ROOTS_MAX_EXCLUDED 512

/* Returns whether to scan a writable segment of the object @name. */
typedef bool segment_filter_fn(const char *name, void *start, size_t bytes);

/*
 * Guards the ranges and the registered stacks. A job takes it before it stops the world, and the
 * calls below that change the ranges take it themselves. It comes after the world lock.
 */
extern HIDDEN struct lock roots_lock;

/* Replaces any range with the same start. False when there is no memory. */
bool roots_add(const void *start, const void *end);
/* Adds a range at @start, or extends the one there to @end. False when there is no memory. */
bool roots_extend(const void *start, const void *end);
/* False if no range starts there. */
bool roots_remove(const void *start);
/* Removes every range that is wholly within this one. */
void roots_remove_within(const void *start, const void *end);

/* Leaves part of an object's data out. False past ROOTS_MAX_EXCLUDED. */
bool roots_exclude(const void *start, const void *end);
void roots_clear_exclusions(void);
/* Excludes the collector's table from @start to @end, under roots_lock. It cannot fail. */
void roots_exclude_collector_table(const void *start, const void *end);

/*
 * Visits every root, with the world stopped and roots_lock held. Ranges may overlap, need not be
 * aligned, and may be unreadable. False if some could not be found: conclude nothing then.
 */
bool roots_visit(range_fn *visit);
/* Calls @visit as roots_visit() does, less RELRO data and what @filter, if not NULL, rejects. */
bool roots_visit_mutable(range_fn *visit, segment_filter_fn *filter);

#endif /* KARENA_MARK_ROOTS_H */
