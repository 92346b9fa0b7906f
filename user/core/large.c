// SPDX-License-Identifier: MIT
#include "core/large.h"

static struct span get_span(const struct pagemap_entry *block)
{
	return (struct span){ large_get_span_start(block), block->pool };
}

static size_t get_span_bytes(const struct pagemap_entry *block, size_t bytes)
{
	return large_get_pages_end(block, bytes) - large_get_span_start(block);
}

/*
 * Only a size that repeats gets a color. Other blocks all start on a page, and so reuse the cache
 * lines of earlier ones. One of @bytes that is a multiple of the unit has no room for a color.
 */
static size_t choose_color_locked(struct shard *shard, const struct large_request *request,
				  size_t bytes)
{
	u32 *recent_bytes =
		&shard->recent_sizes[request->bytes * HASH_MULTIPLIER >> (64 - RECENT_SIZE_SHIFT)];
	bool is_repeat = *recent_bytes == (u32)request->bytes;

	*recent_bytes = request->bytes;
	if (!is_repeat || bytes % SPAN_UNIT_BYTES == 0)
		return 0;
	shard->last_color = (shard->last_color + CACHE_LINE_BYTES) % COLOR_RANGE_BYTES;
	return align_down(shard->last_color, request->align);
}

/* Marks the pages that make @block @bytes long, and records it. False if the limit forbids it. */
static bool grow_block_locked(struct pagemap_entry *block, size_t bytes, bool is_zeroed)
{
	struct arena *arena = block->pool->arena;
	size_t resident_pages = arena->used_pages + arena->idle_pages;
	/* With the color, since the THP policy probes whole pages from the start of the block. */
	char *start = block->start + get_span_bytes(block, block->bytes);
	char *end = large_get_pages_end(block, bytes);

	if (start < end &&
	    !pages_mark_used_locked(
		    arena, &(struct page_request){ start, end - start, bytes, is_zeroed, false }))
		return false;
	shard_count_locked(arena_get_shard(arena), CLASS_LARGE, bytes - block->bytes,
			   bytes - block->bytes);
	block->bytes = bytes;
	block->was_fresh |= arena->used_pages + arena->idle_pages > resident_pages;
	pagemap_set_block(block);
	return true;
}

/* Erases @block from the page map, and marks the pages idle that @bytes of it do not need. */
static void large_release_pages(struct pagemap_entry *block, size_t bytes)
{
	struct arena *arena = block->pool->arena;
	char *start = large_get_pages_end(block, bytes);
	char *end = large_get_pages_end(block, block->bytes);

	pagemap_clear_block(block);
	pages_mark_idle_locked(arena, start, end);
	pages_reset_advice_locked(arena, start, end - start, block->was_fresh);
	shard_count_locked(arena_get_shard(arena), CLASS_LARGE, bytes - block->bytes,
			   bytes - block->bytes);
}

static bool create_block_locked(struct shard *shard, const struct large_request *request,
				struct pagemap_entry *block)
{
	size_t bytes = large_get_usable_bytes(request->bytes, request->align);
	struct span span = span_alloc_locked(shard, request->is_huge ? &huge_spans : &shard->spans,
					     large_round_to_pages(bytes + request->headroom_bytes),
					     request->align);

	if (!span.start)
		return false;
	block->start = span.start + choose_color_locked(shard, request, bytes);
	block->pool = span.pool;
	if (grow_block_locked(block, bytes, request->is_zeroed))
		return true;
	span_free_locked(span);
	return false;
}

void *large_alloc(struct shard *shard, const struct large_request *request)
{
	struct pagemap_entry block = { .kind = ENTRY_LARGE, .state = shard_get_owner_id(shard) };
	bool is_created;

	if (!shard_lock_unless_forking(shard))
		return NULL;
	is_created = create_block_locked(shard, request, &block);
	shard_unlock(shard);
	if (!is_created)
		return NULL;
	if (request->is_zeroed)
		pages_zero(block.pool->arena, block.start,
			   large_get_pages_end(&block, block.bytes) - block.start);
	return block.start;
}

void large_free_locked(struct pagemap_entry *block)
{
	large_release_pages(block, 0);
	span_free_locked(get_span(block));
}

static bool resize_block_locked(struct pagemap_entry *block, size_t bytes)
{
	if (bytes > block->bytes)
		return span_extend_locked(get_span(block), get_span_bytes(block, bytes)) &&
		       grow_block_locked(block, bytes, false);
	large_release_pages(block, bytes);
	block->bytes = bytes;
	block->kind = ENTRY_LARGE;
	pagemap_set_block(block);
	span_truncate_locked(get_span(block), get_span_bytes(block, bytes));
	return true;
}

bool large_resize(struct pagemap_entry *block, size_t bytes)
{
	struct shard *shard = large_get_shard(block);
	bool is_resized;

	bytes = large_get_usable_bytes(bytes, MIN_ALIGN);
	if (bytes == block->bytes)
		return true;
	if (!shard_lock_unless_forking(shard))
		return false;
	is_resized = resize_block_locked(block, bytes);
	shard_unlock(shard);
	return is_resized;
}
