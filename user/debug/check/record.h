/* SPDX-License-Identifier: MIT */
/* The metadata of a tracked or guarded block, and the fill patterns. */
#ifndef KARENA_DEBUG_CHECK_RECORD_H
#define KARENA_DEBUG_CHECK_RECORD_H

#include <string.h>

#include "debug/backtrace/depot.h"

/* A word filled with any of these is an invalid address, and a conspicuous number. */
#define UNINITIALIZED_BYTE 0xbe
#define FREED_BYTE 0xdf
#define REDZONE_BYTE 0xfa

#define REDZONE_BYTES 16
/* Only this prefix of a block is filled, so that the other pages need not become resident. */
#define MAX_FILLED_BYTES (64 * KIB)

/*
 * realloc always moves a smaller block, to expose stale pointers. A larger one is resized in place
 * if possible, so that repeated growth takes linear time.
 */
#define MIN_RESIZED_BYTES (4 * KIB)
#define GROWTH_DIVISOR 4

#define RECORD_SIZE_BITS 47
#define CHECKSUM_BITS (64 - 2 * BACKTRACE_ID_BITS)

struct block_record {
	union {
		struct {
			u64 bytes : RECORD_SIZE_BITS; /* the requested size */
			u64 family : 2;
			u64 is_freed : 1;
			u64 header_shift
				: 6; /* if tracked: log2 of the block's offset from the record */
			u64 freed_byte : 8; /* the pattern that free filled the block with */
			u64 allocated : BACKTRACE_ID_BITS;
			u64 freed : BACKTRACE_ID_BITS;
			u64 checksum : CHECKSUM_BITS; /* if tracked: a hash of the other fields */
		};
		u64 words[2];
	};
};

/*
 * ORs @value into @field of @record; @value must fit. For the hot paths: GCC compiles assignments
 * to these bit-fields into long chains of shifts, and into partial stores that stall the next load.
 */
#define record_set_bits(record, field, value)                           \
	do {                                                            \
		static const struct block_record unit = { .field = 1 }; \
		u64 bits = (value);                                     \
		(record)->words[0] |= bits * unit.words[0];             \
		(record)->words[1] |= bits * unit.words[1];             \
	} while (0)

/* The minimum bytes before a tracked block, and around it; see check/tracked.h. */
#define TRACKED_HEADER_BYTES (sizeof(struct block_record) + REDZONE_BYTES)
#define TRACKED_OVERHEAD_BYTES (TRACKED_HEADER_BYTES + REDZONE_BYTES)

/* A guarded block cannot grow in place, so such a step moves it to an unguarded one. */
static inline bool is_small_growth(size_t old_bytes, size_t bytes)
{
	return bytes - old_bytes < old_bytes / GROWTH_DIVISOR;
}

FAST_PATH u64 get_pattern_word(u8 byte)
{
	return byte * 0x0101010101010101ULL;
}

/* Returns the first byte of the range that differs from @byte, or NULL. */
FAST_PATH const char *find_pattern_mismatch(const char *start, size_t bytes, u8 byte)
{
	if (likely(!bytes || ((u8)*start == byte && bytes_are_uniform(start, bytes))))
		return NULL;
	while (bytes > 1 && (u8)*start == byte)
		start++, bytes--;
	return start;
}

#endif /* KARENA_DEBUG_CHECK_RECORD_H */
