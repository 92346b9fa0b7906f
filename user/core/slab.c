// SPDX-License-Identifier: MIT
#include "core/slab.h"

#include <string.h>

#include "base/assert.h"

static_assert(PAGEMAP_UNIT_BYTES / MIN_ALIGN <= (size_t)MAX_SLAB_SLOTS, "free_words suffices");

/* A struct slot that one instruction can advance, and one can store. */
typedef uintptr_t slot_vector __attribute__((vector_size(sizeof(struct slot))));

struct slab *slab_create_locked(struct shard *shard, size_t cls, size_t bytes, struct slab *lower)
{
	size_t slots = min_size(class_slot_at(&classes[cls], bytes), MAX_SLAB_SLOTS);
	size_t state_bytes = align_up(slots, sizeof(u64));
	size_t table_bytes = state_bytes + (lower ? 2 : 1) * slab_word_count(slots) * sizeof(u64);
	struct slab *slab = meta_alloc_locked(shard, offsetof(struct slab, states) + table_bytes,
					      alignof(struct slab));

	ASSERT(slots);
	if (!slab)
		return NULL;
	*slab = (struct slab){ .shard = shard,
			       .free = (u64 *)(slab->states + state_bytes),
			       .lower = lower,
			       .bytes = bytes,
			       .slots = slots,
			       .cls = cls };
	memset(slab->states, SLOT_FREE, table_bytes);
	return slab;
}

bool slab_add_span_locked(struct slab *slab, struct pagemap_entry entry)
{
	struct shard *shard = slab->shard;

	slab->span = span_alloc_locked(shard, &shard->spans, slab->bytes, PAGEMAP_UNIT_BYTES);
	if (!slab->span.start) {
		meta_free_locked(shard, slab);
		return false;
	}
	slab->arena = slab->span.pool->arena;
	entry.start = slab->span.start;
	entry.states = slab->states;
	entry.cls = slab->cls;
	entry.kind = ENTRY_SLAB;
	pagemap_fill(slab->span.start, slab->bytes, &entry);
	return true;
}

void slab_free_with_span_locked(struct slab *slab, size_t slot_bytes)
{
	pagemap_fill(slab->span.start, slab->bytes,
		     &(struct pagemap_entry){
			     .start = slab->span.start, .bytes = slot_bytes, .kind = ENTRY_FREED });
	span_free_locked(slab->span);
	meta_free_locked(slab->shard, slab);
}

struct slab *slab_create_with_span_locked(struct shard *shard, size_t cls)
{
	const struct size_class *class = &classes[cls];
	struct slab *slab = slab_create_locked(shard, cls, class->slab_bytes, NULL);
	struct pagemap_entry entry = { .inverse = class->inverse,
				       .slots = class->slots,
				       .shift = lowest_bit(class->bytes) };
	size_t words = slab_word_count(class->slots);

	if (!slab || !slab_add_span_locked(slab, entry))
		return NULL;
	slab->free_words = low_bits(words);
	memset(slab->free, 0xff, words * sizeof(u64));
	slab->free[words - 1] = low_bits(class->slots - (words - 1) * WORD_SLOTS);
	slab_relink_locked(slab, class->slots, false);
	shard_count_locked(shard, cls, 0, class->slab_bytes);
	return slab;
}

void slab_destroy_locked(struct slab *slab)
{
	ASSERT(!slab->lower && !slab->is_lower && !slab->taken_bytes);
	slab_relink_locked(slab, 0, false);
	shard_count_locked(slab->shard, slab->cls, 0, -(size_t)slab->bytes);
	slab_free_with_span_locked(slab, classes[slab->cls].bytes);
}

void slab_relink_locked(struct slab *slab, size_t free_slots, bool is_sparse)
{
	struct shard *shard = slab->shard;
	struct list *partial = shard->partial[slab->cls];
	bool is_host = is_sparse && (slab->lower || classes[slab->cls].bytes < 2 * page_bytes);
	bool is_moved = is_sparse != slab->is_sparse;

	if (slab->free_slots && (is_moved || !free_slots))
		list_remove(&partial[slab->is_sparse], &slab->link);
	if (free_slots && (is_moved || !slab->free_slots))
		list_append(&partial[is_sparse], &slab->link);
	if (is_host != slab->is_host) {
		(is_host ? list_append : list_remove)(&shard->hosts, &slab->host_link);
		shard->host_bytes += is_host ? slab->bytes : -(size_t)slab->bytes;
	}
	slab->free_slots = free_slots;
	slab->is_sparse = is_sparse;
	slab->is_host = is_host;
}

static void list_whole_word(struct slot *slots, slot_vector next, size_t bytes)
{
#pragma GCC unroll 8
	for (size_t i = WORD_SLOTS; i--; next += (slot_vector){ bytes, 1 })
		memcpy(&slots[i], &next, sizeof(next));
}

/* Stores the lowest @count free slots in @slots, the lowest last. Changes nothing. */
FAST_PATH void list_free_slots(const struct slab *slab, struct slot *slots, size_t count)
{
	size_t bytes = classes[slab->cls].bytes;
	struct slot *slot = slots + count;

	for (u64 words = slab->free_words; slot > slots; words &= words - 1) {
		size_t word = lowest_bit(words);
		slot_vector first = { (uintptr_t)slab->span.start + word * WORD_SLOTS * bytes,
				      (uintptr_t)(slab->states + word * WORD_SLOTS) };
		u64 bits = slab->free[word];

		if (bits == ~0ULL && slot - slots >= WORD_SLOTS) {
			list_whole_word(slot -= WORD_SLOTS, first, bytes);
			continue;
		}
		for (; bits && slot > slots; bits &= bits - 1)
			*--slot = (struct slot){ (char *)first[0] + lowest_bit(bits) * bytes,
						 (u8 *)first[1] + lowest_bit(bits) };
	}
}

/* Clears the free bits of all slots up to and including @last_slot. */
FAST_PATH void clear_free_bits(struct slab *slab, size_t last_slot)
{
	size_t last_word = last_slot / WORD_SLOTS;

	for (; lowest_bit(slab->free_words) < last_word; slab->free_words &= slab->free_words - 1)
		slab->free[lowest_bit(slab->free_words)] = 0;
	slab->free[last_word] &= ~low_bits(last_slot % WORD_SLOTS + 1);
	if (!slab->free[last_word])
		slab->free_words &= slab->free_words - 1;
}

FAST_PATH size_t limit_take_count(const struct slab *slab, size_t count)
{
	const struct size_class *class = &classes[slab->cls];
	size_t word = lowest_bit(slab->free_words);
	const char *first =
		slab_get_slot_address(slab, word * WORD_SLOTS + lowest_bit(slab->free[word]));

	/*
	 * Each page from the first slot to the last must end up with a taken slot. One that holds
	 * a whole blocked slot has one already.
	 */
	if (slab->lower && 2 * class->bytes > page_bytes)
		return 1;
	return slab_limit_fresh_slots(slab, class, first, count);
}

size_t slab_take_slots_locked(struct slab *slab, struct slot *slots, size_t count, bool is_zeroed)
{
	size_t bytes = classes[slab->cls].bytes;
	struct page_request request = { .block_bytes = bytes, .is_zeroed = is_zeroed };

	count = limit_take_count(slab, min_size(count, slab->free_slots));
	list_free_slots(slab, slots, count);
	request.start = slots[count - 1].block;
	request.bytes = (char *)slots[0].block + bytes - (char *)request.start;
	if (!pages_mark_used_locked(slab->arena, &request))
		return 0;
	clear_free_bits(slab, slots[0].state - slab->states);
	slab->taken_bytes += count * bytes;
	slab_relink_locked(slab, slab->free_slots - count, false);
	shard_count_locked(slab->shard, slab->cls, count * bytes, 0);
	return count;
}

/* Whether a taken slot of any layer overlaps the bytes at the offsets @from to @to. */
FAST_PATH bool has_taken_slot(const struct slab *top, size_t from, size_t to)
{
	for (const struct slab *slab = top; slab && from < to; slab = slab->lower) {
		const struct size_class *class = &classes[slab->cls];
		size_t end = min_size(class_slot_at(class, to - 1) + 1, slab->slots);

		if (slab_find_taken_slot(slab, class_slot_at(class, from), end) < end)
			return true;
	}
	return false;
}

/* Whether a lone free slot, @bits of @word, lies between two taken ones under a page apart. */
static bool slot_shares_used_pages(const struct slab *slab, size_t word, u64 bits)
{
	const u64 *blocked = slab_get_blocked(slab);
	u64 taken = ~(slab->free[word] | (blocked ? blocked[word] : 0));
	u64 above = taken & -bits, below = taken & (bits - 1);

	return !(bits & (bits - 1)) && above && below &&
	       word * WORD_SLOTS + lowest_bit(above) < slab->slots &&
	       (size_t)(lowest_bit(above) - highest_bit(below) - 1) * classes[slab->cls].bytes <
		       page_bytes;
}

/* Marks the pages idle that the slots of @set, just freed, were the last to keep used. */
static NOINLINE void release_pages_locked(const struct slot_set *set, const struct slab *top)
{
	const struct size_class *class = &classes[set->slab->cls];
	size_t base = set->states - set->slab->states, checked_bytes = 0;

	for (u64 bits = set->bits; bits;) {
		/* Adding its lowest bit carries through the lowest run of ones. */
		u64 run = bits & ~(bits + (bits & -bits));
		size_t low = (base + lowest_bit(run)) * class->bytes;
		size_t high = (base + highest_bit(run) + 1) * class->bytes;
		size_t from = max_size(align_down(low, page_bytes), checked_bytes);
		size_t to = align_up(high, page_bytes), next = class_slot_at(class, to);

		checked_bytes = to;
		bits = next - base < WORD_SLOTS ? bits & ~0ULL << (next - base) : 0;
		if (has_taken_slot(top, from, low))
			from += page_bytes;
		if (from < to && has_taken_slot(top, high, to))
			to -= page_bytes;
		if (from < to)
			pages_mark_idle_locked(top->arena, top->span.start + from,
					       top->span.start + to);
	}
}

void slab_put_slots_locked(const struct slot_set *set, struct slab *top)
{
	struct slab *slab = set->slab;
	size_t word = slot_set_get_word(set),
	       bytes = slot_set_count(set) * classes[slab->cls].bytes;

	ASSERT(set->bits && lock_is_held(&slab->shard->pages.lock));
	slot_set_check_taken(set, ~slab->free[word]);
	slab->free[word] |= set->bits;
	slab->free_words |= 1ULL << word;
	if (!slot_shares_used_pages(slab, word, set->bits))
		release_pages_locked(set, top);
	top->taken_bytes -= bytes;
	shard_count_locked(slab->shard, slab->cls, -bytes, 0);
}
