/* SPDX-License-Identifier: MIT */
/*
 * The program's blocks under the checking modes. A block is guarded, tracked or plain, depending on
 * the modes at its allocation, and may be freed under any modes. Functions require in_debug_runtime
 * unless noted.
 */
#ifndef KARENA_DEBUG_CHECK_CHECK_H
#define KARENA_DEBUG_CHECK_CHECK_H

#include "debug/backtrace/capture.h"
#include "debug/check/misuse.h"
#include "debug/runtime/alloc_flags.h"
#include "debug/runtime/modes.h"

/* Under these modes, a block that is not guarded is tracked. */
#define TRACKING_MODES (MODE_CHECK | MODE_LEAKS | MODE_VALGRIND)

/* For M_PERTURB: freed memory is filled with @byte and new memory with ~@byte; 0 disables. */
void check_set_perturb(u8 byte);

void *check_alloc(size_t bytes, size_t align, u32 flags, bool should_guard,
		  const struct call_site *call);
void check_free(void *block, size_t stated_bytes, u32 flags, const struct call_site *call);
void *check_realloc(void *block, size_t bytes, size_t align, const struct call_site *call);

/* Returns 0 unless @block is live, and guarded or tracked. Needs no in_debug_runtime. */
size_t check_usable_bytes(const void *block);

/*
 * Returns the record of the block that blocks_walk() or guard_walk() visits at @start, or NULL for
 * a plain block. The block may be quarantined.
 */
const struct block_record *check_get_record(const void *start);

/* Checks @block, calls misuse_handle() on an error, and returns the error's kind. */
enum misuse_kind check_block(const void *block, const struct call_site *call);

/* Calls misuse_handle() on the first corruption of any block. @call is NULL at exit. */
void check_all_blocks(const struct call_site *call);

/* Like block_realloc() and block_free(), for any @align and for sampled blocks too. */
void *plain_realloc(void *block, size_t bytes, size_t align);
void plain_free(void *block);

#endif /* KARENA_DEBUG_CHECK_CHECK_H */
