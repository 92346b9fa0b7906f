// SPDX-License-Identifier: MIT
#include "core/central.h"

#include "core/overlay.h"

/* The slab that follows @slab in the order of allocation. */
static struct slab *get_next_slab(const struct slab *slab)
{
	struct link *next = slab->link.next;

	if (!next && !slab->is_sparse)
		next = slab->shard->partial[slab->cls][true].first;
	return list_entry(next, struct slab, link);
}

/* At the limit option, a slot can still be had in pages that are used already. */
static COLD size_t take_any_slot_locked(struct shard *shard, size_t cls, struct slot *slot,
					bool is_zeroed)
{
	for (struct slab *slab = central_get_first(shard, cls); slab; slab = get_next_slab(slab))
		if (slab_take_slots_locked(slab, slot, 1, is_zeroed))
			return 1;
	return 0;
}

/* A large gap serves as a new slab would, so the holes in hosts come first. */
FAST_PATH struct slab *find_slab_locked(struct shard *shard, size_t cls, bool is_medium)
{
	struct slab *slab = central_get_first(shard, cls);

	if (slab || (is_medium && medium_has_small_gap(shard, cls)))
		return slab;
	slab = overlay_create_locked(shard, cls, is_medium ? 1 : OVERLAY_PROBE_COUNT);
	return slab || is_medium ? slab : slab_create_with_span_locked(shard, cls);
}

FAST_PATH size_t alloc_slots_locked(struct shard *shard, size_t cls, struct slot *slots,
				    size_t count, size_t align, bool is_zeroed)
{
	bool is_medium = class_is_medium(cls) && align <= CACHE_LINE_BYTES;
	struct slab *slab = find_slab_locked(shard, cls, is_medium);
	size_t total = 0, taken;

	if (!slab)
		return is_medium && (medium_has_gap(shard, cls) || medium_grow_locked(shard)) ?
			       medium_take_slots_locked(shard, cls, slots, count, is_zeroed) :
			       0;
	do {
		taken = slab_take_slots_locked(slab, slots + total, count - total, is_zeroed);
		total += taken;
	} while (taken && total < count / 2 && (!slab->free_slots || slab->lower) &&
		 (slab = central_get_first(shard, cls)));
	return total ? total : take_any_slot_locked(shard, cls, slots, is_zeroed);
}

size_t central_alloc_locked(struct shard *shard, size_t cls, struct slot *slots, size_t count)
{
	return alloc_slots_locked(shard, cls, slots, count, MIN_ALIGN, false);
}

bool central_alloc_one_locked(struct shard *shard, size_t cls, struct slot *slot, size_t align,
			      bool is_zeroed)
{
	return alloc_slots_locked(shard, cls, slot, 1, align, is_zeroed);
}

size_t central_steal_locked(struct shard *victim_shard, size_t cls, struct slot *slots,
			    size_t count)
{
	const struct slab *first = central_get_first(victim_shard, cls);
	size_t total = 0, taken = 1;

	if (medium_has_gap(victim_shard, cls))
		return medium_take_slots_locked(victim_shard, cls, slots, count, false);
	for (struct slab *slab;
	     first && taken && 2 * total < count && (slab = get_next_slab(first)); total += taken)
		taken = slab_take_slots_locked(slab, slots + total, count - total, false);
	return total;
}

void central_free_locked(const struct slot_set *set)
{
	struct slab *top = set->slab;
	size_t count = slot_set_count(set);
	bool is_sparse;

	if (top->cls == CLASS_MIXED)
		return medium_free_locked(set);
	if (likely(!top->is_lower)) {
		slab_put_slots_locked(set, top);
	} else {
		top = entry_get_slab(pagemap_lookup(top->span.start));
		count = overlay_free_locked(set, top);
	}
	is_sparse = top->taken_bytes <= top->bytes / 8 * SPARSE_SLAB_EIGHTHS;
	if (likely(top->free_slots && is_sparse == top->is_sparse))
		top->free_slots += count;
	else
		slab_relink_locked(top, top->free_slots + count, is_sparse);
	/* The only slab that its class could use next stays, so that one block cannot thrash it. */
	if (unlikely(!top->taken_bytes) &&
	    (central_get_first(top->shard, top->cls) != top || get_next_slab(top)))
		slab_destroy_locked(top);
}

void central_trim_locked(struct shard *shard)
{
	medium_trim_locked(shard);
	for (size_t cls = 0; cls < SMALL_CLASSES; cls++) {
		/* An empty slab was kept when it was alone, so it is still the first sparse one. */
		struct slab *slab = list_entry(shard->partial[cls][true].first, struct slab, link);

		if (slab && !slab->taken_bytes)
			slab_destroy_locked(slab);
	}
}
