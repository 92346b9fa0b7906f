// SPDX-License-Identifier: MIT
#include "debug/check/tracked.h"

#include "base/memcheck.h"
#include "base/options.h"
#include "base/system.h"
#include "core/fork.h"
#include "debug/check/report.h"
#include "debug/check/tracked_inline.h"
#include "debug/runtime/modes.h"
#include "mark/blocks.h"

#define CORRUPTION_RECHECK_COUNT 1000

FAST_PATH bool is_record_valid(const struct block_record *stored, struct block_record record)
{
	return record.checksum == compute_checksum(stored, record) && record.header_shift;
}

void *tracked_alloc(struct block_record record, size_t capacity, size_t align, bool is_zeroed)
{
	size_t header_bytes = max_size(TRACKED_HEADER_BYTES, align),
	       bytes = header_bytes + capacity + REDZONE_BYTES;
	char *start;

	if (unlikely((capacity | align) >> RECORD_SIZE_BITS))
		return NULL;
	start = likely(align <= MIN_ALIGN && !is_zeroed) ? block_alloc(bytes) :
		align <= MIN_ALIGN			 ? block_alloc_zeroed(bytes) :
							   alloc_slow(bytes, align, is_zeroed);
	return likely(start) ? init_tracked_block(start, header_bytes, record) : NULL;
}

FAST_PATH struct block_record *get_valid_record(const void *start)
{
	struct block_record *record = (struct block_record *)start;

	return block_get_debug_state(start) == DEBUG_STATE_TRACKED &&
			       is_record_valid(record, *record) ?
		       record :
		       NULL;
}

struct block_record *tracked_get_record(const void *start)
{
	return get_valid_record(start);
}

/* Returns the start of the slot, live or not, or larger block that contains @address; or NULL. */
static const char *find_block_start(const void *address)
{
	const struct pagemap_entry *entry = pagemap_find_interior(address);
	struct block_ref ref;

	if (!entry || entry->kind != ENTRY_SLAB)
		return entry ? entry->start : NULL;
	ref = slot_find_interior(entry, address);
	return ref.states ? slot_get_start(entry, ref) : NULL;
}

struct block_record *tracked_find_record(const void *block)
{
	struct block_record *record = get_valid_record((const char *)block - TRACKED_HEADER_BYTES);

	if (unlikely(!record))
		record = get_valid_record(find_block_start(block));
	return record && tracked_get_block(record) == block && !record->is_freed ? record : NULL;
}

FAST_PATH const char *check_redzones(const char *block, size_t bytes)
{
	if (unlikely(!is_redzone_intact(block + bytes)))
		return find_pattern_mismatch(block + bytes, REDZONE_BYTES, REDZONE_BYTE);
	if (unlikely(!is_redzone_intact(block - REDZONE_BYTES)))
		return find_pattern_mismatch(block - REDZONE_BYTES, REDZONE_BYTES, REDZONE_BYTE);
	return NULL;
}

const char *tracked_check_redzones(const struct block_record *record)
{
	return check_redzones(tracked_get_block(record), record->bytes);
}

/* @record is a validated copy of *@stored. */
FAST_PATH const char *find_corrupted_byte(const struct block_record *stored,
					  struct block_record record)
{
	const char *block = (const char *)stored + ((size_t)1 << record.header_shift);
	const char *corruption = NULL;

	if (record.is_freed)
		corruption = find_pattern_mismatch(block, min_size(record.bytes, MAX_FILLED_BYTES),
						   record.freed_byte);
	return corruption ? corruption : check_redzones(block, record.bytes);
}

/* A record is corrupted by an overflow of the previous block, or an underflow of its block. */
static COLD struct misuse diagnose_corrupt_record(const char *start)
{
	const struct block_record *previous = get_valid_record(find_block_start(start - 1));
	const char *corruption = previous ? find_corrupted_byte(previous, *previous) : NULL;

	if (corruption)
		return misuse_from_write(corruption, tracked_get_block(previous), *previous);
	return (struct misuse){ MISUSE_UNDERFLOW,
				"a write has destroyed the record of the block at",
				start + TRACKED_HEADER_BYTES, .is_deferred = true };
}

/* A slot keeps its record after eviction, until it is reused or its page is released. */
struct misuse tracked_diagnose_free(const void *address)
{
	const struct block_record *record = (const struct block_record *)find_block_start(address);

	if (record && is_record_valid(record, *record))
		return misuse_from_free(address, tracked_get_block(record), *record);
	if (record && block_get_debug_state(record) == DEBUG_STATE_TRACKED)
		return diagnose_corrupt_record((const char *)record);
	return misuse_from_free(address, NULL, (struct block_record){ .words = { 0, 0 } });
}

/* Returns kind MISUSE_NONE if the block is intact. */
static COLD struct misuse diagnose_corruption(const struct block_record *stored)
{
	struct block_record record = *stored;
	const char *corruption;

	if (!is_record_valid(stored, record))
		return diagnose_corrupt_record((const char *)stored);
	corruption = find_corrupted_byte(stored, record);
	return corruption ? misuse_from_write(corruption, tracked_get_block(stored), record) :
			    (struct misuse){ .kind = MISUSE_NONE };
}

FAST_PATH bool is_corrupted(const struct block_record *stored)
{
	struct block_record record = *stored;

	return !is_record_valid(stored, record) || find_corrupted_byte(stored, record);
}

FAST_PATH void release_block(struct block_record *record)
{
	struct block_ref ref;

	if (unlikely(under_memcheck))
		memcheck_reclaim(record, block_usable_bytes(record));
	if (find_tracked_slot(record, &ref)) {
		ref.state = thread_tcache->owner_id;
		if (likely(free_fast(record, ref, GATE_INTERNAL)))
			return;
	}
	block_clear_debug_state(record);
	block_free(record);
}

static COLD void handle_corruption(const struct block_record *record, const struct call_site *call)
{
	PRESERVE_ERRNO;
	struct misuse misuse = diagnose_corruption(record);

	misuse_handle(&misuse, call);
}

static void release_batch(const struct quarantine_batch *batch, const struct call_site *call)
{
	bool should_check = mode_is_on(MODE_CHECK);

	for (size_t i = 0; i < batch->count; i++) {
		__builtin_prefetch(batch->records[i]);
		__builtin_prefetch((const char *)batch->records[i] + CACHE_LINE_BYTES);
	}
	for (size_t i = 0; i < batch->count; i++) {
		struct block_record *record = batch->records[i];

		if (likely(should_check) && unlikely(is_corrupted(record)))
			handle_corruption(record, call);
		release_block(record);
	}
}

void tracked_quarantine(struct block_record *record, size_t bytes, const struct call_site *call)
{
	struct quarantine *quarantine = quarantine_get();

	if (!options.quarantine_bytes || !quarantine_push(quarantine, record, bytes))
		return release_block(record);
	for (struct quarantine_batch *batch = NULL; (batch = quarantine_evict(quarantine, batch));)
		release_batch(batch, call);
}

void tracked_free(struct block_record *stored, backtrace_id freed, u8 freed_byte,
		  const struct call_site *call)
{
	struct block_record record = *stored;
	size_t bytes = record.bytes + TRACKED_OVERHEAD_BYTES;

	write_freed_record(stored, record, freed, freed_byte);
	if (!mode_is_on(MODE_CHECK | MODE_VALGRIND))
		release_block(stored);
	else if (!quarantine_try_push(stored, bytes))
		tracked_quarantine(stored, bytes, call);
}

bool tracked_resize(struct block_record *stored, size_t bytes, backtrace_id allocated)
{
	struct block_record record = *stored;
	char *block = tracked_get_block(stored);
	size_t capacity = (char *)stored + block_usable_bytes(stored) - block - REDZONE_BYTES;

	if (bytes > capacity || bytes < capacity / 2)
		return false;
	/* tracked_find_corruption() skips the block while its debug state is cleared. */
	block_clear_debug_state(stored);
	record.bytes = bytes;
	record.allocated = allocated;
	write_record(stored, record);
	memset(block + bytes, REDZONE_BYTE, REDZONE_BYTES);
	block_set_debug_state(stored, DEBUG_STATE_TRACKED);
	return true;
}

/* Other threads allocate from their caches concurrently, so transient corruption is ignored. */
static bool is_persistently_corrupted(const struct block_record *stored)
{
	for (int attempt = 0; attempt < CORRUPTION_RECHECK_COUNT; attempt++) {
		if (block_get_debug_state(stored) != DEBUG_STATE_TRACKED || !is_corrupted(stored))
			return false;
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		cpu_relax();
	}
	return true;
}

static void check_walked_block(const struct block *block, void *context)
{
	const struct block_record *stored = (const struct block_record *)block->start;
	struct misuse *first = context;

	if (first->kind == MISUSE_NONE && is_persistently_corrupted(stored))
		*first = diagnose_corruption(stored);
}

struct misuse tracked_find_corruption(void)
{
	struct misuse first = { .kind = MISUSE_NONE };

	heap_lock_all();
	blocks_walk(SPACE_MALLOC, check_walked_block, &first);
	heap_unlock_all();
	return first;
}
