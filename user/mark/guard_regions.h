/* SPDX-License-Identifier: MIT */
/*
 * Guard regions: pages that fault because of MADV_GUARD_INSTALL (Linux 6.13). They are not in
 * /proc/self/maps. glibc 2.42 and later put one below each thread's stack, so adjacent stacks merge
 * into one mapping that appears readable throughout.
 *
 * Both calls take a range within one readable mapping, and neither allocates nor locks.
 */
#ifndef KARENA_MARK_GUARD_REGIONS_H
#define KARENA_MARK_GUARD_REGIONS_H

/* Returns the lowest address in [@start, @end) that is in a guard region, or @end. */
const char *guard_regions_find_first(const char *start, const char *end);

/* Returns the lowest address from which the range up to @end has no guard region, or @start. */
const char *guard_regions_find_last_end(const char *start, const char *end);

#endif /* KARENA_MARK_GUARD_REGIONS_H */
