// SPDX-License-Identifier: MIT
#include "core/medium.h"

#include <string.h>

#include "base/assert.h"

#define EMPTY_SLAB_BIN (GAP_BIN_COUNT - 1)
#define LINE_BYTES CACHE_LINE_BYTES

static_assert(MIXED_SLAB_BYTES / LINE_BYTES <= UINT16_MAX && GAP_BIN_COUNT <= 64);
static_assert(MIXED_SLAB_BYTES == (SMALL_MAX_BYTES - LINE_BYTES)
					  << (EMPTY_SLAB_BIN - MEDIUM_CLASSES));

/* The gap at @index is in no list. */
FAST_PATH void set_gap(struct slab *slab, size_t index, size_t bytes)
{
	struct mixed_table *table = slab_get_mixed_table(slab);
	size_t bin = get_gap_bin(bytes), head = FIRST_GAP_HEAD + bin, next;

	table->gaps[index].lines = bytes / LINE_BYTES;
	if (!bin)
		return;
	next = table->gaps[head].next;
	table->gaps[index].prev = head;
	table->gaps[index].next = next;
	table->gaps[head].next = table->gaps[next].prev = index;
	if (next != head)
		return;
	list_append(&slab->shard->gap_bins[bin], &table->links[bin]);
	slab->shard->gap_mask |= 1ULL << bin;
}

/* Makes the gap at @index empty, and returns its bytes. */
FAST_PATH size_t clear_gap(struct slab *slab, size_t index)
{
	struct mixed_table *table = slab_get_mixed_table(slab);
	struct gap gap = table->gaps[index];
	size_t bytes = (size_t)gap.lines * LINE_BYTES;

	table->gaps[index].lines = 0;
	if (bytes < classes[FIRST_MEDIUM_CLASS].bytes)
		return bytes;
	table->gaps[gap.prev].next = gap.next;
	table->gaps[gap.next].prev = gap.prev;
	/* Only the head is left. */
	if (gap.prev == gap.next) {
		size_t bin = gap.prev - FIRST_GAP_HEAD;

		list_remove(&slab->shard->gap_bins[bin], &table->links[bin]);
		slab->shard->gap_mask &= ~((u64)!slab->shard->gap_bins[bin].first << bin);
	}
	return bytes;
}

FAST_PATH size_t get_gap_offset(const struct mixed_table *table, size_t index)
{
	return index ? cell_get_offset(table->cells, index - 1) +
			       classes[table->cells[index - 1].cls].bytes :
		       0;
}

/* The index of the gap that ends at the block of @cell. */
FAST_PATH size_t find_gap_before(const struct mixed_table *table, size_t cell)
{
	size_t word = cell / WORD_SLOTS;
	u64 bits = table->taken[word] & ((1ULL << cell % WORD_SLOTS) - 1);

	while (!bits && word)
		bits = table->taken[--word];
	return bits ? word * WORD_SLOTS + highest_bit(bits) + 1 : 0;
}

/* The slab that has most recently had its first gap in @bin, which is not empty. */
FAST_PATH struct slab *get_last_slab(const struct shard *shard, size_t bin)
{
	return states_get_slab(
		(u8 *)container_of(shard->gap_bins[bin].last - bin, struct mixed_table, links) -
		CELL_COUNT);
}

bool medium_grow_locked(struct shard *shard)
{
	struct slab *slab = meta_alloc_locked(
		shard, offsetof(struct slab, states[CELL_COUNT]) + sizeof(struct mixed_table),
		alignof(struct slab));
	struct mixed_table *table;

	if (!slab)
		return false;
	*slab = (struct slab){
		.shard = shard, .bytes = MIXED_SLAB_BYTES, .slots = CELL_COUNT, .cls = CLASS_MIXED
	};
	table = slab_get_mixed_table(slab);
	memset(slab->states, SLOT_FREE, CELL_COUNT + offsetof(struct mixed_table, links));
	if (!slab_add_span_locked(
		    slab, (struct pagemap_entry){ .inverse = 1, .shift = lowest_bit(LINE_BYTES) }))
		return false;
	for (size_t head = FIRST_GAP_HEAD; head < ARRAY_SIZE(table->gaps); head++)
		table->gaps[head] = (struct gap){ 0, head, head };
	set_gap(slab, 0, MIXED_SLAB_BYTES);
	return true;
}

void medium_trim_locked(struct shard *shard)
{
	struct slab *slab;

	if (!shard->gap_bins[EMPTY_SLAB_BIN].first)
		return;
	slab = get_last_slab(shard, EMPTY_SLAB_BIN);
	clear_gap(slab, 0);
	slab_free_with_span_locked(slab, LINE_BYTES);
}

/* Cuts up to @count blocks from the start of the best gap. Sets *@is_gap_left if more would fit. */
FAST_PATH size_t take_from_gap_locked(struct shard *shard, size_t cls, struct slot *slots,
				      size_t count, bool is_zeroed, bool *is_gap_left)
{
	const struct size_class *class = &classes[cls];
	size_t bin = lowest_bit(shard->gap_mask & ~0ULL << class->gap_bin);
	struct slab *slab = get_last_slab(shard, bin);
	struct mixed_table *table = slab_get_mixed_table(slab);
	size_t index = table->gaps[FIRST_GAP_HEAD + bin].next;
	size_t offset = get_gap_offset(table, index), gap_bytes;
	size_t fitting_count = class_slot_at(class, (size_t)table->gaps[index].lines * LINE_BYTES);
	char *start = slab->span.start + offset;

	count = slab_limit_fresh_slots(slab, class, start, min_size(count, fitting_count));
	*is_gap_left = count < fitting_count;
	if (!pages_mark_used_locked(slab->arena,
				    &(struct page_request){ start, count * class->bytes,
							    class->bytes, is_zeroed, false }))
		return 0;
	gap_bytes = clear_gap(slab, index) - count * class->bytes;
	for (struct slot *slot = slots + count; slot > slots; offset += class->bytes) {
		size_t cell = offset / CELL_BYTES;

		table->cells[cell] = (struct cell){ cls, offset / LINE_BYTES };
		table->taken[cell / WORD_SLOTS] |= 1ULL << cell % WORD_SLOTS;
		index = cell + 1;
		table->gaps[index].lines = 0;
		*--slot = (struct slot){ slab->span.start + offset, slab->states + cell };
	}
	set_gap(slab, index, gap_bytes);
	return count;
}

size_t medium_take_slots_locked(struct shard *shard, size_t cls, struct slot *slots, size_t count,
				bool is_zeroed)
{
	size_t total = 0, taken, bytes;
	bool is_gap_left;

	ASSERT(medium_has_gap(shard, cls));
	do {
		taken = take_from_gap_locked(shard, cls, slots + total, count - total, is_zeroed,
					     &is_gap_left);
		total += taken;
	} while (taken && total < count / 2 && !is_gap_left && medium_has_gap(shard, cls));
	bytes = total * classes[cls].bytes;
	shard_count_locked(shard, cls, bytes, bytes);
	return total;
}

/* Marks the pages idle that the bytes @from to @to, now part of a gap, were the last to use. */
FAST_PATH void release_pages_locked(const struct slab *slab, size_t from, size_t to,
				    size_t gap_start, size_t gap_end)
{
	from = max_size(align_down(from, page_bytes), gap_start);
	to = min_size(align_up(to, page_bytes), gap_end);
	if (to - from >= page_bytes)
		pages_mark_idle_locked(slab->arena, slab->span.start + from, slab->span.start + to);
}

/* Frees the lowest of the cells @bits from @base on, and those that adjoin it. Returns the rest. */
FAST_PATH u64 free_run_locked(struct slab *slab, size_t base, u64 bits)
{
	struct mixed_table *table = slab_get_mixed_table(slab);
	size_t cell = base + lowest_bit(bits), index = find_gap_before(table, cell);
	size_t from = cell_get_offset(table->cells, cell), to = from;
	size_t gap_start = from - clear_gap(slab, index), gap_end;

	do {
		size_t cls = table->cells[cell].cls, bytes = classes[cls].bytes;

		shard_count_locked(slab->shard, cls, -bytes, -bytes);
		to += bytes;
		gap_end = to + clear_gap(slab, cell + 1);
		table->taken[base / WORD_SLOTS] ^= bits & -bits;
		bits &= bits - 1;
		cell = to / CELL_BYTES;
	} while (gap_end == to && bits && base + lowest_bit(bits) == cell);
	set_gap(slab, index, gap_end - gap_start);
	release_pages_locked(slab, from, to, gap_start, gap_end);
	return bits;
}

void medium_free_locked(const struct slot_set *set)
{
	struct slab *slab = set->slab;
	struct list *empty_slabs = &slab->shard->gap_bins[EMPTY_SLAB_BIN];
	size_t word = slot_set_get_word(set);

	slot_set_check_taken(set, slab_get_mixed_table(slab)->taken[word]);
	for (u64 bits = set->bits; bits;)
		bits = free_run_locked(slab, word * WORD_SLOTS, bits);
	/* One empty slab stays, so that one block cannot thrash it. */
	if (unlikely(empty_slabs->first != empty_slabs->last))
		medium_trim_locked(slab->shard);
}

static bool resize_block_locked(struct slab *slab, size_t cell, size_t cls)
{
	struct mixed_table *table = slab_get_mixed_table(slab);
	size_t old_cls = table->cells[cell].cls, old_bytes = classes[old_cls].bytes;
	size_t bytes = classes[cls].bytes, old_end = get_gap_offset(table, cell + 1);
	size_t end = old_end - old_bytes + bytes;
	size_t gap_end = old_end + (size_t)table->gaps[cell + 1].lines * LINE_BYTES;
	struct page_request request = { slab->span.start + end - bytes, bytes,
					.block_bytes = bytes };

	if (end > gap_end || (end > old_end && !pages_mark_used_locked(slab->arena, &request)))
		return false;
	clear_gap(slab, cell + 1);
	table->cells[cell].cls = cls;
	set_gap(slab, cell + 1, gap_end - end);
	if (end < old_end)
		release_pages_locked(slab, end, old_end, end, gap_end);
	shard_count_locked(slab->shard, old_cls, -old_bytes, -old_bytes);
	shard_count_locked(slab->shard, cls, bytes, bytes);
	return true;
}

bool medium_resize(struct slab *slab, size_t cell, size_t cls)
{
	bool is_resized;

	if (!shard_lock_unless_forking(slab->shard))
		return false;
	is_resized = resize_block_locked(slab, cell, cls);
	shard_unlock(slab->shard);
	return is_resized;
}

struct block_ref medium_find_slot(u8 *states, size_t offset)
{
	const struct cell *cells = states_get_cells(states);
	size_t lowest_cell = sub_sat(offset, SMALL_MAX_BYTES) / CELL_BYTES;

	for (size_t cell = offset / CELL_BYTES + 1; cell-- > lowest_cell;) {
		u8 state = load_relaxed(&states[cell]);

		if (state != SLOT_FREE &&
		    offset - cell_get_offset(cells, cell) < classes[cells[cell].cls].bytes)
			return (struct block_ref){ states, cell, cells[cell].cls, state };
	}
	return (struct block_ref){ 0 };
}
