/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The interface between karena.ko and a process: the mappings of /dev/karena,
 * its ioctls, and the state that a process keeps in its own memory for the
 * module to read. docs/module.md lists the errors of each call.
 */
#ifndef _UAPI_LINUX_KARENA_H
#define _UAPI_LINUX_KARENA_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define KARENA_DEVICE "/dev/karena"
#define KARENA_ABI_VERSION 1

/*
 * mmap offsets.
 *
 * ARENA     MAP_PRIVATE: anonymous memory. The arena table may list any other such memory too.
 * ANCHOR    MAP_SHARED, one page, read-only: the doorbell page. The control block of
 *           KARENA_IOC_ATTACH is attached for as long as it is mapped.
 * RESIDENT  MAP_SHARED: zeroed pages, mapped whole, never swapped, migrated or inherited.
 *           They count against RLIMIT_MEMLOCK, and can only be unmapped all together.
 */
#define KARENA_OFFSET_ARENA 0
#define KARENA_OFFSET_ANCHOR 0x40000000
#define KARENA_OFFSET_RESIDENT 0x60000000

#define KARENA_MAX_HEAPS 8 /* in one process */
#define KARENA_MAX_RANGES 1024 /* in one KARENA_IOC_RELEASE */
#define KARENA_MAX_ARENAS 4096 /* in one heap */
#define KARENA_MAX_LEDGERS 256 /* in one heap; the 0.1.0 module ignores those after 64 */
#define KARENA_MAX_CLASSES 128 /* in one ledger */

/*
 * Page states: one byte for each page of an arena.
 *
 * ABSENT       reads as zero and holds no memory
 * USED         the process needs the contents
 * IDLE | age   the process has given the page up; it may be zeroed at any time
 *
 * CLEAN may accompany IDLE, and says that the page still reads as zero. Any
 * other value counts as USED.
 *
 * To give pages up, the process stores IDLE, stores 1 in the hint of each chunk
 * that they lie in, and reads the doorbell page, in that order.
 *
 * A releaser visits a heap every delay_ms / KARENA_RELEASE_AGE. For each chunk
 * with a hint it clears the hint, adds one to the age of each idle page by
 * compare-and-swap, releases the pages that reach KARENA_RELEASE_AGE, and sets
 * the hint again if idle pages remain.
 *
 * LAZY is a bit of the age, so such a page is released at the next visit. It says that the page has
 * had MADV_FREE: under memory pressure the module may leave it to the kernel's own reclaim.
 *
 * Releasing and reusing exclude each other as in Dekker's algorithm:
 *
 *	releaser			process
 *	store claim			store USED
 *	full barrier			full barrier
 *	load the states			load claim
 *	zap the pages still idle	if it overlaps, wait for its end
 *	swap those to ABSENT		use the pages
 *	store claim = 0
 *
 * The module holds the mmap read lock for the whole life of a claim. So fork
 * never copies one, and any call that takes the write lock waits for its end.
 */
#define KARENA_PAGE_ABSENT 0x00
#define KARENA_PAGE_USED 0x80
#define KARENA_PAGE_IDLE 0x40
#define KARENA_PAGE_CLEAN 0x20
#define KARENA_PAGE_LAZY 0x08
#define KARENA_PAGE_AGE_MASK 0x0f
#define KARENA_RELEASE_AGE 4
#define KARENA_CHUNK_PAGES 512

/* A claim is (address / page size) << KARENA_CLAIM_SHIFT | number of pages. */
#define KARENA_CLAIM_SHIFT 20

/* The arena holds the allocator's own records: it adds nothing to free_bytes. */
#define KARENA_ARENA_METADATA (1U << 0)

/*
 * An entry of the arena table; all fields are written by the process. It stores
 * @start last to list an arena, and clears it before it unmaps or moves either
 * the arena or its states.
 */
struct karena_arena {
	__u64 start; /* page-aligned address, or 0 for a vacant entry */
	__u64 pages;
	__u64 states; /* __u8[pages], aligned to KARENA_CHUNK_PAGES; 0 if all are used */
	__u64 hints; /* __u8 for each KARENA_CHUNK_PAGES pages from @start */
	__u32 flags; /* KARENA_ARENA_* */
	__u32 reserved; /* 0 */
};

/* One size class in one ledger. Sums over the ledgers are taken modulo 2^64. */
struct karena_usage {
	__u64 live_bytes; /* in blocks that the program or a thread's cache holds */
	__u64 held_bytes; /* set aside for the class, live or not */
};

#define KARENA_CACHE_COOKIE 0x6b6172656e612421ULL
#define KARENA_CACHE_SLOT_BYTES 16
#define KARENA_MAX_CACHE_SLOTS 65535 /* in one stack; one that seems longer counts as empty */

/*
 * Blocks that the program has freed and the ledgers still count: a thread's cache, or a queue
 * between threads. The list changes as it is read, and ends at a node without a valid @cookie.
 *
 * Class i has a stack of (tops[i] - bottoms[i]) / KARENA_CACHE_SLOT_BYTES blocks.
 */
struct karena_cache {
	__u64 next; /* struct karena_cache, or 0 */
	__u64 previous; /* for the process's own use */
	__u64 cookie; /* the node's address ^ KARENA_CACHE_COOKIE */
	__u64 stacks; /* __u64 tops[stack_count], bottoms[stack_count]; or 0 */
	__u64 stack_count;
	__u64 small_bytes; /* in no stack, and of any class below @stack_count */
	__u64 large_bytes; /* of class @stack_count */
};

/*
 * The control block of a heap, in the process's private memory and 8-byte aligned. The
 * module writes @claim and reads the rest, at any time, and trusts none of it.
 * All that it points to is 8-byte aligned too.
 * It may end after the first @ledger_count elements of @ledgers.
 */
struct karena_root {
	__u64 claim; /* the pages that the module is releasing, or 0 */
	__u32 delay_ms; /* how long a page stays idle before it is released */
	__u32 arena_count; /* entries of @arenas ever used */
	__u64 arenas; /* struct karena_arena[arena_count] */
	__u64 released_bytes; /* returned by the process without the module's help */
	__u32 class_count;
	__u32 ledger_count;
	__u64 class_bytes; /* __u64[class_count]: the largest block of each; 0 for no bound */
	__u64 ledgers[KARENA_MAX_LEDGERS]; /* each struct karena_usage[class_count], or 0 */
	__u64 caches; /* the first struct karena_cache, or 0 */
};

/* The module can release pages: by ioctl, by age and under memory pressure. */
#define KARENA_FEATURE_RECLAIM (1ULL << 0)
/* KARENA_OFFSET_RESIDENT can be mapped. */
#define KARENA_FEATURE_RESIDENT (1ULL << 1)
/* KARENA_OFFSET_ARENA can be mapped. The 0.1.0 module sets neither this nor the next. */
#define KARENA_FEATURE_ARENA (1ULL << 2)
/* An arena has no file. Without this it is like a private mapping of /dev/zero. */
#define KARENA_FEATURE_ARENA_NO_FILE (1ULL << 3)

struct karena_version {
	__u32 abi_version; /* out: KARENA_ABI_VERSION */
	__u32 reserved; /* out: 0 */
	__u64 features; /* out: KARENA_FEATURE_* */
};

/* Sets the control block for doorbell pages that are mapped through this descriptor. */
struct karena_attach {
	__u64 root; /* in: struct karena_root */
	__u32 abi_version; /* in: KARENA_ABI_VERSION */
	__u32 flags; /* in: 0 */
};

struct karena_range {
	__u64 start; /* in: page-aligned */
	__u64 bytes; /* in: a multiple of the page size */
};

/* Returns ranges of the caller's private anonymous memory; they then read as zero. */
struct karena_release {
	__u64 ranges; /* in: struct karena_range[count] */
	__u32 count; /* in: at most KARENA_MAX_RANGES */
	__u32 flags; /* in: 0 */
};

/* The caller's row of /proc/karena/heaps. */
struct karena_heap_stats {
	__u64 arenas; /* out */
	__u64 mapped_bytes; /* out: the size of those arenas */
	__u64 live_bytes; /* out: the sum of the ledgers, less the caches */
	__u64 free_bytes; /* out: pages that are not absent, less live_bytes */
	__u64 resident_bytes; /* out: the process's anonymous pages */
	__u64 released_bytes; /* out: returned to the system so far */
	__u64 peak_bytes; /* out: the most that was resident */
	__u64 reserved[9]; /* out: 0 */
};

/* Releases every idle page of a process now, whatever its age. */
struct karena_trim {
	__s32 pid; /* in: in the caller's namespace, or 0 for the caller */
	__u32 flags; /* in: 0 */
	__u64 released_bytes; /* out */
};

#define KARENA_IOC_MAGIC 0xB9
#define KARENA_IOC_VERSION _IOR(KARENA_IOC_MAGIC, 0x40, struct karena_version)
#define KARENA_IOC_ATTACH _IOW(KARENA_IOC_MAGIC, 0x41, struct karena_attach)
#define KARENA_IOC_RELEASE _IOW(KARENA_IOC_MAGIC, 0x42, struct karena_release)
#define KARENA_IOC_STATS _IOR(KARENA_IOC_MAGIC, 0x43, struct karena_heap_stats)
#define KARENA_IOC_TRIM _IOWR(KARENA_IOC_MAGIC, 0x44, struct karena_trim)

#endif /* _UAPI_LINUX_KARENA_H */
