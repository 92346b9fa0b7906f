// SPDX-License-Identifier: MIT
#include "gc/spans.h"

#include "core/alloc.h"
#include "mark/mark.h"
#include "mark/table.h"

/* From each block to the end of what is in use of it. */
static struct table spans;

static bool add_span_locked(void *block, const struct alloc_request *request)
{
	struct pagemap_entry *entry = pagemap_lookup(block);

	if (!gc_can_grow_locked(entry->bytes) ||
	    !table_add(&spans, block, (char *)block + request->bytes))
		return false;
	entry->state = get_collected_state(request->kind);
	entry->client = gc.live;
	gc_add_range_locked(block, entry->bytes);
	gc_count_allocated_locked(entry->bytes);
	return true;
}

void *gc_span_alloc(const struct alloc_request *request)
{
	void *block;
	bool is_added;

	if (request->capacity_bytes > load_relaxed(&gc.max_heap_bytes))
		return NULL;
	block = alloc_slow(max_size(request->capacity_bytes, SMALL_MAX_BYTES + 1), request->align,
			   kind_is_zeroed(request->kind));
	if (!block)
		return NULL;
	lock_acquire(&gc.lock);
	is_added = add_span_locked(block, request);
	lock_release(&gc.lock);
	if (is_added)
		return block;
	free_slow(block);
	return NULL;
}

size_t gc_span_set_used_locked(const char *block, size_t bytes)
{
	struct table_entry *entry = table_find(&spans, block);
	size_t used_bytes = (char *)entry->value - block;

	entry->value = (char *)block + bytes;
	return used_bytes;
}

static void free_span(struct table_entry *entry)
{
	void *block = (void *)entry->key;

	table_remove(&spans, entry);
	gc.heap_bytes -= pagemap_lookup(block)->bytes;
	pagemap_lookup(block)->state = shard_get_owner_id(shards);
	free_slow(block);
}

void gc_span_free_locked(void *block)
{
	free_span(table_find(&spans, block));
}

void spans_mark_roots_locked(void)
{
	table_for_each(entry, &spans)
		if (kind_is_root(entry_get_collected(pagemap_lookup(entry->key))))
			mark_pointer(entry->key);
}

size_t spans_count_live_bytes_locked(void)
{
	size_t bytes = 0;

	table_for_each(entry, &spans)
		if (pagemap_lookup(entry->key)->client == gc.live)
			bytes += pagemap_lookup(entry->key)->bytes;
	return bytes;
}

void spans_sweep_locked(void)
{
	table_for_each(entry, &spans)
		if (pagemap_lookup(entry->key)->client != gc.live)
			free_span(entry);
	table_shrink(&spans);
}
