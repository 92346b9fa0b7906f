// SPDX-License-Identifier: MIT
/*
 * Linked data that was allocated in one go is a run of neighbouring blocks. A run is followed at
 * once, with all that is known of its slab in registers, and in address order, which the processor
 * prefetches. That stops while the runs turn out short, as they do among the survivors of churn.
 *
 * Other pointers are gathered into a batch, whose marks and blocks are prefetched together. Its
 * small blocks bypass the stack unless they start a run: their pointers form the next batch.
 * Marks are plain byte stores: two workers that race for a block both scan it, which does no harm.
 *
 * A range whose load faults goes to scan_words(), which reads a protected page through /proc.
 */
#include "mark/scan.h"

#include <string.h>

#include "arena/os.h"
#include "base/u8x16.h"
#include "mark/proc.h"

/* A pointer to a block within this distance may start a run. */
#define NEAR_BYTES 192
/* Following a shorter run costs more in serial cache misses than it saves in lookups. */
#define MIN_RUN_BYTES 512
#define MAX_RUN_CREDIT_BYTES (16 * KIB)
/* While there is no credit, one run is followed all the same after this many batches. */
#define RUN_PROBE_INTERVAL 32
/* The largest block that bypasses the stack. It spans two cache lines at most, both prefetched. */
#define BYPASS_BYTES (CACHE_LINE_BYTES + MIN_ALIGN)
/* Words that cannot be pointers are skipped in groups, and at most this many at once. */
#define SKIP_GROUP_WORDS 16
#define MAX_SKIP_WORDS 4096
#define PROTECTED_READ_WORDS 128

typedef u32 u32x4 __attribute__((vector_size(sizeof(word_pair))));

static size_t get_stack_bytes(const struct worker *worker)
{
	return (worker->end - worker->bottom) * sizeof(struct range);
}

static bool grow_stack(struct worker *worker)
{
	size_t bytes = align_up(2 * get_stack_bytes(worker), page_bytes);
	size_t depth = worker->top - worker->bottom;
	struct range *stack;

	if (worker->bottom != worker->first_stack)
		stack = os_remap(worker->bottom, get_stack_bytes(worker), bytes);
	else if ((stack = os_map(bytes, page_bytes, 0, -1)))
		memcpy(stack, worker->bottom, depth * sizeof(*stack));
	if (!stack)
		return false;
	worker->bottom = stack;
	worker->top = stack + depth;
	worker->end = (struct range *)((char *)stack + bytes);
	return true;
}

/* Makes room for a batch, if need be by dropping the newest ranges, which are all of blocks. */
static COLD void make_room(struct worker *worker)
{
	if (!worker->has_overflowed && grow_stack(worker))
		return;
	worker->top -= ARRAY_SIZE(worker->found);
	worker->has_overflowed = true;
}

FAST_PATH void push_range(struct worker *worker, struct range range)
{
	if (unlikely(worker->top == worker->end))
		make_room(worker);
	*worker->top++ = range;
}

void scan_reset(struct worker *worker, const struct marking *marking)
{
	if (worker->bottom && worker->bottom != worker->first_stack)
		os_unmap(worker->bottom, get_stack_bytes(worker));
	worker->marking = marking;
	worker->bottom = worker->top = worker->first_stack;
	worker->end = worker->first_stack + FIRST_STACK_RANGES;
	worker->marked = (struct marked){};
	worker->run_credit_bytes = MAX_RUN_CREDIT_BYTES;
}

/* @layout is not LAYOUT_NO_POINTERS. */
FAST_PATH struct range get_block_range(const char *start, size_t bytes, enum layout layout)
{
	static_assert(LAYOUT_ALL_WORDS == 0 && LAYOUT_PADDED == 1);

	return (struct range){ (const word *)start,
			       unlikely(layout == LAYOUT_CUSTOM) ?
				       NULL :
				       (const word *)(start + bytes) - layout };
}

void scan_push_block(struct worker *worker, const struct block *block)
{
	enum layout layout = kind_layouts[block->collected];

	if (layout != LAYOUT_NO_POINTERS && block->bytes >= sizeof(word))
		push_range(worker, get_block_range(block->start,
						   align_down(block->bytes, sizeof(word)), layout));
}

FAST_PATH bool find_block(const struct marking *marking, word pointer, struct block *block)
{
	if (marking->space == SPACE_COLLECTOR)
		return collected_block_find(pointer, block);
	return block_find(marking->space, pointer, block) ||
	       (marking->find_other && marking->find_other(pointer, block));
}

NOINLINE void scan_pointer(struct worker *worker, word pointer)
{
	const struct marking *marking = worker->marking;
	struct block block;

	if ((uintptr_t)pointer - marking->low >= marking->high - marking->low ||
	    !find_block(marking, pointer, &block) || !block.mark ||
	    load_relaxed(block.mark) != marking->white)
		return;
	store_relaxed(block.mark, marking->black);
	if (kind_layouts[block.collected] == LAYOUT_NO_POINTERS)
		worker->marked.leaf_bytes += block.bytes;
	else
		worker->marked.scanned_bytes += block.bytes;
	scan_push_block(worker, &block);
}

/*
 * Scans a part of @range, whose first word is unreadable, and returns the start of the rest. A page
 * under mprotect can hold pointers; a guard region or an unmapped page holds none.
 */
static COLD const word *scan_protected(struct worker *worker, struct range range)
{
	const char *start = (const char *)range.start;
	const word *page_end = (const word *)ptr_align_up(start + 1, page_bytes);
	size_t count = min_size(min_size(page_end - range.start, range.end - range.start),
				PROTECTED_READ_WORDS);
	word words[PROTECTED_READ_WORDS];

	/* The heap is anonymous memory, whose untouched pages are zero. */
	if (!((uintptr_t)start % page_bytes) && pagemap_find_interior(start)) {
		const char *touched = proc_find_touched(start, (const char *)range.end);

		if (touched != start)
			return (const word *)touched;
	}
	if (!proc_read_memory(words, start, count * sizeof(word)))
		return page_end;
	for (size_t i = 0; i < count; i++)
		scan_pointer(worker, words[i]);
	return range.start + count;
}

void scan_words(struct worker *worker, struct range range)
{
	while (range.start < range.end) {
		word pointer;

		if (!load_nofault(range.start, &pointer)) {
			range.start = scan_protected(worker, range);
			continue;
		}
		scan_pointer(worker, pointer);
		range.start++;
	}
}

/* It drops no range itself, or a rescan without memory might never end. */
void scan_range(struct worker *worker, struct range range)
{
	if (range.end - range.start > 2 && worker->top < worker->end)
		*worker->top++ = range;
	else
		scan_words(worker, range);
}

/* A pointer that has been looked up, while its mark is being prefetched. */
struct target {
	u8 *mark;
	const char *start;
	u32 bytes;
	enum layout layout;
};

/* Prefetches what the batch leads to in the collector's slabs, and marks the rest at once. */
static NOINLINE struct target *look_up_batch(struct worker *worker, const word *end,
					     struct target *next)
{
	for (const word *found = worker->found; found < end; found++) {
		word pointer = *found;
		const struct pagemap_entry *entry = collected_slab_at(pointer);
		const struct size_class *cls;
		struct target target;
		size_t slot;

		if (unlikely(!entry)) {
			scan_pointer(worker, pointer);
			continue;
		}
		cls = &classes[entry->cls];
		slot = class_slot_at(cls, pointer - entry->start);
		target = (struct target){ &entry->states[slot], entry->start + slot * cls->bytes,
					  cls->bytes, entry_get_layout(entry) };
		*next++ = target;
		/* The other workers write to the same lines of marks. */
		prefetch_to_write(target.mark);
		if (target.layout != LAYOUT_NO_POINTERS) {
			__builtin_prefetch(target.start);
			__builtin_prefetch(target.start + target.bytes - 1);
		}
	}
	return next;
}

static bool is_near(word pointer, const void *address)
{
	return (uintptr_t)pointer - (uintptr_t)address + NEAR_BYTES <= 2UL * NEAR_BYTES;
}

/* Whether the @count pointers at @pointers, which the block at @address holds, start a run. */
FAST_PATH bool should_follow_run(const struct worker *worker, const word *pointers, size_t count,
				 const void *address)
{
	/* The credit comes first, because it is the predictable condition. */
	return worker->run_credit_bytes && count &&
	       (is_near(pointers[0], address) || is_near(pointers[count - 1], address));
}

/*
 * Appends the words of @target that are within the heap to the batch of *@found_count pointers.
 * Returns false, with *@found_count unchanged, if a load faults or @target starts a run.
 */
FAST_PATH bool try_bypass_stack(struct worker *worker, const struct target *target,
				size_t *found_count, uintptr_t low, uintptr_t span)
{
	const word *at = (const word *)target->start;
	const word *end = (const word *)(target->start + target->bytes) - target->layout;
	size_t count = *found_count;

	do {
		word value;

		if (!load_nofault(at, &value))
			return false;
		worker->found[count] = value;
		count += (uintptr_t)value - low < span;
	} while (++at < end);
	if (should_follow_run(worker, worker->found + *found_count, count - *found_count,
			      target->start))
		return false;
	*found_count = count;
	return true;
}

/*
 * Marks the white blocks from @target to @end. Small ones are scanned into a new batch while that
 * has fewer than @bypass_limit pointers, and the others are pushed. Returns the end of that batch.
 */
static NOINLINE word *mark_targets(struct worker *worker, const struct target *target,
				   const struct target *end, size_t bypass_limit)
{
	const u8 white = worker->marking->white, black = worker->marking->black;
	const uintptr_t low = worker->marking->low, span = worker->marking->high - low;
	size_t found_count = 0, scanned_bytes = 0, leaf_bytes = 0;

	worker->marked.cross_slab_count += end - target;
	for (; target < end; target++) {
		if (load_relaxed(target->mark) != white)
			continue;
		store_relaxed(target->mark, black);
		if (target->layout == LAYOUT_NO_POINTERS) {
			leaf_bytes += target->bytes;
			continue;
		}
		scanned_bytes += target->bytes;
		if (likely(found_count < bypass_limit) && likely(target->bytes <= BYPASS_BYTES) &&
		    likely(target->layout != LAYOUT_CUSTOM) &&
		    try_bypass_stack(worker, target, &found_count, low, span))
			continue;
		if (target->bytes > BYPASS_BYTES)
			__builtin_prefetch(target->start + CACHE_LINE_BYTES);
		*worker->top++ = get_block_range(target->start, target->bytes, target->layout);
	}
	worker->marked.scanned_bytes += scanned_bytes;
	worker->marked.leaf_bytes += leaf_bytes;
	return worker->found + found_count;
}

/* Marks the batch up to @end, and returns the end of the next: empty if @bypass_limit is 0. */
static NOINLINE word *mark_batch(struct worker *worker, const word *end, size_t bypass_limit)
{
	struct target targets[ARRAY_SIZE(worker->found)];

	if (unlikely((size_t)(worker->end - worker->top) < ARRAY_SIZE(worker->found)))
		make_room(worker);
	if (worker->marking->space == SPACE_COLLECTOR)
		return mark_targets(worker, targets, look_up_batch(worker, end, targets),
				    bypass_limit);
	for (const word *found = worker->found; found < end; found++)
		scan_pointer(worker, *found);
	return worker->found;
}

static bool is_batch_full(const struct worker *worker, const word *found)
{
	return found >= worker->found + BATCH_POINTERS;
}

/* All that the tightest loop needs. */
struct local_slab {
	const char *start;
	size_t bytes, slot_bytes;
	u64 reciprocal;
	u8 *states;
	u8 white, black;
};

/* Returns the block that @pointer leads to if this has marked it, or else NULL. */
FAST_PATH word mark_local(const struct local_slab *slab, word pointer)
{
	size_t offset = pointer - slab->start, slot = offset * slab->reciprocal >> RECIPROCAL_SHIFT;
	bool is_aligned =
		__builtin_constant_p(slab->slot_bytes) && is_power_of_two(slab->slot_bytes);

	if (is_aligned)
		slot = offset / slab->slot_bytes;
	if (unlikely(load_relaxed(&slab->states[slot]) != slab->white))
		return NULL;
	store_relaxed(&slab->states[slot], slab->black);
	if (is_aligned) {
		pointer = ptr_align_down(pointer, slab->slot_bytes);
	} else if (unlikely(slot * slab->slot_bytes != offset)) {
		/* A branch, so that reading the next block does not wait for the multiplications.
		 */
		pointer = slab->start + slot * slab->slot_bytes;
		__asm__ volatile("" : "+r"(pointer));
	}
	if (!pointer)
		__builtin_unreachable();
	return pointer;
}

/*
 * Of two blocks that @parent leads to, returns the one to scan next and pushes the other.
 * @earlier is from the earlier field: it is next to a parent that was allocated before it.
 */
FAST_PATH word choose_next(word earlier, word later, const void *parent, word **nearby)
{
	if (!later)
		return earlier;
	if (later < (word)parent) {
		*(*nearby)++ = earlier;
		return later;
	}
	*(*nearby)++ = later;
	return earlier;
}

/*
 * Scans the block at @block, and the run that it starts within its slab. Returns the new end of the
 * batch. With a constant @slot_bytes and @word_count, the loop over a block's words is unrolled.
 */
FAST_PATH word *follow_run(struct worker *worker, const struct pagemap_entry *entry, word block,
			   word *found, size_t slot_bytes, size_t word_count)
{
	const struct marking *marking = worker->marking;
	const uintptr_t low = marking->low, span = marking->high - low;
	const struct local_slab slab = { entry->start,	entry->bytes,
					 slot_bytes,	classes[entry->cls].reciprocal,
					 entry->states, marking->white,
					 marking->black };
	word *nearby = worker->nearby;

	*nearby++ = NULL;
	for (size_t bytes = 0;; bytes += slot_bytes) {
		const word *words = (const word *)block;
		word next = NULL;

#pragma GCC unroll 4
		for (size_t i = word_count; i--;) {
			word pointer;

			if (!load_nofault(words + i, &pointer)) {
				scan_words(worker, (struct range){ words, words + i + 1 });
				break;
			}
			if ((uintptr_t)pointer - low >= span)
				continue;
			if (unlikely((size_t)(pointer - slab.start) >= slab.bytes))
				*found++ = pointer;
			else if ((pointer = mark_local(&slab, pointer)))
				next = choose_next(pointer, next, block, &nearby);
		}
		if (unlikely(is_batch_full(worker, found)))
			found = mark_batch(worker, found, 0);
		if (!next && !(next = *--nearby)) {
			worker->marked.scanned_bytes += bytes;
			worker->run_credit_bytes =
				min_size(sub_sat(worker->run_credit_bytes + bytes, MIN_RUN_BYTES),
					 MAX_RUN_CREDIT_BYTES);
			return found;
		}
		block = next;
	}
}

static size_t get_slot_word_count(const struct pagemap_entry *entry)
{
	return classes[entry->cls].bytes / sizeof(word) - entry_get_layout(entry);
}

/* follow_run(), specialized for the two smallest classes, where the loop overhead dominates. */
static NOINLINE word *scan_run(struct worker *worker, const struct pagemap_entry *entry, word block,
			       word *found)
{
	switch (get_slot_word_count(entry)) {
	case 1:
		return follow_run(worker, entry, block, found, 2 * sizeof(word), 1);
	case 2:
		return follow_run(worker, entry, block, found, 2 * sizeof(word), 2);
	case 3:
		return follow_run(worker, entry, block, found, 4 * sizeof(word), 3);
	case 4:
		return follow_run(worker, entry, block, found, 4 * sizeof(word), 4);
	default:
		return follow_run(worker, entry, block, found, classes[entry->cls].bytes,
				  get_slot_word_count(entry));
	}
}

/* Returns the slab for scan_run() if @range has all the pointers of one of its slots; or NULL. */
static const struct pagemap_entry *get_slab_to_follow(const struct worker *worker,
						      struct range range)
{
	const struct pagemap_entry *entry = collected_slab_at(range.start);
	const struct size_class *cls;
	size_t offset;

	if (!entry || worker->marking->space != SPACE_COLLECTOR ||
	    entry_get_layout(entry) > LAYOUT_PADDED)
		return NULL;
	cls = &classes[entry->cls];
	offset = (word)range.start - entry->start;
	return class_slot_at(cls, offset) * cls->bytes == offset &&
			       (size_t)(range.end - range.start) == get_slot_word_count(entry) ?
		       entry :
		       NULL;
}

/* With no branch, which would often be mispredicted. */
FAST_PATH word *append_if_within(word *found, word value, uintptr_t low, uintptr_t span)
{
	*found = value;
	return found + ((uintptr_t)value - low < span);
}

/* Appends to *@found the words that point into the @span bytes from @low. False after a fault. */
FAST_PATH bool filter_words(struct range range, word **found, uintptr_t low, uintptr_t span)
{
	const word *at = range.start;
	word a, b, c, d;

	for (; range.end - at >= 4; at += 4) {
		if (!load_nofault(at, &a) || !load_nofault(at + 1, &b) ||
		    !load_nofault(at + 2, &c) || !load_nofault(at + 3, &d))
			return false;
		if (min_size(min_size((uintptr_t)a - low, (uintptr_t)b - low),
			     min_size((uintptr_t)c - low, (uintptr_t)d - low)) >= span)
			continue;
		*found = append_if_within(*found, a, low, span);
		*found = append_if_within(*found, b, low, span);
		*found = append_if_within(*found, c, low, span);
		*found = append_if_within(*found, d, low, span);
	}
	for (; at < range.end; at++) {
		if (!load_nofault(at, &a))
			return false;
		*found = append_if_within(*found, a, low, span);
	}
	return true;
}

/*
 * Long ranges are mostly numbers, text or zeros. Returns the first group of @range that has an
 * unreadable word, or one whose high half could be that of a pointer. It leaves at least one word.
 */
static NOINLINE const word *skip_non_pointers(const struct marking *marking, struct range range)
{
	/* The sign bit is flipped, since SSE2 has only signed comparisons. No low half matches. */
	const u32 first = marking->low >> 32, count = ((marking->high - 1) >> 32) - first + 1;
	const u32x4 bias = { 0, first + INT32_MIN, 0, first + INT32_MIN };
	const word_pair limit = { INT32_MIN, (s32)(count + INT32_MIN), INT32_MIN,
				  (s32)(count + INT32_MIN) };
	const word *at = range.start;

	for (size_t left = min_size(range.end - at - 1, MAX_SKIP_WORDS) / SKIP_GROUP_WORDS; left;
	     left--, at += SKIP_GROUP_WORDS) {
		word_pair pair, matches = {};

#pragma GCC unroll 8
		for (size_t i = 0; i < SKIP_GROUP_WORDS; i += 2) {
			if (!load_pair_nofault(at + i, &pair))
				return at;
			matches |= (word_pair)((u32x4)pair - bias) < limit;
		}
		if (((u64x2)matches)[0] | ((u64x2)matches)[1])
			break;
	}
	return at;
}

static NOINLINE void scan_custom_block(struct worker *worker, const void *start)
{
	struct block block;

	if (collected_block_find(start, &block))
		worker->marking->scan_custom(worker, block.start, block.bytes, block.collected);
}

/* Scans from the top of the stack until the batch is full, or a range needs other treatment. */
static word *gather_batch(struct worker *worker, word *found)
{
	const uintptr_t low = worker->marking->low, span = worker->marking->high - low;
	struct range *top = worker->top, *const bottom = worker->bottom;

	do {
		struct range range = *--top, step = range;
		const struct pagemap_entry *entry;
		word *first = found;

		if (unlikely((uintptr_t)range.end - (uintptr_t)range.start >
			     STEP_WORDS * sizeof(word))) {
			if (!range.end) {
				worker->top = top;
				scan_custom_block(worker, range.start);
				return found;
			}
			step.start = range.start = skip_non_pointers(worker->marking, range);
			if (range.end - range.start > STEP_WORDS)
				top++->start = step.end = range.start + STEP_WORDS;
		}
		if (!filter_words(step, &found, low, span)) {
			worker->top = top - (step.end != range.end);
			scan_words(worker, range);
			return first;
		}
		if (should_follow_run(worker, first, found - first, step.start) &&
		    (entry = get_slab_to_follow(worker, step))) {
			worker->top = top;
			return scan_run(worker, entry, (word)step.start, first);
		}
	} while (!is_batch_full(worker, found) && top > bottom);
	worker->top = top;
	return found;
}

static bool has_work_to_spare(const struct worker *worker)
{
	return worker->top - worker->bottom > 1 ||
	       (worker->top > worker->bottom && range_is_long(*worker->bottom));
}

void scan_stack(struct worker *worker, const bool *needs_work)
{
	const size_t bypass_limit = ARRAY_SIZE(worker->found) - BYPASS_BYTES / sizeof(word);
	word *found = worker->found;

	while (worker->top > worker->bottom || found > worker->found) {
		bool is_sharing;

		while (!is_batch_full(worker, found) && worker->top > worker->bottom) {
			found = gather_batch(worker, found);
			if (load_relaxed(needs_work))
				break;
		}
		is_sharing = load_relaxed(needs_work);
		if (!worker->run_credit_bytes)
			worker->run_credit_bytes =
				++worker->run_probe_count % RUN_PROBE_INTERVAL == 0;
		/* Only the blocks on the stack can be shared. */
		found = mark_batch(worker, found, is_sharing ? 0 : bypass_limit);
		if (is_sharing && has_work_to_spare(worker))
			return;
	}
}
