// SPDX-License-Identifier: MIT
#include "core/overlay.h"

#include "base/assert.h"

size_t freed_layer_count CACHE_ALIGNED;

/* Those of @candidates, slots of @class in @word, that overlap no taken slot of @lower. */
static u64 find_clear_slots(const struct slab *lower, const struct size_class *class, size_t word,
			    u64 candidates)
{
	size_t base = word * WORD_SLOTS;
	size_t from = (base + lowest_bit(candidates)) * class->bytes;
	size_t to = (base + highest_bit(candidates) + 1) * class->bytes;

	for (; lower && candidates; lower = lower->lower) {
		const struct size_class *lower_class = &classes[lower->cls];
		size_t end = min_size(class_slot_at(lower_class, to - 1) + 1, lower->slots);
		size_t slot = class_slot_at(lower_class, from);

		for (; (slot = slab_find_taken_slot(lower, slot, end)) < end; slot++) {
			size_t low = max_size(slot * lower_class->bytes, from);
			size_t high = min_size((slot + 1) * lower_class->bytes, to);

			candidates &= ~(low_bits(class_slot_at(class, high - 1) - base + 1) &
					~0ULL << (class_slot_at(class, low) - base));
		}
	}
	return candidates;
}

/* Frees those of the blocked slots @bits of @word that have become clear. Returns how many. */
static size_t unblock_slots(struct slab *top, size_t word, u64 bits)
{
	bits = bits ? find_clear_slots(top->lower, &classes[top->cls], word, bits) : 0;
	top->free[slab_word_count(top->slots) + word] &= ~bits;
	top->free[word] |= bits;
	top->free_words |= (u64) !!bits << word;
	return count_bits(bits);
}

/* It is no longer reachable, but a reader that has reached it learns that only from the count. */
static void free_layer_locked(struct slab *layer)
{
	counter_add(&freed_layer_count, 1);
	__atomic_thread_fence(__ATOMIC_RELEASE);
	meta_free_locked(layer->shard, layer);
}

/* In the order that entry_read_slot() relies on. */
static void publish_top(struct slab *top)
{
	const struct size_class *class = &classes[top->cls];

	for (size_t offset = 0; offset < top->bytes; offset += PAGEMAP_UNIT_BYTES) {
		struct pagemap_entry *entry = pagemap_lookup(top->span.start + offset);

		store_relaxed(&entry->slots, 0);
		store_release(&entry->states, top->states);
		store_release(&entry->inverse, class->inverse);
		store_release(&entry->shift, lowest_bit(class->bytes));
		store_release(&entry->cls, top->cls);
		store_release(&entry->slots, top->slots);
	}
}

static void cover_host_locked(struct slab *top, struct slab *host)
{
	const u64 *blocked = slab_get_blocked(host);
	size_t hole_bytes = host->bytes - host->taken_bytes;

	top->span = host->span;
	top->arena = host->arena;
	top->taken_bytes = host->taken_bytes;
	slab_relink_locked(host, 0, false);
	shard_count_locked(host->shard, host->cls, 0, -hole_bytes);
	shard_count_locked(host->shard, top->cls, 0, hole_bytes);
	for (size_t word = 0; blocked && word < slab_word_count(host->slots); word++)
		host->free[word] |= blocked[word];
	for (const struct slab *layer = host->lower; layer; layer = layer->lower)
		host->taken_bytes -= layer->taken_bytes;
	host->is_lower = true;
	if (!host->taken_bytes)
		top->lower = host->lower;
	publish_top(top);
	if (!host->taken_bytes)
		free_layer_locked(host);
}

/*
 * Sets the bits of a new layer, and returns its free slots. It starts where the host is likeliest
 * to be free, and returns 0 as soon as the share so far is under half of what an overlay needs.
 */
static size_t find_holes(struct slab *top)
{
	size_t free_slots = 0;

	for (size_t word = slab_word_count(top->slots); word--;) {
		size_t seen_slots = top->slots - word * WORD_SLOTS;
		u64 bits = low_bits(min_size(seen_slots, WORD_SLOTS));

		slab_get_blocked(top)[word] = bits;
		free_slots += unblock_slots(top, word, bits);
		if (seen_slots >= WORD_SLOTS && 2 * free_slots * OVERLAY_GAIN_DIVISOR < seen_slots)
			return 0;
	}
	return free_slots;
}

static struct slab *try_host_locked(struct slab *host, size_t cls)
{
	size_t layer_count = 0, free_slots;
	struct slab *top;

	for (const struct slab *layer = host; layer; layer = layer->lower)
		layer_count++;
	if (layer_count == OVERLAY_MAX_LAYERS ||
	    host->bytes - host->taken_bytes < classes[cls].bytes)
		return NULL;
	top = slab_create_locked(host->shard, cls, host->bytes, host);
	free_slots = top ? find_holes(top) : 0;
	if (!top || free_slots * classes[cls].bytes < host->bytes / OVERLAY_GAIN_DIVISOR) {
		meta_free_locked(host->shard, top);
		return NULL;
	}
	cover_host_locked(top, host);
	slab_relink_locked(top, free_slots, false);
	return top;
}

struct slab *overlay_create_locked(struct shard *shard, size_t cls, size_t probe_count)
{
	struct slab *top = NULL;

	if (shard->host_bytes <
	    OVERLAY_BASE_BYTES + (shard->pages.counts.used << page_shift) / OVERLAY_USED_DIVISOR)
		return NULL;
	for (size_t count = 0; count < probe_count && !top; count++) {
		struct slab *host = container_of(shard->hosts.first, struct slab, host_link);

		list_remove(&shard->hosts, &host->host_link);
		list_append(&shard->hosts, &host->host_link);
		top = try_host_locked(host, cls);
	}
	return top;
}

size_t overlay_free_locked(const struct slot_set *set, struct slab *top)
{
	const struct size_class *class = &classes[top->cls];
	struct slab *layer = set->slab, **link = &top->lower;
	size_t slot_bytes = classes[layer->cls].bytes, bytes = slot_set_count(set) * slot_bytes;
	size_t base = set->states - layer->states, count = 0;
	size_t first = class_slot_at(class, (base + lowest_bit(set->bits)) * slot_bytes);
	size_t end = class_slot_at(class, (base + highest_bit(set->bits) + 1) * slot_bytes - 1) + 1;

	slab_put_slots_locked(set, top);
	shard_count_locked(top->shard, layer->cls, 0, -bytes);
	shard_count_locked(top->shard, top->cls, 0, bytes);
	for (size_t slot = first; slot < min_size(end, top->slots);
	     slot = align_down(slot, WORD_SLOTS) + WORD_SLOTS) {
		size_t word = slot / WORD_SLOTS;
		u64 bits = low_bits(min_size(end - slot, WORD_SLOTS)) << slot % WORD_SLOTS;

		count += unblock_slots(top, word, bits & slab_get_blocked(top)[word]);
	}
	layer->taken_bytes -= bytes;
	if (!layer->taken_bytes) {
		while (*link && *link != layer)
			link = &(*link)->lower;
		ASSERT(*link);
		store_release(link, layer->lower);
		free_layer_locked(layer);
	}
	return count;
}

FAST_PATH bool has_layer_been_freed(size_t old_count)
{
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return load_relaxed(&freed_layer_count) != old_count;
}

/*
 * A layer may be freed at any moment, so nothing read from one is used until the count has shown
 * it valid. Layers cannot change where they overlap a block that the caller holds.
 */
__attribute__((no_sanitize("thread"))) struct block_ref
overlay_find_slot(const struct pagemap_entry *entry, const void *address)
{
	size_t offset = (const char *)address - entry->start, count;
	struct block_ref ref;

	do {
		count = load_acquire(&freed_layer_count);
		ref = (struct block_ref){ 0 };
		for (struct slab *top = entry_get_slab(entry), *layer = top, *lower; layer;
		     layer = lower) {
			size_t cls = layer->cls, slots = layer->slots, slot;
			const u64 *free = layer->free;

			lower = layer->lower;
			if (has_layer_been_freed(count))
				break;
			slot = class_slot_at(&classes[cls], offset);
			if (slot >= slots ||
			    (layer != top && free[slot / WORD_SLOTS] >> slot % WORD_SLOTS & 1))
				continue;
			ref = (struct block_ref){ layer->states, slot, cls, layer->states[slot] };
			if (layer != top)
				break;
		}
	} while (has_layer_been_freed(count));
	return ref;
}
