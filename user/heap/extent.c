// SPDX-License-Identifier: MIT
/*
 * Pages above the top are taken a window at a time, so that bumping seldom stops,
 * and a little more than a window stays when the top falls, so that it can swing.
 */
#include "heap/extent.h"

#include <string.h>

#include "core/trim.h"
#include "heap/paging.h"

#define WINDOW_BYTES (EXTENT_KEPT_BYTES / 2)
#define FIRST_EXTENT_BYTES (256 * KIB)

static struct arena *arena_of(const struct extent *extent)
{
	return extent->pool->arena;
}

static char *min_ptr(char *a, char *b)
{
	return a < b ? a : b;
}

/* The end of the words of @starts that describe the bytes below @address. */
static char *starts_end(const struct extent *extent, const char *address)
{
	size_t bits = align_up(start_bit(extent, address + TLSF_ALIGN - 1), START_WORD_BITS);

	return (char *)(extent->starts + bits / START_WORD_BITS);
}

static void clear_starts(const struct extent *extent, const char *end)
{
	memset(extent->starts, 0, starts_end(extent, end) - (char *)extent->starts);
}

/* Writes the header, which takes @header_bytes, and nothing else. */
static struct extent *lay_out(char *start, size_t bytes, size_t header_bytes)
{
	struct extent *extent = (struct extent *)start;

	*extent = (struct extent){ .starts = (u64 *)(start + header_bytes), .end = start + bytes };
	extent->blocks.first = extent->blocks.top = tlsf_block_of(
		ptr_align_up(starts_end(extent, extent->end) + 2 * TLSF_TAG_BYTES, TLSF_ALIGN));
	return extent;
}

static void enlist(struct karena_heap *heap, struct extent *extent)
{
	struct fit_region **link = &heap->fit.policy.regions;

	while (*link && *link < &extent->blocks)
		link = &(*link)->next;
	extent->heap = heap;
	extent->blocks.top->tag = 0;
	extent->blocks.next = *link;
	*link = &extent->blocks;
	if (!heap->current)
		heap->current = extent;
}

struct karena_heap *extent_create_fixed(char *memory, size_t bytes)
{
	char *start = ptr_align_up(memory, TLSF_ALIGN);
	struct extent *extent = lay_out(start, memory + bytes - start,
					sizeof(struct extent) + sizeof(struct karena_heap));
	struct karena_heap *heap = memset(extent + 1, 0, sizeof(*heap));

	extent->ready = extent->end;
	clear_starts(extent, extent->end);
	enlist(heap, extent);
	return heap;
}

size_t extent_bytes_for(size_t block_bytes)
{
	size_t bytes = block_bytes + sizeof(struct extent) + 4UL * TLSF_MIN_BYTES;

	return align_up(bytes + bytes / (STARTS_RATIO - 1), PAGEMAP_UNIT_BYTES);
}

/* Makes the extent ready up to the page boundary @ready. */
static void advance(struct extent *extent, char *ready)
{
	char *from = starts_end(extent, extent->ready), *to = starts_end(extent, ready);
	char *valid_end = min_ptr(extent->starts_valid_end, to);

	if (!is_in_one_used_page(arena_of(extent), (struct byte_range){ from, valid_end }))
		paging_mark_used(arena_of(extent), from, valid_end - from);
	if (valid_end < to) {
		paging_mark_zeroed(arena_of(extent), valid_end, to - valid_end);
		extent->starts_valid_end = to;
	}
	paging_mark_used(arena_of(extent), extent->ready, ready - extent->ready);
	extent->ready = ready;
}

/* The end of the pages that the closing tag needs. */
static char *least_ready(const struct extent *extent)
{
	return ptr_align_up(extent_top(extent) + TLSF_AFTER_BYTES, page_bytes);
}

static struct extent *open_span(struct span span, size_t bytes)
{
	struct arena *arena = span.pool->arena;
	struct extent *extent;
	char *tail;

	paging_mark_used(arena, span.start, sizeof(*extent));
	extent = lay_out(span.start, bytes, sizeof(*extent));
	extent->pool = span.pool;
	extent->ready = least_ready(extent);
	tail = extent_top(extent) - TLSF_BEFORE_BYTES;
	paging_mark_used(arena, tail, extent->ready - tail);
	extent->starts_valid_end = starts_end(extent, extent->ready);
	paging_mark_zeroed(arena, extent->starts,
			   extent->starts_valid_end - (char *)extent->starts);
	pagemap_set_client_range(span.start, bytes, &heap_block_ops);
	return extent;
}

static struct span alloc_span(struct shard *shard, size_t bytes)
{
	struct span span = client_alloc_span(shard, bytes);

	if (likely(span.start))
		return span;
	trim_caches();
	return client_alloc_span(shard, bytes);
}

struct extent *extent_add(struct karena_heap *heap, size_t bytes)
{
	size_t header_bytes = 3 * page_bytes + bytes / STARTS_RATIO / STARTS_RATIO, reserved_bytes;
	struct extent *extent = NULL;
	struct span span;

	if (!paging_is_plausible(bytes) || !paging_reserve(header_bytes, &reserved_bytes))
		return NULL;
	span = alloc_span(heap->shard, bytes);
	if (span.start) {
		extent = open_span(span, bytes);
		enlist(heap, extent);
	}
	paging_unreserve(reserved_bytes);
	return extent;
}

void extent_remove(struct extent *extent)
{
	struct span span = { (char *)extent, extent->pool };
	size_t bytes = extent_bytes(extent);
	struct fit_region **link = &extent->heap->fit.policy.regions;

	if (extent->heap->flags & HEAP_WATCHED)
		memcheck_reclaim(extent, extent_bytes(extent));
	while (*link != &extent->blocks)
		link = &(*link)->next;
	*link = extent->blocks.next;
	pagemap_clear_client_range(span.start, bytes);
	client_mark_idle(arena_of(extent), span.start, extent->ready);
	client_free_span(span, bytes);
}

void extents_remove_empty(struct karena_heap *heap)
{
	for (struct extent *extent = extent_first(heap), *next; extent; extent = next) {
		next = extent_next(extent);
		if (extent != heap->current && !extent_block_bytes(extent))
			extent_remove(extent);
	}
}

struct extent *extent_grow(struct karena_heap *heap, size_t block_bytes)
{
	size_t least = extent_bytes_for(block_bytes), target_bytes = 0;
	struct extent *added;

	for (struct extent *extent = extent_first(heap); extent; extent = extent_next(extent))
		target_bytes += extent_bytes(extent);
	target_bytes = clamp_size(target_bytes, FIRST_EXTENT_BYTES, EXTENT_GROWTH_MAX_BYTES);
	/* The quarter is for a block that goes on growing. */
	target_bytes = max_size(target_bytes, extent_bytes_for(block_bytes + block_bytes / 4));
	target_bytes = max_size(min_size(target_bytes, extent_bytes_for(heap->max_bytes)), least);
	/* Whatever is empty has proved too small, and its addresses may be needed. */
	extents_remove_empty(heap);
	while (!(added = extent_add(heap, target_bytes)) && target_bytes > least)
		target_bytes = max_size(align_down(target_bytes / 2, PAGEMAP_UNIT_BYTES), least);
	if (!added)
		return NULL;
	extent_select(added);
	extents_remove_empty(heap);
	return added;
}

void extent_select(struct extent *extent)
{
	struct karena_heap *heap = extent->heap;
	size_t all_bytes = heap_block_bytes(heap);
	size_t ready_bytes = extent->ready - TLSF_AFTER_BYTES - extent_top(extent);

	heap->current = extent;
	heap->other_bytes = all_bytes - extent_block_bytes(extent);
	heap->bump_end = extent_top(extent) + min_size(ready_bytes, heap->max_bytes - all_bytes);
}

size_t extent_room(const struct extent *extent)
{
	return extent->end - TLSF_AFTER_BYTES - extent_top(extent);
}

/* The whole pages of a block that hold no word of the free block that it comes from. */
static struct byte_range interior(const struct extent *extent, char *payload, size_t bytes)
{
	char *start, *end;

	if (!extent->heap->marks_pages || bytes < 2 * page_bytes)
		return (struct byte_range){ payload, payload };
	start = ptr_align_up(payload + TLSF_MIN_BYTES, page_bytes);
	end = ptr_align_down(payload + bytes - TLSF_MIN_BYTES, page_bytes);
	return (struct byte_range){ start, end };
}

/* While the states still tell which pages are zero already. */
static void start_zeroing(const struct extent *extent, char *payload, struct request request)
{
	struct byte_range range = interior(extent, payload, request.zeroed ? request.bytes : 0);

	if (range.start < range.end)
		paging_mark_zeroed(arena_of(extent), range.start, range.end - range.start);
}

void extent_finish_zeroing(const struct extent *extent, char *payload, size_t bytes)
{
	struct byte_range range = interior(extent, payload, bytes);

	memset(payload, 0, range.start - payload);
	memset(range.end, 0, payload + bytes - range.end);
}

bool extent_prepare_inside(struct extent *extent, char *payload, struct request request,
			   size_t held_bytes)
{
	struct byte_range range = tlsf_get_needed_range(payload, request.bytes);
	size_t missing_bytes, reserved_bytes;

	/* Or growing a block by small steps would look at all of its pages each time. */
	range.start += held_bytes;
	if (!extent->heap->marks_pages || is_in_one_used_page(arena_of(extent), range))
		return true;
	missing_bytes = paging_missing_bytes(arena_of(extent), range.start, range.end);
	if (!paging_reserve(missing_bytes, &reserved_bytes))
		return false;
	start_zeroing(extent, payload, request);
	if (missing_bytes) {
		paging_mark_used(arena_of(extent), range.start, range.end - range.start);
		paging_unreserve(reserved_bytes);
	}
	return true;
}

/* The most that advance() takes. */
static size_t advance_bytes(const struct extent *extent, const char *ready)
{
	size_t bytes = ready - extent->ready;

	return bytes + align_up(bytes / STARTS_RATIO, page_bytes);
}

bool extent_prepare_top(struct extent *extent, char *payload, struct request request)
{
	struct karena_heap *heap = extent->heap;
	char *needed = tlsf_get_needed_range(payload, request.bytes).end, *ready;
	size_t reserved_bytes;

	if ((size_t)(needed - TLSF_AFTER_BYTES - extent_top(extent)) >
	    heap->max_bytes - heap_block_bytes(heap))
		return false;
	if (needed <= extent->ready) {
		start_zeroing(extent, payload, request);
	} else {
		ready = min_ptr(ptr_align_up(needed + WINDOW_BYTES, page_bytes), extent->end);
		if (!paging_reserve(advance_bytes(extent, ready), &reserved_bytes))
			return false;
		start_zeroing(extent, payload, request);
		advance(extent, ready);
		paging_unreserve(reserved_bytes);
	}
	extent_select(extent);
	return true;
}

/* After the top has fallen over pages in any state: keeps up to @kept_bytes ready, if they are. */
static void trim(struct extent *extent, size_t kept_bytes)
{
	char *least = least_ready(extent), *old = extent->ready;
	char *ready = min_ptr(ptr_align_up(least + kept_bytes, page_bytes), old);

	if (ready > least && paging_missing_bytes(arena_of(extent), least, ready))
		ready = least;
	if (ready == old)
		return;
	extent->ready = ready;
	client_mark_idle(arena_of(extent), ready, old);
	client_mark_idle(arena_of(extent), starts_end(extent, ready),
			 min_ptr(ptr_align_up(starts_end(extent, old), page_bytes),
				 (char *)extent->blocks.first - TLSF_BEFORE_BYTES));
}

static void before_fall(struct extent *extent)
{
	struct karena_heap *heap = extent->heap;

	extent_select(extent);
	heap->peak_bytes = max_size(heap->peak_bytes, heap_block_bytes(heap));
}

static void after_fall(struct extent *extent, size_t kept_bytes)
{
	if (extent->heap->marks_pages)
		trim(extent, kept_bytes);
	extent_select(extent);
}

static void give_inside(const struct extent *extent, const struct tlsf_block *merged,
			const char *start, const char *end)
{
	struct byte_range range = tlsf_get_freed_range(merged, start, end);

	if (range.end >= range.start + page_bytes)
		client_mark_idle(arena_of(extent), range.start, range.end);
}

void extent_absorb(struct extent *extent, struct tlsf_block *merged, const char *start,
		   const char *end)
{
	struct karena_heap *heap = extent->heap;

	if (tlsf_block_after(merged) == extent->blocks.top && !(merged->tag & FIT_TAG_PENDING)) {
		before_fall(extent);
		fit_retract(&heap->fit, &extent->blocks, merged);
		after_fall(extent, EXTENT_KEPT_BYTES);
	} else if (tlsf_block_bytes(merged) > page_bytes && heap->marks_pages) {
		give_inside(extent, merged, start, end);
	}
}

void extent_release_block(struct extent *extent, char *payload)
{
	char *end = payload + tlsf_usable(payload);

	extent_absorb(extent, fit_free(&extent->heap->fit, payload), payload - TLSF_TAG_BYTES, end);
}

void extent_empty(struct extent *extent)
{
	char *old_top = extent_top(extent);

	before_fall(extent);
	extent->blocks.top = extent->blocks.first;
	extent->blocks.top->tag = 0;
	after_fall(extent, extent == extent_first(extent->heap) ? EXTENT_KEPT_BYTES : 0);
	clear_starts(extent, min_ptr(old_top, extent->ready));
	if (old_top > extent->ready)
		extent->starts_valid_end = starts_end(extent, extent->ready);
}

bool extent_take_all(struct extent *extent)
{
	size_t missing_bytes = paging_missing_bytes(arena_of(extent), (char *)extent, extent->end);
	size_t reserved_bytes;

	if (!paging_reserve(missing_bytes, &reserved_bytes))
		return false;
	if (extent->ready < extent->end)
		advance(extent, extent->end);
	paging_mark_used(arena_of(extent), extent, extent_bytes(extent));
	paging_unreserve(reserved_bytes);
	return true;
}

void extent_give_spare(struct extent *extent)
{
	for (struct tlsf_block *block = extent->blocks.first, *next; block != extent->blocks.top;
	     block = next) {
		next = fit_step(&extent->blocks, block);
		if (tlsf_is_free(block))
			give_inside(extent, block, (char *)block, (char *)next);
	}
	after_fall(extent, 0);
}

bool extent_pages_are_right(const struct extent *extent, const struct tlsf_block *block)
{
	char *start = (char *)block, *end = (char *)tlsf_block_after(block), *low, *high;

	if (!extent->pool)
		return true;
	if (block == extent->blocks.top)
		return !paging_missing_bytes(arena_of(extent), start, extent->ready) &&
		       !paging_missing_bytes(arena_of(extent), (char *)extent,
					     starts_end(extent, extent->ready));
	low = ptr_align_up(start + TLSF_AFTER_BYTES, page_bytes);
	high = ptr_align_down(end - TLSF_BEFORE_BYTES, page_bytes);
	if (!tlsf_is_free(block) || !extent->heap->marks_pages || low >= high)
		return !paging_missing_bytes(arena_of(extent), start, end);
	return paging_missing_bytes(arena_of(extent), start, end) == (size_t)(high - low) &&
	       paging_missing_bytes(arena_of(extent), low, high) == (size_t)(high - low);
}

char *extent_block_of(const struct extent *extent, const void *address)
{
	char *payload;

	if (address >= (void *)extent->blocks.top)
		return NULL;
	payload = last_start(extent, extent, address);
	return payload && (size_t)((const char *)address - payload) < tlsf_usable(payload) ?
		       payload :
		       NULL;
}
