/* SPDX-License-Identifier: MIT */
/*
 * Tracked blocks: blocks of the core in DEBUG_STATE_TRACKED, with an inline record and redzones.
 *
 *	| record | alignment padding | redzone | the program's bytes | redzone | unused |
 *
 * The core's block lookup therefore finds the record for any address. A freed block is filled and
 * quarantined, still allocated as far as the core knows, and is verified when it is evicted. All
 * functions require in_debug_runtime.
 */
#ifndef KARENA_DEBUG_CHECK_TRACKED_H
#define KARENA_DEBUG_CHECK_TRACKED_H

#include "debug/backtrace/capture.h"
#include "debug/check/misuse.h"

static inline char *tracked_get_block(const struct block_record *record)
{
	return (char *)record + ((size_t)1 << record->header_shift);
}

/* The block can grow in place to @capacity >= @record.bytes. Fills only the redzones. */
void *tracked_alloc(struct block_record record, size_t capacity, size_t align, bool is_zeroed);

/* Returns the record of the live tracked block at @block; NULL if absent or corrupted. */
struct block_record *tracked_find_record(const void *block);
/* Returns the record of the core's block at @start, live or quarantined; or NULL. */
struct block_record *tracked_get_record(const void *start);
/* Describes a free of @address, which is not a live block. */
struct misuse tracked_diagnose_free(const void *address);

/* Returns the first overwritten byte of the redzones, or NULL. */
const char *tracked_check_redzones(const struct block_record *record);

/* The caller has filled the block with @freed_byte. */
void tracked_free(struct block_record *record, backtrace_id freed, u8 freed_byte,
		  const struct call_site *call);
/* Resizes in place. Returns false, with nothing changed, if the block has to move. */
bool tracked_resize(struct block_record *record, size_t bytes, backtrace_id allocated);

/* Returns the first corruption of a live or quarantined block, or kind MISUSE_NONE. */
struct misuse tracked_find_corruption(void);

#endif /* KARENA_DEBUG_CHECK_TRACKED_H */
