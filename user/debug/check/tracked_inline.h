/* SPDX-License-Identifier: MIT */
/*
 * The common case of check_alloc() and check_free(), inline so that a call takes one stack frame:
 * MODE_CHECK, no mode that changes where a block goes or how it is filled, and MIN_ALIGN. Both
 * preserve errno on success. check/tracked.c shares the steps.
 */
#ifndef KARENA_DEBUG_CHECK_TRACKED_INLINE_H
#define KARENA_DEBUG_CHECK_TRACKED_INLINE_H

#include "base/u8x16.h"
#include "core/alloc.h"
#include "debug/check/quarantine.h"
#include "debug/check/tracked.h"
#include "debug/runtime/alloc_flags.h"
#include "debug/runtime/block_state.h"

/*
 * Quarantines @record, charged as @bytes, and checks and releases the blocks that it displaces.
 * Releases @record at once if it cannot be quarantined.
 */
HIDDEN void tracked_quarantine(struct block_record *record, size_t bytes,
			       const struct call_site *call);

FAST_PATH u64 compute_checksum(const struct block_record *stored, struct block_record record)
{
	u64 bits = record.words[0] ^ record.words[1] << CHECKSUM_BITS ^ (uintptr_t)stored;

	return (bits ^ bits >> 32) * HASH_MULTIPLIER >> (64 - CHECKSUM_BITS);
}

/* A single store, because tracked_find_corruption() may read while this thread is preempted. */
FAST_PATH void write_record(struct block_record *stored, struct block_record record)
{
	u64 checksum = compute_checksum(stored, record);

	record.words[1] &= low_bits(64 - CHECKSUM_BITS);
	record_set_bits(&record, checksum, checksum);
	*(volatile u64x2 *)stored = (u64x2){ record.words[0], record.words[1] };
}

FAST_PATH bool is_redzone_intact(const char *redzone)
{
	u64 words[2];

	memcpy(words, redzone, sizeof(words));
	return !((words[0] ^ get_pattern_word(REDZONE_BYTE)) | (words[0] ^ words[1]));
}

/* Whether a tracked slot starts at @start. It may miss one, which block_lookup() then finds. */
FAST_PATH bool find_tracked_slot(const void *start, struct block_ref *ref)
{
	return likely(entry_read_slot(pagemap_lookup(start), start, ref)) &&
	       likely(ref->state == DEBUG_STATE_TRACKED);
}

/* Turns the core's block at @start into a tracked block, and returns the program's part. */
FAST_PATH char *init_tracked_block(char *start, size_t header_bytes, struct block_record record)
{
	record_set_bits(&record, header_shift, lowest_bit(header_bytes));
	write_record((struct block_record *)start, record);
	memset(start + header_bytes - REDZONE_BYTES, REDZONE_BYTE, REDZONE_BYTES);
	memset(start + header_bytes + record.bytes, REDZONE_BYTE, REDZONE_BYTES);
	block_set_debug_state(start, DEBUG_STATE_TRACKED);
	return start + header_bytes;
}

/* @record is a validated copy of *@stored, whose block has been filled with @freed_byte. */
FAST_PATH void write_freed_record(struct block_record *stored, struct block_record record,
				  backtrace_id freed, u8 freed_byte)
{
	record_set_bits(&record, is_freed, true);
	record_set_bits(&record, freed, freed);
	record_set_bits(&record, freed_byte, freed_byte);
	write_record(stored, record);
}

/* @bytes is at most MAX_FILLED_BYTES. Capturing the backtrace hides the prefetches' latency. */
FAST_PATH void *tracked_alloc_fast(size_t bytes, u32 flags, const struct call_site *call)
{
	char *start = block_alloc(bytes + TRACKED_OVERHEAD_BYTES), *block;
	struct block_record record = { .words = { 0, 0 } };

	if (unlikely(!start))
		return NULL;
	prefetch_to_write(start);
	prefetch_to_write(start + TRACKED_HEADER_BYTES + bytes);
	record_set_bits(&record, allocated, capture_backtrace(call, options.frames));
	record_set_bits(&record, bytes, bytes);
	record_set_bits(&record, family, flags & FAMILY_MASK);
	block = init_tracked_block(start, TRACKED_HEADER_BYTES, record);
	return memset(block, flags & ALLOC_ZEROED ? 0 : UNINITIALIZED_BYTE, bytes);
}

/* Returns false, with nothing changed, unless @block is a tracked slot and the call is correct. */
FAST_PATH bool tracked_try_free(char *block, size_t stated_bytes, u32 flags,
				const struct call_site *call)
{
	struct block_record *stored = (struct block_record *)(block - TRACKED_HEADER_BYTES);
	struct block_record record, expected = { .words = { 0, 0 } };
	struct block_ref ref;
	backtrace_id freed;
	size_t bytes;

	__builtin_prefetch(stored);
	__builtin_prefetch((char *)stored + CACHE_LINE_BYTES);
	if (!find_tracked_slot(stored, &ref))
		return false;
	freed = capture_backtrace(call, options.frames);
	record = *stored;
	/* One comparison of the first word also rejects a freed block, and a larger one. */
	bytes = record.words[0] % MAX_FILLED_BYTES;
	record_set_bits(&expected, bytes, bytes);
	record_set_bits(&expected, family, flags & FAMILY_MASK);
	record_set_bits(&expected, header_shift, lowest_bit(TRACKED_HEADER_BYTES));
	if (unlikely(record.words[0] != expected.words[0]) ||
	    unlikely(stated_bytes != SIZE_UNSTATED && stated_bytes != bytes) ||
	    unlikely(record.checksum != compute_checksum(stored, record)) ||
	    unlikely(!is_redzone_intact(block - REDZONE_BYTES)) ||
	    unlikely(!is_redzone_intact(block + bytes)))
		return false;
	memset(block, FREED_BYTE, bytes);
	write_freed_record(stored, record, freed, FREED_BYTE);
	if (unlikely(!quarantine_try_push(stored, bytes + TRACKED_OVERHEAD_BYTES)))
		tracked_quarantine(stored, bytes + TRACKED_OVERHEAD_BYTES, call);
	return true;
}

#endif /* KARENA_DEBUG_CHECK_TRACKED_INLINE_H */
