// SPDX-License-Identifier: MIT
/* The policy constants of the block layer. arena/tuning.h has those of the page layer. */
#ifndef KARENA_CORE_TUNING_H
#define KARENA_CORE_TUNING_H

#include "base/util.h"

/* The largest slot: 64 KiB and a line. Above it, classes waste more than coalescing costs. */
#define SMALL_MAX_BYTES (1025UL * 64)
/* Larger blocks get a mapping each, as in glibc, so that realloc() moves page tables. */
#define LARGE_MAX_BYTES (32 * MIB)
/* A slab is the smallest that holds this many slots, so that few refills create one. */
#define SLAB_MIN_SLOTS 4
/* It grows until little is left over, up to this: other classes cannot use its free pages. */
#define SLAB_MAX_BYTES (1 * MIB)
/* Larger classes are medium. Smaller ones would need over 1% of metadata in a mixed slab. */
#define CELL_BYTES (1 * KIB)
/* Sixteen of the largest medium blocks, so that little is left over at its end. */
#define MIXED_SLAB_BYTES (1 * MIB)
/* Blocks are staggered over this much, so that equal arrays fall in 32 sets of the CPU's cache. */
#define COLOR_RANGE_BYTES (2 * KIB)
/* A slab with at most this much taken is sparse: it is left to drain, and others may share it. */
#define SPARSE_SLAB_EIGHTHS 5
/* Sparse slabs that a shard leaves to their own classes, plus its used bytes over the divisor. */
#define OVERLAY_BASE_BYTES (2 * MIB)
#define OVERLAY_USED_DIVISOR 16
/* An overlay must have its span divided by this free, or its metadata and slow frees cost more. */
#define OVERLAY_GAIN_DIVISOR 8
/* Hosts tried for one slab, at a few microseconds each. A refill of a medium class tries one. */
#define OVERLAY_PROBE_COUNT 4
/* Layers in one span, each a cache miss in the free of a survivor. */
#define OVERLAY_MAX_LAYERS 8
/* From this size on, calloc() takes slots one by one, so as not to touch pages that are zero. */
#define ZEROED_SLOT_BYTES (8 * KIB)
/* realloc() gives no headroom to a smaller slot, which is cheap to copy. */
#define HEADROOM_MIN_BYTES 128
/* A smaller slot is copied in less time than a lock and a change of its pages take. */
#define RESIZE_MIN_BYTES (8 * KIB)
/* Mappings beyond which realloc() copies a sparse block: well below vm.max_map_count. */
#define SPARSE_MAPPING_COUNT 1024
/* Shards for each CPU: enough that running threads seldom share a lock. */
#define SHARDS_PER_CPU 4
/* A new arena adds the shard's address space divided by this, which RLIMIT_AS counts. */
#define ARENA_GROWTH_DIVISOR 4
/* Milliseconds after the kernel refuses an arena in which nothing is cached: time to clean up. */
#define ARENA_REFUSAL_MS 1000

/* What all thread caches may hold beyond their bases. */
#define TCACHE_BUDGET_BYTES (14 * MIB)
/* What each may hold whatever the others do. With its metadata that is under 32 KiB. */
#define TCACHE_BASE_BYTES (16 * KIB)
/* The capacity that one miss pays for, so that only a cache that is much used holds much. */
#define TCACHE_MISS_BYTES (2 * KIB)
/* The least charge for a slot, since it can pin a page. This also bounds the time of a drain. */
#define TCACHE_SLOT_MIN_BYTES 256
/* The most that one refill takes. Longer ones gain nothing, and age in the bin. */
#define REFILL_MAX_BYTES (128 * KIB)
#define REFILL_MAX_SLOTS 256
/* The same in fresh pages, where the THP policy would take the slots in a bin for sparse ones. */
#define REFILL_FRESH_BYTES (16 * KIB)
/* A longer bin scatters its blocks beyond the CPU's cache, where slabs would sort them. */
#define BIN_MAX_SLOTS 1024
/* What a flush buffer holds before it takes a lock: several blocks of any class. */
#define FLUSH_MAX_BYTES (512 * KIB)
/* Frees into a bin between two looks at the clock, so that idle pages age in any program. */
#define TCACHE_CLOCK_FREES 256
/* What waits for one shard's threads: enough for the blocks in flight in a pipeline. */
#define REMOTE_FREE_QUEUE_BYTES (2 * MIB)
/* Large blocks in one thread cache. */
#define LARGE_CACHE_BYTES (2 * MIB)
/* A larger block is cached only if its size repeats: others seldom match, and split free spans. */
#define LARGE_CACHE_ANY_SIZE_BYTES (256 * KIB)
/*
 * Milliseconds without a call after which a thread's cache may be taken for a busy one: longer
 * than a scheduler's time slice, and two ticks of the coarse clock at 250 Hz.
 */
#define TCACHE_IDLE_MS 8
/* Caches that one call looks at, and the capacity that it drains: about half a millisecond. */
#define TCACHE_SCAN_COUNT 256
#define TCACHE_SCAN_BYTES (2 * MIB)

#endif /* KARENA_CORE_TUNING_H */
