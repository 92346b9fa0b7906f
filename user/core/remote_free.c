// SPDX-License-Identifier: MIT
#include "core/remote_free.h"

#include "base/report.h"
#include "core/central.h"
#include "core/lookup.h"

/* In the lowest block of a slot set, or in a large block. Both words are encoded. */
struct remote_free_batch {
	u64 next, bits;
};

static_assert(sizeof(struct remote_free_batch) <= MIN_ALIGN, "any block can hold a batch");

static struct remote_free_batch *deferred_batches;

/* Its own inverse. A stray write then decodes to an address that is no free block. */
static u64 encode_link(const struct remote_free_batch *batch, u64 value)
{
	return value ^ (uintptr_t)batch * HASH_MULTIPLIER;
}

static COLD void defer_free(void *block, u64 bits)
{
	struct remote_free_batch *batch = block, *next = load_relaxed(&deferred_batches);

	batch->bits = encode_link(batch, bits);
	do
		batch->next = encode_link(batch, (uintptr_t)next);
	while (!try_cmpxchg(&deferred_batches, &next, batch));
	decay_request();
}

static COLD void defer_set(const struct slot_set *set)
{
	defer_free(slab_get_slot_address(set->slab, slot_set_get_first(set)), set->bits);
}

void remote_free_close_locked(struct shard *shard)
{
	struct remote_free_queue *queue = &shard->remote_frees;

	for (size_t i = 0; i < queue->count; i++)
		central_free_locked(&queue->sets[i]);
	queue->count = 0;
	queue->is_open = false;
	store_relaxed(&shard->cached.small_bytes, 0);
}

static void enqueue_locked(struct shard *shard, const struct slot_set *set)
{
	struct remote_free_queue *queue = &shard->remote_frees;
	size_t bytes = shard->cached.small_bytes +
		       slot_set_count(set) * classes[slot_set_get_class(set)].bytes;

	/* Each set can pin a page, however few its bytes. */
	if (queue->is_open && queue->count < REMOTE_FREE_QUEUE_SETS &&
	    bytes + (queue->count << page_shift) <= queue->capacity_bytes) {
		queue->sets[queue->count++] = *set;
		return store_relaxed(&shard->cached.small_bytes, bytes);
	}
	if (queue->is_open)
		remote_free_close_locked(shard);
	queue->has_remote_frees = true;
	central_free_locked(set);
}

void remote_free_flush(const struct shard *own, struct slot_set *sets, size_t count)
{
	/* Scattered sets each miss the cache; this lets the misses overlap. */
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(central_get_bitmap_word(&sets[i]), 1);
	while (count) {
		struct shard *shard = sets[0].slab->shard;
		bool is_locked = shard_lock_unless_forking(shard);
		size_t left_count = 0;

		for (size_t i = 0; i < count; i++) {
			if (sets[i].slab->shard != shard)
				sets[left_count++] = sets[i];
			else if (unlikely(!is_locked))
				defer_set(&sets[i]);
			else if (own && shard != own && !sets[i].slab->is_lower)
				enqueue_locked(shard, &sets[i]);
			else
				central_free_locked(&sets[i]);
		}
		if (is_locked)
			shard_unlock(shard);
		count = left_count;
	}
}

void remote_free_large(struct pagemap_entry *block)
{
	struct shard *shard = large_get_shard(block);

	if (unlikely(!shard_lock_unless_forking(shard)))
		return defer_free(block->start, 0);
	large_free_locked(block);
	shard_unlock(shard);
}

/* Whether each slot of @set, which comes from a batch, exists and is free. */
static bool is_valid_set(const struct slot_set *set)
{
	for (u64 bits = set->bits; bits; bits &= bits - 1)
		if (set->states + lowest_bit(bits) >= set->slab->states + set->slab->slots ||
		    set->states[lowest_bit(bits)] != SLOT_FREE)
			return false;
	return set->bits;
}

/* Returns the next batch. */
static struct remote_free_batch *free_batch(struct remote_free_batch *batch)
{
	struct pagemap_entry *entry = pagemap_lookup(batch);
	struct block_ref ref = block_lookup(batch);
	struct remote_free_batch *next;
	struct slot_set set;

	if (!ref.states || ref.state != SLOT_FREE || entry->kind == ENTRY_MMAP)
		die("corrupted free list at %p", (void *)batch);
	next = (struct remote_free_batch *)encode_link(batch, batch->next);
	if (entry->kind == ENTRY_LARGE) {
		remote_free_large(entry);
		return next;
	}
	set = slot_set_create(states_get_slab(ref.states), ref.states + ref.slot);
	set.bits = encode_link(batch, batch->bits);
	if (!is_valid_set(&set))
		die("corrupted free list at %p", (void *)batch);
	remote_free_flush(NULL, &set, 1);
	return next;
}

void remote_free_run_deferred(void)
{
	if (likely(!load_relaxed(&deferred_batches)))
		return;
	if (load_relaxed(&fork_sequence) % 2)
		return decay_request();
	for (struct remote_free_batch *batch = exchange(&deferred_batches, NULL); batch;)
		batch = free_batch(batch);
}
