// SPDX-License-Identifier: MIT
#include "debug/check/check.h"

#include "base/memcheck.h"
#include "base/options.h"
#include "core/alloc.h"
#include "core/realloc.h"
#include "debug/check/guard.h"
#include "debug/check/report.h"
#include "debug/check/tracked.h"
#include "debug/runtime/block_state.h"

/*
 * realloc always moves a smaller block, to expose stale pointers. A larger one is resized in place
 * if possible, so that repeated growth takes linear time.
 */
#define MIN_RESIZED_BYTES (4 * KIB)
#define GROWTH_DIVISOR 4

static u8 perturb_byte;

void check_set_perturb(u8 byte)
{
	store_relaxed(&perturb_byte, byte);
}

FAST_PATH void fill_uninitialized(char *start, size_t bytes)
{
	if (unlikely(perturb_byte))
		memset(start, ~perturb_byte, bytes);
	else
		memset(start, UNINITIALIZED_BYTE, min_size(bytes, MAX_FILLED_BYTES));
}

/* Returns the fill byte. */
FAST_PATH u8 fill_freed(char *block, size_t bytes)
{
	u8 perturb = load_relaxed(&perturb_byte), byte = perturb ? perturb : FREED_BYTE;

	memset(block, byte, perturb ? bytes : min_size(bytes, MAX_FILLED_BYTES));
	return byte;
}

static void *plain_alloc(size_t bytes, size_t align, bool is_zeroed)
{
	char *block = align > MIN_ALIGN ? alloc_slow(bytes, align, is_zeroed) :
		      is_zeroed		? block_alloc_zeroed(bytes) :
					  block_alloc(bytes);

	if (block && perturb_byte && !is_zeroed)
		fill_uninitialized(block, bytes);
	return block;
}

void plain_free(void *block)
{
	if (perturb_byte && block_usable_bytes(block))
		fill_freed(block, block_usable_bytes(block));
	if (block_get_debug_state(block))
		block_clear_debug_state(block);
	block_free(block);
}

void *plain_realloc(void *block, size_t bytes, size_t align)
{
	size_t usable = block_usable_bytes(block);
	char *moved;

	if (block_get_debug_state(block))
		block_clear_debug_state(block);
	if (align <= MIN_ALIGN || !usable) {
		moved = block_realloc(block, bytes);
		if (moved && perturb_byte && bytes > usable)
			fill_uninitialized(moved + usable, bytes - usable);
		return moved;
	}
	moved = plain_alloc(bytes, align, false);
	if (moved) {
		memcpy(moved, block, min_size(usable, bytes));
		plain_free(block);
	}
	return moved;
}

FAST_PATH backtrace_id capture_block_backtrace(const struct call_site *call)
{
	return capture_backtrace(call, options.frames);
}

/* Allocates a guarded block, or else a tracked or plain one, by the modes. Fills no pattern. */
FAST_PATH char *alloc_with_record(struct block_record record, size_t capacity, size_t align,
				  bool is_zeroed, bool should_guard)
{
	char *block = unlikely(should_guard) ? guard_alloc(record, align) : NULL;

	if (block)
		return is_zeroed ? memset(block, 0, record.bytes) : block;
	if (!mode_is_on(TRACKING_MODES))
		return plain_alloc(record.bytes, align, is_zeroed);
	return tracked_alloc(record, capacity, align, is_zeroed);
}

void *check_alloc(size_t bytes, size_t align, u32 flags, bool should_guard,
		  const struct call_site *call)
{
	struct block_record record = { .bytes = bytes, .family = flags & FAMILY_MASK };
	bool is_zeroed = flags & ALLOC_ZEROED;
	char *block;

	should_guard = should_guard && guard_can_alloc(bytes, align);
	if (!should_guard && !mode_is_on(TRACKING_MODES))
		return plain_alloc(bytes, align, is_zeroed);
	if (unlikely(bytes >> RECORD_SIZE_BITS))
		return NULL;
	record.allocated = capture_block_backtrace(call);
	block = alloc_with_record(record, bytes, align, is_zeroed, should_guard);
	if (likely(block) && !is_zeroed)
		fill_uninitialized(block, bytes);
	if (unlikely(under_memcheck) && block)
		memcheck_allocated(block, bytes, REDZONE_BYTES, is_zeroed);
	return block;
}

FAST_PATH struct block_record *find_record(const void *block)
{
	return unlikely(guard_contains(block)) ? guard_find_record(block) :
						 tracked_find_record(block);
}

const struct block_record *check_get_record(const void *start)
{
	return guard_contains(start) ? guard_find_record(start) : tracked_get_record(start);
}

size_t check_usable_bytes(const void *block)
{
	const struct block_record *record = find_record(block);

	return record ? record->bytes : 0;
}

static enum misuse_kind handle_misuse(struct misuse misuse, const struct call_site *call)
{
	misuse_handle(&misuse, call);
	return misuse.kind;
}

/*
 * For an @address without a record. Returns MISUSE_NONE if the core should validate it; otherwise
 * calls misuse_handle().
 */
static NOINLINE enum misuse_kind check_unrecorded(const void *address, const struct call_site *call)
{
	if (guard_contains(address))
		return handle_misuse(guard_diagnose_free(address), call);
	if (!mode_is_on(TRACKING_MODES) ||
	    entry_is_client_range(pagemap_lookup(address), address) ||
	    (block_get_debug_state(address) != DEBUG_STATE_TRACKED && block_usable_bytes(address)))
		return MISUSE_NONE;
	if (under_memcheck)
		memcheck_freed(address, REDZONE_BYTES);
	return handle_misuse(tracked_diagnose_free(address), call);
}

FAST_PATH enum misuse_kind check_redzones(const char *block, const struct block_record *record,
					  const struct call_site *call)
{
	const char *corruption = guard_contains(block) ? guard_check_redzones(record) :
							 tracked_check_redzones(record);

	if (likely(!corruption))
		return MISUSE_NONE;
	return handle_misuse(misuse_from_write(corruption, block, *record), call);
}

enum misuse_kind check_block(const void *block, const struct call_site *call)
{
	const struct block_record *record = find_record(block);

	return record ? check_redzones(block, record, call) : check_unrecorded(block, call);
}

void check_all_blocks(const struct call_site *call)
{
	struct misuse misuse = tracked_find_corruption();

	if (misuse.kind == MISUSE_NONE)
		misuse = guard_find_corruption();
	if (misuse.kind != MISUSE_NONE)
		misuse_handle(&misuse, call);
}

static COLD void handle_mismatch(const char *block, const struct block_record *record, u32 family,
				 const struct call_site *call)
{
	static const char function_names[][16] = { "free or realloc", "delete", "delete[]" };
	const char *description =
		record->family == family ? "the wrong size is given" : function_names[family];

	if (options.mismatch)
		handle_misuse((struct misuse){ MISUSE_MISMATCHED_FREE, description, block, block,
					       *record, false },
			      call);
}

FAST_PATH void check_deallocation(const char *block, const struct block_record *record,
				  size_t stated_bytes, u32 family, const struct call_site *call)
{
	check_redzones(block, record, call);
	if (unlikely(record->family != family) ||
	    unlikely(stated_bytes != SIZE_UNSTATED && stated_bytes != record->bytes))
		handle_mismatch(block, record, family, call);
}

FAST_PATH void free_with_record(char *block, struct block_record *record, backtrace_id freed,
				const struct call_site *call)
{
	u8 freed_byte;

	if (unlikely(guard_contains(block)))
		return guard_free(record, freed);
	freed_byte = fill_freed(block, record->bytes);
	if (unlikely(under_memcheck))
		memcheck_freed(block, REDZONE_BYTES);
	tracked_free(record, freed, freed_byte, call);
}

/* Captures the backtrace first, to hide the latency of the record's prefetch. */
void check_free(void *block, size_t stated_bytes, u32 flags, const struct call_site *call)
{
	backtrace_id freed = NO_BACKTRACE;
	struct block_record *record;

	__builtin_prefetch((char *)block - sizeof(*record) - REDZONE_BYTES);
	if (mode_is_on(MODE_CHECK) || guard_contains(block))
		freed = capture_block_backtrace(call);
	record = find_record(block);
	if (likely(record)) {
		check_deallocation(block, record, stated_bytes, flags & FAMILY_MASK, call);
		free_with_record(block, record, freed, call);
	} else if (check_unrecorded(block, call) == MISUSE_NONE) {
		plain_free(block);
	}
}

static void *realloc_with_record(char *block, struct block_record *old, size_t bytes, size_t align,
				 const struct call_site *call)
{
	struct block_record record = { .bytes = bytes, .allocated = capture_block_backtrace(call) };
	size_t old_bytes = old->bytes, capacity = bytes;
	bool is_resizable = bytes >= MIN_RESIZED_BYTES && align <= MIN_ALIGN && !under_memcheck;
	char *moved = block;

	if (!is_resizable || guard_contains(block) ||
	    !tracked_resize(old, bytes, record.allocated)) {
		/*
		 * A guarded block cannot grow in place, so small steps move it to an unguarded one.
		 */
		bool is_small_growth =
			is_resizable && bytes - old_bytes < old_bytes / GROWTH_DIVISOR;

		capacity += is_small_growth ? bytes / GROWTH_DIVISOR : 0;
		moved = alloc_with_record(record, capacity, align, false,
					  mode_is_on(MODE_GUARD_ALL) && !is_small_growth);
		if (!moved)
			return NULL;
		if (under_memcheck)
			memcheck_allocated(moved, bytes, REDZONE_BYTES, false);
		memcpy(moved, block, min_size(old_bytes, bytes));
		free_with_record(block, old, record.allocated, call);
	}
	if (!under_memcheck)
		fill_uninitialized(moved + min_size(old_bytes, bytes), sub_sat(bytes, old_bytes));
	return moved;
}

void *check_realloc(void *block, size_t bytes, size_t align, const struct call_site *call)
{
	struct block_record *record = find_record(block);

	if (!record)
		return check_unrecorded(block, call) ? NULL : plain_realloc(block, bytes, align);
	check_deallocation(block, record, SIZE_UNSTATED, FAMILY_MALLOC, call);
	return bytes >> RECORD_SIZE_BITS ? NULL :
					   realloc_with_record(block, record, bytes, align, call);
}
