/* SPDX-License-Identifier: MIT */
/*
 * Telling Valgrind's memcheck about blocks. Call these only if under_memcheck.
 * Between memcheck_mute() and memcheck_unmute(), a thread may touch what is not a block.
 */
#ifndef KARENA_BASE_MEMCHECK_H
#define KARENA_BASE_MEMCHECK_H

#include "base/util.h"

extern HIDDEN bool under_memcheck;

void memcheck_detect(void);
COLD void memcheck_mute(void);
COLD void memcheck_unmute(void);

/* Call these muted. @zone_bytes on each side of the block become inaccessible. */
COLD void memcheck_allocated(const void *block, size_t bytes, size_t zone_bytes, bool zeroed);
COLD void memcheck_freed(const void *block, size_t zone_bytes);

/* As memcheck_allocated(), for blocks that can all be dropped at once. Any address names a @pool.
 */
COLD void memcheck_pool_allocated(const void *pool, const void *block, size_t bytes,
				  size_t zone_bytes, bool zeroed);
COLD void memcheck_pool_resized(const void *pool, const void *block, size_t old_bytes,
				size_t bytes);
COLD void memcheck_pool_freed(const void *pool, const void *block);
COLD void memcheck_pool_dropped(const void *pool);

/* Makes a range inaccessible, or ordinary memory again. */
COLD void memcheck_forbid(const void *start, size_t bytes);
COLD void memcheck_reclaim(const void *start, size_t bytes);

#endif /* KARENA_BASE_MEMCHECK_H */
