// SPDX-License-Identifier: MIT
/*
 * A slot stays in place while at most a sixth of it is slack, so a size that wavers is not copied.
 *
 * A medium block from RESIZE_MIN_BYTES on changes its class in place if its gap allows.
 *
 * One that grows by a small step is likely to do so again, and moves to a slot at least a third
 * larger, so that it is copied under four times in all. A marker in the last word of that slot
 * tells its next steps from a request to shrink. It is only a hint: the program may overwrite it.
 */
#include "core/realloc.h"

#include <string.h>

#include "arena/tuning.h"
#include "arena/zero.h"
#include "base/options.h"
#include "core/alloc.h"
#include "core/lookup.h"
#include "core/medium.h"
#include "core/mmap_block.h"
#include "core/trim.h"

FAST_PATH uintptr_t *get_marker(void *block, size_t cls)
{
	return (uintptr_t *)((char *)block + classes[cls].bytes) - 1;
}

FAST_PATH bool realloc_fits_in_place(void *block, size_t cls, size_t bytes)
{
	size_t usable = classes[cls].bytes, slack = usable - bytes;

	if (unlikely(bytes > usable))
		return false;
	/* No branch between the two, which a growing block would mispredict. */
	return (slack < max_size(usable / 6, 2UL * MIN_ALIGN)) |
	       ((slack <= usable / 8 * 3) & (*get_marker(block, cls) == ~(uintptr_t)block));
}

static NOINLINE bool resize_medium(void *block, size_t cls)
{
	const struct pagemap_entry *entry = pagemap_lookup(block);
	bool is_resized = load_relaxed(&entry->cls) == CLASS_MIXED &&
			  medium_resize(entry_get_slab(entry),
					((char *)block - entry->start) / CELL_BYTES, cls);

	trim_poll(0);
	return is_resized;
}

/* Copies the @usable bytes of a slot to @moved, or as many as its @bytes, and frees the slot. */
FAST_PATH void *move_slot(void *block, size_t usable, void *moved, size_t bytes)
{
	/* Shrinking cannot fail. */
	if (unlikely(!moved))
		return bytes <= usable ? block : NULL;
	usable = min_size(usable, bytes);
	if (likely(usable < SPARSE_MIN_BYTES))
		memcpy(moved, block, usable);
	else
		copy_bytes(moved, block, usable);
	block_free(block);
	return moved;
}

static NOINLINE void *realloc_slot(void *block, size_t cls, size_t bytes)
{
	size_t usable = classes[cls].bytes, grown_bytes = min_size(usable / 3 * 4, SMALL_MAX_BYTES);
	size_t new_cls;
	bool has_headroom;
	void *resized = block;

	if (bytes > SMALL_MAX_BYTES)
		return move_slot(block, usable, alloc_with_headroom(bytes), bytes);
	has_headroom = bytes > usable && bytes >= HEADROOM_MIN_BYTES &&
		       class_of(bytes) < class_of(grown_bytes);
	new_cls = class_of(has_headroom ? grown_bytes : bytes);
	if (min_size(usable, bytes) < RESIZE_MIN_BYTES || !resize_medium(block, new_cls)) {
		void *moved = block_alloc(classes[new_cls].bytes);

		resized = move_slot(block, usable, moved, bytes);
	}
	if (has_headroom && likely(resized))
		*get_marker(resized, new_cls) = ~(uintptr_t)resized;
	return resized;
}

/* Each copy of a sparse block faults on its untouched pages, and a mapping grows with no copy. */
static void *alloc_grown_block(const void *block, size_t usable, size_t bytes)
{
	void *mapping = NULL;

	if (usable >= DISCARD_MIN_BYTES && bytes <= LARGE_MAX_BYTES &&
	    load_relaxed(&mmap_stats.block_count) <
		    min_size(options_get_parameter(&options.mmap_max, SIZE_MAX),
			     SPARSE_MAPPING_COUNT) &&
	    range_is_unwritten(block, usable))
		mapping = mmap_block_alloc(thread_get_shard(), bytes, MIN_ALIGN);
	if (!mapping)
		return alloc_with_headroom(bytes);
	trim_poll(bytes);
	return mapping;
}

static void *move_block(void *block, size_t usable, size_t bytes)
{
	void *moved = bytes > usable ? alloc_grown_block(block, usable, bytes) : block_alloc(bytes);

	if (!moved)
		return bytes <= usable ? block : NULL;
	if (min_size(usable, bytes) <= LARGE_MAX_BYTES / 2)
		copy_bytes(moved, block, min_size(usable, bytes));
	else
		copy_and_discard(moved, block, min_size(usable, bytes),
				 pagemap_lookup(moved)->kind == ENTRY_MMAP);
	block_free(block);
	return moved;
}

static bool resize_large(struct pagemap_entry *entry, size_t bytes)
{
	size_t old_bytes = entry->bytes;
	bool is_resized;

	/* A span of the shards' arenas must not become a block that munmap() should end. */
	if (entry->kind != ENTRY_LARGE || bytes > max_size(old_bytes, LARGE_MAX_BYTES))
		return false;
	is_resized = large_resize(entry, bytes);
	trim_poll(max_size(bytes, old_bytes) - min_size(bytes, old_bytes));
	return is_resized;
}

/* Without copying. Some slack stays, so that a size that wavers does not change the block. */
static void *resize_block(struct pagemap_entry *entry, size_t bytes)
{
	size_t old_bytes = entry->bytes;
	void *block = entry->start;

	if (bytes <= old_bytes && old_bytes - bytes <= old_bytes / 16 + SPAN_UNIT_BYTES)
		return block;
	if (entry->kind == ENTRY_LARGE && bytes > SMALL_MAX_BYTES / 6 * 5)
		return resize_large(entry, max_size(bytes, SMALL_MAX_BYTES + 1)) ? block : NULL;
	if (entry->kind == ENTRY_LARGE || bytes <= min_size(old_bytes, LARGE_MAX_BYTES / 2) ||
	    bytes >> ADDRESS_BITS)
		return NULL;
	block = mmap_block_resize(thread_get_shard(), entry, bytes);
	trim_poll(sub_sat(bytes, old_bytes));
	return block;
}

static NOINLINE void *realloc_any(void *block, size_t bytes)
{
	struct pagemap_entry *entry = pagemap_lookup(block);
	struct block_ref ref;

	if (entry->start == block && entry_is_block(entry) && is_owner_id(entry->state)) {
		void *resized = resize_block(entry, bytes);

		return resized ? resized : move_block(block, entry->bytes, bytes);
	}
	if (entry_is_client_range(entry, block))
		return entry->ops->realloc(entry->start, block, bytes);
	ref = block_lookup(block);
	if (!is_owner_id(ref.state) && is_foreign_block(block))
		return foreign_block_ops->realloc(NULL, block, bytes);
	if (!is_owner_id(ref.state))
		die_of_invalid_free(block, "realloc");
	return realloc_fits_in_place(block, ref.cls, bytes) ? block :
							      realloc_slot(block, ref.cls, bytes);
}

void *block_realloc(void *block, size_t bytes)
{
	struct block_ref ref;

	if (!entry_read_slot(pagemap_lookup_fast(block), block, &ref) || !is_owner_id(ref.state))
		return realloc_any(block, bytes);
	return realloc_fits_in_place(block, ref.cls, bytes) ? block :
							      realloc_slot(block, ref.cls, bytes);
}

size_t block_resize(void *block, size_t bytes)
{
	struct pagemap_entry *entry = pagemap_lookup(block);
	size_t usable = block_usable_bytes(block);

	if (unlikely(!usable))
		die_of_invalid_free(block, "realloc");
	return resize_large(entry, bytes) ? entry->bytes : usable;
}
