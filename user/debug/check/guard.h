/* SPDX-License-Identifier: MIT */
/*
 * Guarded blocks. Each has dedicated pages, and ends at an inaccessible guard page. The pages of a
 * freed block are inaccessible, and are reused in FIFO order. Records are stored out of band. All
 * functions require in_debug_runtime.
 */
#ifndef KARENA_DEBUG_CHECK_GUARD_H
#define KARENA_DEBUG_CHECK_GUARD_H

#include "debug/check/misuse.h"
#include "mark/blocks.h"

extern HIDDEN struct lock guard_lock;

/* The address range of all guarded blocks. Empty until guard_init(). */
struct guard_range {
	char *start;
	size_t bytes;
};

extern HIDDEN struct guard_range guard_range;

static inline bool guard_contains(const void *address)
{
	return (uintptr_t)address - (uintptr_t)guard_range.start < guard_range.bytes;
}

/* Reserves the range for the enabled guard mode. Prints a warning on failure. */
void guard_init(void);

/* Whether a slot for @bytes and @align is available. Only a hint, as it acquires no lock. */
bool guard_can_alloc(size_t bytes, size_t align);
/* Initializes only the redzones. Returns NULL if no slot is available. */
void *guard_alloc(struct block_record record, size_t align);

/* Like their counterparts in tracked.h, for an address that satisfies guard_contains(). */
struct block_record *guard_find_record(const void *block);
struct misuse guard_diagnose_free(const void *address);
const char *guard_check_redzones(const struct block_record *record);
void guard_free(struct block_record *record, backtrace_id freed);

/* Returns the first corruption of any live block, or a misuse of kind MISUSE_NONE. */
struct misuse guard_find_corruption(void);

/* Describes a fault at @address. @access is its type, such as "read" or "write". */
struct misuse guard_diagnose_fault(const char *address, const char *access);

/* For the marker, with the world stopped. */
bool guard_find_block(const void *address, struct block *block);
void guard_walk(block_fn *visit, void *context);

#endif /* KARENA_DEBUG_CHECK_GUARD_H */
