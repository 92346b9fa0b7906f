// SPDX-License-Identifier: MIT
#include "debug/backtrace/depot.h"

#include <string.h>

#include "debug/runtime/internal_alloc.h"

#define MAX_BACKTRACES ((size_t)1 << BACKTRACE_ID_BITS)
#define INITIAL_INDEX_SLOTS 1024

/*
 * Open addressing, at most half full. A slot holds an id in its low BACKTRACE_ID_BITS, and the hash
 * in the others. A replaced index is never freed, because readers hold no lock.
 */
struct depot_index {
	size_t mask;
	const struct backtrace **backtraces; /* indexed by id */
	u64 slots[];
};

struct lock depot_lock;

static struct depot_index *depot_index;
static size_t backtrace_count = NO_BACKTRACE + 1;

/* Returns the slot for @hash, or the empty slot in which to insert it, with its *@value. */
FAST_PATH u64 *find_slot(struct depot_index *index, u64 hash, u64 *value)
{
	for (size_t i = hash >> 32;; i++) {
		u64 *slot = &index->slots[i & index->mask];

		*value = load_acquire(slot);
		if (likely((*value ^ hash) < MAX_BACKTRACES) || !*value)
			return slot;
	}
}

static struct depot_index *grow_index_locked(const struct depot_index *old)
{
	size_t slots = old ? 4 * (old->mask + 1) : INITIAL_INDEX_SLOTS;
	size_t bytes =
		sizeof(struct depot_index) + slots * sizeof(u64) + slots / 2 * sizeof(void *);
	struct depot_index *index = internal_alloc(bytes, sizeof(u64), true);
	u64 empty_value;

	if (!index)
		return NULL;
	index->mask = slots - 1;
	index->backtraces = (const struct backtrace **)(index->slots + slots);
	for (size_t i = 0; old && i <= old->mask; i++)
		if (old->slots[i])
			*find_slot(index, old->slots[i], &empty_value) = old->slots[i];
	for (size_t id = 0; old && id < backtrace_count; id++)
		index->backtraces[id] = old->backtraces[id];
	store_release(&depot_index, index);
	return index;
}

static struct backtrace *create_backtrace(const struct backtrace_buffer *buffer, backtrace_id id)
{
	size_t padded_depth = get_padded_depth(buffer->depth);
	struct backtrace *backtrace =
		internal_alloc(sizeof(*backtrace) + padded_depth * sizeof(struct stored_frame) +
				       (2 + buffer->uses_fp) * buffer->depth * sizeof(u16),
			       alignof(struct backtrace), false);
	u16 *pc_highs;

	if (!backtrace)
		return NULL;
	*backtrace = (struct backtrace){ .id = id,
					 .depth = buffer->depth,
					 .cacheable_depth = buffer->cacheable_depth,
					 .uses_fp = buffer->uses_fp };
	if (buffer->uses_fp)
		memcpy(backtrace_get_fp_offsets(backtrace), buffer->fp_offsets,
		       buffer->depth * sizeof(u16));
	pc_highs = backtrace_get_pc_highs(backtrace);
	for (size_t i = 0; i < buffer->depth; i++) {
		backtrace->frames[i] =
			(struct stored_frame){ buffer->frames[i], buffer->offsets[i] };
		pc_highs[i] = buffer->frames[i] >> 32;
	}
	for (size_t i = buffer->depth; i < padded_depth; i++)
		backtrace->frames[i] = backtrace->frames[i - 1];
	return backtrace;
}

static const struct backtrace *insert_locked(const struct backtrace_buffer *buffer, u64 hash)
{
	struct depot_index *index = depot_index;
	struct backtrace *backtrace;
	u64 *slot, value;

	if (!index || backtrace_count > index->mask / 2)
		index = grow_index_locked(index);
	if (!index)
		return NULL;
	slot = find_slot(index, hash, &value);
	if (value || backtrace_count == MAX_BACKTRACES)
		return index->backtraces[value % MAX_BACKTRACES];
	backtrace = create_backtrace(buffer, backtrace_count);
	if (!backtrace)
		return NULL;
	index->backtraces[backtrace_count] = backtrace;
	store_release(slot, align_down(hash, MAX_BACKTRACES) | backtrace_count++);
	return backtrace;
}

const struct backtrace *depot_intern(const struct backtrace_buffer *buffer, u64 hash)
{
	struct depot_index *index = load_acquire(&depot_index);
	const struct backtrace *backtrace;
	u64 value = 0;

	if (likely(index))
		find_slot(index, hash, &value);
	if (likely(value))
		return index->backtraces[value % MAX_BACKTRACES];
	lock_acquire(&depot_lock);
	backtrace = insert_locked(buffer, hash);
	lock_release(&depot_lock);
	return backtrace;
}

const struct backtrace *depot_get_backtrace(backtrace_id id)
{
	const struct depot_index *index = load_acquire(&depot_index);

	return index && id <= index->mask / 2 ? index->backtraces[id] : NULL;
}

size_t depot_get_id_limit(void)
{
	return load_relaxed(&backtrace_count) + 1;
}
