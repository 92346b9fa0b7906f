// SPDX-License-Identifier: MIT
/*
 * A slab belongs to a thread, or is on one list of its bin. On the full list, and only there, its
 * @sweep_epoch equals gc.cycle.
 */
#include "gc/slabs.h"

#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "core/client.h"
#include "mark/mark.h"
#include "mark/roots.h"

/* A full slab is acquired again when this share of it has been freed early. */
#define REUSE_DIVISOR 4
/* From this size on, the unused end of a huge page is at most a sixteenth of the heap. */
#define THP_HEAP_BYTES (16 * HUGE_PAGE_BYTES)
/* Marks repeat after 255 collections, and one left in a dead slot would then revive it. */
#define CLEARING_CYCLES 128

struct bin {
	struct list unswept, swept, full;
};

static struct bin bins[(size_t)COLLECTED_KINDS * SMALL_CLASSES] SPARSE;
/* No bin below this has an unswept slab. */
static size_t sweep_cursor;

static struct bin *get_bin(enum collected kind, size_t cls)
{
	return &bins[(size_t)kind * SMALL_CLASSES + cls];
}

static size_t get_bin_count(void)
{
	return (size_t)gc.kind_count * SMALL_CLASSES;
}

static struct bin *get_slab_bin(const struct gc_slab *slab)
{
	return get_bin(entry_get_collected(pagemap_lookup(slab->span.start)), slab->cls);
}

static size_t get_span_bytes(size_t cls)
{
	return classes[cls].slab_bytes;
}

u64 slab_get_dead_slots(const struct gc_slab *slab, size_t first)
{
	size_t count = min_size(classes[slab->cls].slots - first, WORD_SLOTS), slot = 0;
	const u8 *states = slab->states + first;
	u64 live = 0;

#ifdef __SSE2__
	for (; slot + sizeof(__m128i) <= count; slot += sizeof(__m128i)) {
		__m128i some = _mm_loadu_si128((const __m128i *)(states + slot));

		live |= (u64)_mm_movemask_epi8(_mm_cmpeq_epi8(some, _mm_set1_epi8((char)gc.live)))
			<< slot;
	}
#endif
	for (; slot < count; slot++)
		live |= (u64)(states[slot] == gc.live) << slot;
	return ~live & low_bits(count);
}

/* Whether the page at @offset is in use, though no live slot touches it. */
static bool is_page_dead(const struct gc_slab *slab, size_t offset)
{
	const struct size_class *cls = &classes[slab->cls];
	size_t end = min_size(class_slot_at(cls, offset + page_bytes - 1) + 1, cls->slots);
	size_t first = min_size(class_slot_at(cls, offset), end);

	return !memchr(slab->states + first, gc.live, end - first) &&
	       !pages_count_unused_bytes(slab->span.pool->arena, slab->span.start + offset,
					 page_bytes);
}

static void mark_dead_pages_idle(const struct gc_slab *slab)
{
	for (size_t offset = 0; offset < get_span_bytes(slab->cls); offset += page_bytes) {
		size_t from = offset;

		while (offset < get_span_bytes(slab->cls) && is_page_dead(slab, offset))
			offset += page_bytes;
		client_mark_idle(slab->span.pool->arena, slab->span.start + from,
				 slab->span.start + offset);
	}
}

static size_t count_dead_slots(const struct gc_slab *slab)
{
	size_t dead = 0;

	for (size_t first = 0; first < classes[slab->cls].slots; first += WORD_SLOTS)
		dead += count_bits(slab_get_dead_slots(slab, first));
	return dead;
}

static void clear_dead_marks(struct gc_slab *slab)
{
	for (size_t slot = 0; slot < classes[slab->cls].slots; slot++)
		if (slab->states[slot] != gc.live && slab->states[slot] != gc.black)
			slab->states[slot] = MARK_NONE;
}

static void append_to_full(struct bin *bin, struct gc_slab *slab)
{
	slab->sweep_epoch = gc.cycle;
	list_append(&bin->full, &slab->link);
}

static struct gc_slab *pop_slab(struct list *list)
{
	struct gc_slab *slab = list_entry(list->first, struct gc_slab, link);

	if (slab)
		list_remove(list, &slab->link);
	return slab;
}

/* None of its pages is used. */
static void destroy_slab(struct gc_slab *slab)
{
	size_t bytes = get_span_bytes(slab->cls);

	pagemap_fill(slab->span.start, bytes,
		     &(struct pagemap_entry){ .start = slab->span.start,
					      .bytes = classes[slab->cls].bytes,
					      .kind = ENTRY_FREED });
	client_count_bytes(shards, -(ptrdiff_t)bytes);
	client_free_span(slab->span, bytes);
	meta_free(shards, slab);
}

static void sweep_slab(struct bin *bin, struct gc_slab *slab)
{
	size_t dead = count_dead_slots(slab);

	slab->freed_count = slab->next_slot = 0;
	if (dead * classes[slab->cls].bytes >= page_bytes)
		mark_dead_pages_idle(slab);
	if (dead == classes[slab->cls].slots) {
		gc.heap_bytes -= get_span_bytes(slab->cls);
		destroy_slab(slab);
	} else if (dead) {
		list_append(&bin->swept, &slab->link);
	} else {
		append_to_full(bin, slab);
	}
}

void slabs_sweep_locked(size_t heap_bytes)
{
	while (gc.heap_bytes > heap_bytes && sweep_cursor < get_bin_count()) {
		struct bin *bin = &bins[sweep_cursor];
		/* From the end, where the youngest are, which are the likeliest to be empty. */
		struct gc_slab *slab = list_entry(bin->unswept.last, struct gc_slab, link);

		if (slab) {
			list_remove(&bin->unswept, &slab->link);
			sweep_slab(bin, slab);
		} else {
			sweep_cursor++;
		}
	}
}

/* From one shard, so that any thread reuses the pages that another's garbage left. */
static struct gc_slab *create_slab(enum collected kind, size_t cls)
{
	size_t slots = classes[cls].slots, bytes = get_span_bytes(cls);
	struct gc_slab *slab;

	/* The garbage of other classes comes before new memory, once the heap has its full size. */
	slabs_sweep_locked(gc_get_sweep_target_locked(bytes));
	slab = gc_can_grow_locked(bytes) ? meta_alloc(shards, sizeof(*slab) + slots) : NULL;
	if (!slab)
		return NULL;
	*slab = (struct gc_slab){ .span = client_alloc_span(shards, bytes), .cls = cls };
	if (!slab->span.start) {
		meta_free(shards, slab);
		return NULL;
	}
	memset(slab->states, MARK_NONE, slots);
	pagemap_fill(slab->span.start, bytes,
		     &(struct pagemap_entry){ .start = slab->span.start,
					      .bytes = slots * classes[cls].bytes,
					      .states = slab->states,
					      .cls = cls,
					      .kind = ENTRY_CLIENT_SLAB,
					      .state = get_collected_state(kind) });
	client_count_bytes(shards, (ptrdiff_t)bytes);
	gc_add_range_locked(slab->span.start, bytes);
	return slab;
}

static bool mark_pages_used(const struct gc_slab *slab)
{
	struct page_request request = { .start = slab->span.start,
					.bytes = get_span_bytes(slab->cls) };

	if (gc.live_bytes + gc.allocated_bytes >= THP_HEAP_BYTES)
		request.block_bytes = classes[slab->cls].bytes;
	return !pages_count_unused_bytes(slab->span.pool->arena, request.start, request.bytes) ||
	       client_mark_used(slab->span.pool->arena, request);
}

struct gc_slab *gc_acquire_slab_locked(enum collected kind, size_t cls)
{
	struct bin *bin = get_bin(kind, cls);
	struct gc_slab *slab = pop_slab(&bin->swept);

	if (!slab && (slab = pop_slab(&bin->unswept)))
		slab->freed_count = slab->next_slot = 0;
	if (!slab)
		slab = create_slab(kind, cls);
	if (!slab)
		return NULL;
	if (mark_pages_used(slab))
		return slab;
	sweep_slab(bin, slab);
	return NULL;
}

void slab_release_unswept_locked(struct gc_slab *slab)
{
	struct bin *bin = get_slab_bin(slab);

	list_append(&bin->unswept, &slab->link);
	sweep_cursor = min_size(sweep_cursor, bin - bins);
}

void slab_release_partial_locked(struct gc_slab *slab)
{
	struct bin *bin = get_slab_bin(slab);
	struct list rest = bin->swept;

	bin->swept = (struct list){};
	list_append(&bin->swept, &slab->link);
	list_splice(&bin->swept, &rest);
}

static bool is_worth_reusing(const struct gc_slab *slab)
{
	return slab->freed_count * REUSE_DIVISOR >= classes[slab->cls].slots;
}

void slab_release_full_locked(struct gc_slab *slab)
{
	if (is_worth_reusing(slab))
		slab_release_unswept_locked(slab);
	else
		append_to_full(get_slab_bin(slab), slab);
}

void slab_free_slot_locked(struct gc_slab *slab, u8 *state)
{
	store_relaxed(state, MARK_NONE);
	slab->freed_count++;
	if (slab->sweep_epoch != gc.cycle || !is_worth_reusing(slab))
		return;
	slab->sweep_epoch = 0;
	list_remove(&get_slab_bin(slab)->full, &slab->link);
	slab_release_unswept_locked(slab);
}

void slabs_begin_marking_locked(void)
{
	roots_exclude_collector_table(bins, bins + ARRAY_SIZE(bins));
	/* Slabs are acquired in the same order each time, so survivors gather in the first. */
	for (struct bin *bin = bins; bin < bins + get_bin_count(); bin++) {
		if (bin->full.first || bin->swept.first) {
			list_splice(&bin->full, &bin->swept);
			list_splice(&bin->full, &bin->unswept);
			list_splice(&bin->unswept, &bin->full);
		}
		if (gc.cycle % CLEARING_CYCLES == 0)
			list_for_each_entry(slab, &bin->unswept, struct gc_slab, link)
				clear_dead_marks(slab);
	}
	sweep_cursor = 0;
}

/* Returns the bytes of its live slots, which it turns black. */
static size_t mark_root_slab(struct gc_slab *slab, enum collected kind)
{
	const struct size_class *cls = &classes[slab->cls];
	size_t bytes = 0;

	for (size_t slot = 0; slot < cls->slots; slot++) {
		size_t first = slot;

		for (; slot < cls->slots && load_relaxed(&slab->states[slot]) == gc.live; slot++)
			store_relaxed(&slab->states[slot], gc.black);
		bytes += (slot - first) * cls->bytes;
		if (slot > first && kind == COLLECTED_ROOT)
			mark_range(slab->span.start + first * cls->bytes,
				   slab->span.start + slot * cls->bytes);
	}
	return bytes;
}

static size_t mark_root_slabs(enum collected kind)
{
	size_t bytes = 0;

	for (size_t cls = 0; cls < SMALL_CLASSES; cls++)
		list_for_each_entry(slab, &get_bin(kind, cls)->unswept, struct gc_slab, link)
			bytes += mark_root_slab(slab, kind);
	return bytes;
}

struct marked slabs_mark_roots_locked(void)
{
	return (struct marked){ .scanned_bytes = mark_root_slabs(COLLECTED_ROOT),
				.leaf_bytes = mark_root_slabs(COLLECTED_ROOT_LEAF) };
}
