/* SPDX-License-Identifier: MIT */
/*
 * The backtrace depot. A backtrace is a list of return addresses, innermost first. Each is stored
 * once, is immutable and is never freed. Ids are dense, so they can index an array. All functions
 * require in_debug_runtime.
 */
#ifndef KARENA_DEBUG_BACKTRACE_DEPOT_H
#define KARENA_DEBUG_BACKTRACE_DEPOT_H

#include "base/lock.h"

#define BACKTRACE_MAX_DEPTH 128
#define BACKTRACE_ID_BITS 22
/* The empty backtrace. Every new backtrace gets this id once the depot is full. */
#define NO_BACKTRACE 0

typedef u32 backtrace_id;

/* The stack cache compares this many frames in one iteration. */
#define FRAME_GROUP_COUNT 10

/*
 * Offsets count words from a base, which starts as the first frame's sp. A frame that is addressed
 * from fp first replaces the base with that, which is at its fp offset unless that is one of these.
 */
enum {
	FP_IN_REGISTER = UINT16_MAX - 1, /* no inner frame has saved it */
	FP_UNUSED,
};

/* The part of a frame that the stack cache compares with the stack. */
struct stored_frame {
	u32 pc_low;
	u16 offset; /* of the return address */
} __attribute__((packed, aligned(2)));

struct backtrace {
	backtrace_id id;
	u32 modules_state; /* the only mutable field: see backtrace/modules.c */
	u8 depth;
	u8 cacheable_depth; /* the requested depth if the offsets are valid, or else 0 */
	bool uses_fp;
	/*
	 * Padded with copies of the last frame, to a whole number of groups after the first. Arrays
	 * of @depth u16 follow: the fp offsets if @uses_fp, bits 32 to 47 of each pc, the module
	 * ids.
	 */
	struct stored_frame frames[];
};

static_assert(BACKTRACE_MAX_DEPTH <= UINT8_MAX);

static inline size_t get_padded_depth(size_t depth)
{
	return 1 + (depth + FRAME_GROUP_COUNT - 2) / FRAME_GROUP_COUNT * FRAME_GROUP_COUNT;
}

static inline u16 *backtrace_get_fp_offsets(const struct backtrace *backtrace)
{
	return (u16 *)(backtrace->frames + get_padded_depth(backtrace->depth));
}

static inline u16 *backtrace_get_pc_highs(const struct backtrace *backtrace)
{
	return backtrace_get_fp_offsets(backtrace) + (backtrace->uses_fp ? backtrace->depth : 0);
}

static inline u16 *backtrace_get_module_ids(const struct backtrace *backtrace)
{
	return backtrace_get_pc_highs(backtrace) + backtrace->depth;
}

/* Returns the return address of frame @index. */
static inline uintptr_t backtrace_get_pc(const struct backtrace *backtrace, size_t index)
{
	return (uintptr_t)backtrace_get_pc_highs(backtrace)[index] << 32 |
	       backtrace->frames[index].pc_low;
}

/* A backtrace during capture. The fields are those of struct backtrace. */
struct backtrace_buffer {
	size_t depth, cacheable_depth;
	bool uses_fp;
	uintptr_t frames[BACKTRACE_MAX_DEPTH];
	u16 offsets[BACKTRACE_MAX_DEPTH], fp_offsets[BACKTRACE_MAX_DEPTH];
};

extern HIDDEN struct lock depot_lock;

/*
 * Returns the stored backtrace whose frames have the 64-bit @hash, and inserts @buffer if there is
 * none. Returns NULL if the depot is full or out of memory.
 */
const struct backtrace *depot_intern(const struct backtrace_buffer *buffer, u64 hash);

/* Returns NULL for NO_BACKTRACE. Acquires no lock. */
const struct backtrace *depot_get_backtrace(backtrace_id id);

/* Returns a value greater than every id assigned so far. */
size_t depot_get_id_limit(void);

#endif /* KARENA_DEBUG_BACKTRACE_DEPOT_H */
