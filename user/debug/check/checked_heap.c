// SPDX-License-Identifier: MIT
#include "debug/check/checked_heap.h"

#include "base/options.h"
#include "debug/check/guard.h"
#include "debug/check/report.h"
#include "debug/runtime/alloc_flags.h"
#include "debug/runtime/internal_alloc.h"
#include "debug/runtime/modes.h"
#include "heap/block.h"

struct heap_block {
	struct block_record record;
	struct checked_heap *checked;
	char *start, *payload;
	struct link link; /* in @checked->live or @checked->quarantined */
	size_t header_bytes; /* before @start; if not 0, it ends with a redzone */
	size_t trailer_bytes; /* REDZONE_BYTES or 0 */
};

/* Not guard_contains(): the caller's memory of a heap may itself be a guarded block. */
static bool is_guarded(const struct heap_block *block)
{
	return block->start != block->payload + block->header_bytes;
}

static size_t get_payload_bytes(const struct heap_block *block, size_t bytes)
{
	return block->header_bytes + bytes + block->trailer_bytes;
}

/* A header keeps the alignment, so a highly aligned block has none. The heap's tag precedes it. */
static void set_redzones(struct heap_block *block, bool has_redzones, size_t align)
{
	block->header_bytes = has_redzones && align <= CACHE_LINE_BYTES ? align : 0;
	block->trailer_bytes = has_redzones ? REDZONE_BYTES : 0;
}

static void fill_redzones(const struct heap_block *block)
{
	if (block->header_bytes)
		memset(block->start - REDZONE_BYTES, REDZONE_BYTE, REDZONE_BYTES);
	memset(block->start + block->record.bytes, REDZONE_BYTE, block->trailer_bytes);
}

static struct misuse diagnose_block(const struct heap_block *block)
{
	size_t bytes = block->record.bytes;
	const char *byte = NULL;

	if (is_guarded(block))
		byte = guard_check_redzones(guard_find_record(block->start));
	else if (block->record.is_freed)
		byte = find_pattern_mismatch(block->start, min_size(bytes, MAX_FILLED_BYTES),
					     FREED_BYTE);
	if (!byte)
		byte = find_pattern_mismatch(block->start + bytes, block->trailer_bytes,
					     REDZONE_BYTE);
	if (!byte && block->header_bytes)
		byte = find_pattern_mismatch(block->start - REDZONE_BYTES, REDZONE_BYTES,
					     REDZONE_BYTE);
	return byte ? misuse_from_write(byte, block->start, block->record) :
		      (struct misuse){ .kind = MISUSE_NONE };
}

static void check_heap_block(const struct heap_block *block, const struct call_site *call)
{
	struct misuse misuse = diagnose_block(block);

	if (misuse.kind != MISUSE_NONE)
		misuse_handle(&misuse, call);
}

/* @block is on no list. */
static void release_block(struct heap_block *block)
{
	map_take(&block->checked->blocks, (uintptr_t)block->payload);
	heap_verify_and_free_locked(block->checked->heap, block->payload, "karena_heap_free");
	internal_free(block);
}

static void shrink_quarantine(struct checked_heap *checked, size_t max_bytes,
			      const struct call_site *call)
{
	while (checked->quarantined.first && checked->quarantined_bytes > max_bytes) {
		struct heap_block *block =
			container_of(checked->quarantined.first, struct heap_block, link);

		list_remove(&checked->quarantined, &block->link);
		checked->quarantined_bytes -= block->record.bytes + TRACKED_OVERHEAD_BYTES;
		check_heap_block(block, call);
		release_block(block);
	}
}

void checked_heap_flush(struct checked_heap *checked, const struct call_site *call)
{
	shrink_quarantine(checked, 0, call);
}

/*
 * Allocates the payload of @block for @request, or resizes it if it has one. The quarantine never
 * causes a failure.
 */
static char *try_place_payload(struct heap_block *block, struct request request, size_t align,
			       const struct call_site *call)
{
	struct checked_heap *checked = block->checked;

	request.bytes = get_payload_bytes(block, request.bytes);
	for (;; checked_heap_flush(checked, call)) {
		char *payload = block->payload ?
					heap_realloc_locked(checked->heap, block->payload,
							    request.bytes, "karena_heap_realloc") :
					heap_alloc_slow_locked(checked->heap, request, align);

		if (payload || !checked->quarantined_bytes)
			return payload;
	}
}

/* For a @block whose payload has no contents. In a nearly full heap it gets no redzones. */
static char *place_payload(struct heap_block *block, struct request request, size_t align,
			   const struct call_site *call)
{
	char *payload;

	set_redzones(block, block->checked->checks_all, align);
	payload = try_place_payload(block, request, align, call);
	if (payload || !block->trailer_bytes)
		return payload;
	set_redzones(block, false, align);
	return try_place_payload(block, request, align, call);
}

/*
 * The blocks of fixed and pinned heaps must be located in the heap's memory. Any heap with a limit
 * can be pinned later, and sampled guards, which run in production, must not break that.
 */
static bool can_guard(const struct karena_heap *heap, size_t bytes, size_t align)
{
	return heap->marks_pages && (!heap->has_limit || mode_is_on(MODE_GUARD_ALL)) &&
	       guard_can_alloc(bytes, align);
}

/* Sets @block->payload and @block->start. */
static bool place_block(struct heap_block *block, struct request request, size_t align,
			bool should_guard, const struct call_site *call)
{
	char *guarded = should_guard ? guard_alloc(block->record, align) : NULL;

	if (!guarded) {
		block->payload = place_payload(block, request, align, call);
		if (!block->payload)
			return false;
		block->start = block->payload + block->header_bytes;
		return true;
	}
	block->payload =
		try_place_payload(block, (struct request){ .bytes = request.bytes }, align, call);
	if (!block->payload) {
		guard_free(guard_find_record(guarded), NO_BACKTRACE);
		return false;
	}
	block->start = request.zeroed ? memset(guarded, 0, request.bytes) : guarded;
	guard_set_owner(guarded, block);
	return true;
}

static struct block_record create_record(size_t bytes, const struct call_site *call)
{
	return (struct block_record){ .bytes = bytes,
				      .family = FAMILY_HEAP,
				      .allocated = capture_backtrace(call, options.frames) };
}

static void fill_fresh(char *start, size_t bytes)
{
	memset(start, UNINITIALIZED_BYTE, min_size(bytes, MAX_FILLED_BYTES));
}

void *checked_heap_alloc(struct checked_heap *checked, struct request request, size_t align,
			 bool should_guard, const struct call_site *call)
{
	struct heap_block *block;

	should_guard = should_guard && can_guard(checked->heap, request.bytes, align);
	if ((!should_guard && !checked->checks_all) || request.bytes > HEAP_MAX_BYTES)
		return heap_alloc_slow_locked(checked->heap, request, align);
	block = internal_map_reserve(&checked->blocks) ? internal_alloc(sizeof(*block), 1, true) :
							 NULL;
	if (!block)
		return NULL;
	block->checked = checked;
	block->record = create_record(request.bytes, call);
	if (!place_block(block, request, align, should_guard, call)) {
		internal_free(block);
		return NULL;
	}
	fill_redzones(block);
	if (!request.zeroed)
		fill_fresh(block->start, request.bytes);
	map_put(&checked->blocks, (uintptr_t)block->payload, (uintptr_t)block);
	list_append(&checked->live, &block->link);
	return block->start;
}

static struct heap_block *find_guarded_block(const struct checked_heap *checked,
					     const void *address)
{
	struct heap_block *block = guard_find_owner(address);

	return block && block->checked == checked ? block : NULL;
}

/* Returns the block, live or quarantined, whose payload or guard slot contains @address. */
static struct heap_block *find_block(const struct checked_heap *checked, const void *address)
{
	const struct extent *extent = extent_find(checked->heap, address);

	if (!extent)
		return find_guarded_block(checked, address);
	return (struct heap_block *)map_get(&checked->blocks,
					    (uintptr_t)extent_block_of(extent, address));
}

bool checked_heap_intercepts(const struct checked_heap *checked, const void *block)
{
	return checked->checks_all || (checked->heap->shard && guard_contains(block)) ||
	       (checked->blocks.count && find_block(checked, block));
}

/* Returns the live block at @address, whose redzones it checks; or NULL after misuse_handle(). */
static struct heap_block *check_deallocation(const struct checked_heap *checked,
					     const void *address, const struct call_site *call)
{
	struct heap_block *block = find_block(checked, address);
	struct misuse misuse = { MISUSE_INVALID_FREE, "no live block of the heap starts at",
				 .address = address };

	if (block && block->start == address && !block->record.is_freed) {
		check_heap_block(block, call);
		return block;
	}
	if (block)
		misuse = misuse_from_free(address, block->start, block->record);
	else if (checked->heap->shard && guard_contains(address) && !guard_find_record(address))
		misuse = guard_diagnose_free(address);
	misuse_handle(&misuse, call);
	return NULL;
}

static void free_block(struct heap_block *block, backtrace_id freed, const struct call_site *call)
{
	struct checked_heap *checked = block->checked;

	list_remove(&checked->live, &block->link);
	if (is_guarded(block))
		guard_free(guard_find_record(block->start), freed);
	if (is_guarded(block) || !checked->checks_all)
		return release_block(block);
	block->record.is_freed = true;
	block->record.freed = freed;
	memset(block->start, FREED_BYTE, min_size(block->record.bytes, MAX_FILLED_BYTES));
	list_append(&checked->quarantined, &block->link);
	checked->quarantined_bytes += block->record.bytes + TRACKED_OVERHEAD_BYTES;
	shrink_quarantine(checked, options.quarantine_bytes, call);
}

void checked_heap_free(struct checked_heap *checked, void *address, const char *name,
		       const struct call_site *call)
{
	struct heap_block *block;

	if (!checked_heap_intercepts(checked, address))
		return heap_verify_and_free_locked(checked->heap, address, name);
	block = check_deallocation(checked, address, call);
	if (block)
		free_block(block, capture_backtrace(call, options.frames), call);
}

void checked_heap_free_all(struct checked_heap *checked, const struct call_site *call)
{
	backtrace_id freed =
		checked->live.first ? capture_backtrace(call, options.frames) : NO_BACKTRACE;

	while (checked->live.first) {
		struct heap_block *block =
			container_of(checked->live.first, struct heap_block, link);

		check_heap_block(block, call);
		free_block(block, freed, call);
	}
}

/* Has the heap resize the payload. A guarded block moves into its payload. */
static void *resize_payload(struct heap_block *block, size_t bytes, const struct call_site *call)
{
	struct block_record record = create_record(bytes, call);
	struct request request = { .bytes = bytes };
	size_t old_bytes = block->record.bytes;
	bool was_guarded = is_guarded(block);
	char *payload = was_guarded ? place_payload(block, request, TLSF_ALIGN, call) :
				      try_place_payload(block, request, TLSF_ALIGN, call);

	if (!payload)
		return NULL;
	if (was_guarded) {
		memcpy(payload + block->header_bytes, block->start, min_size(old_bytes, bytes));
		guard_free(guard_find_record(block->start), record.allocated);
	}
	map_take(&block->checked->blocks, (uintptr_t)block->payload);
	map_put(&block->checked->blocks, (uintptr_t)payload, (uintptr_t)block);
	block->payload = payload;
	block->start = payload + block->header_bytes;
	block->record = record;
	fill_redzones(block);
	fill_fresh(block->start + min_size(old_bytes, bytes), sub_sat(bytes, old_bytes));
	return block->start;
}

void *checked_heap_realloc(struct checked_heap *checked, void *address, size_t bytes,
			   const char *name, const struct call_site *call)
{
	struct heap_block *block;
	void *moved = NULL;

	if (!checked_heap_intercepts(checked, address))
		return heap_realloc_locked(checked->heap, address, bytes, name);
	block = check_deallocation(checked, address, call);
	if (!block || bytes > HEAP_MAX_BYTES)
		return NULL;
	if (bytes < MIN_RESIZED_BYTES ||
	    (is_guarded(block) && !is_small_growth(block->record.bytes, bytes)))
		moved = checked_heap_alloc(checked, (struct request){ .bytes = bytes }, TLSF_ALIGN,
					   mode_is_on(MODE_GUARD_ALL), call);
	if (!moved)
		return resize_payload(block, bytes, call);
	memcpy(moved, address, min_size(block->record.bytes, bytes));
	free_block(block, capture_backtrace(call, options.frames), call);
	return moved;
}

void checked_heap_discard(struct checked_heap *checked)
{
	for (size_t i = 0; i < checked->blocks.capacity; i++)
		internal_free((void *)checked->blocks.entries[i].value);
	internal_free(checked->blocks.entries);
}

struct misuse checked_heap_find_corruption(const struct checked_heap *checked)
{
	struct misuse misuse = { .kind = MISUSE_NONE };

	for (size_t i = 0; !misuse.kind && i < checked->blocks.capacity; i++)
		if (checked->blocks.entries[i].value)
			misuse = diagnose_block(
				(struct heap_block *)checked->blocks.entries[i].value);
	return misuse;
}

void checked_heap_translate(const struct checked_heap *checked, struct karena_block *view)
{
	const struct heap_block *block =
		(const struct heap_block *)map_get(&checked->blocks, (uintptr_t)view->start);

	if (block)
		*view = (struct karena_block){ block->start, block->record.bytes,
					       !block->record.is_freed };
}

char *checked_heap_find_guarded(const struct checked_heap *checked, const void *address)
{
	const struct heap_block *block = find_guarded_block(checked, address);

	return block ? block->payload : NULL;
}

struct karena_heap *guarded_block_get_heap(const void *address)
{
	const struct heap_block *block = guard_find_owner(address);

	return block ? block->checked->heap : NULL;
}
