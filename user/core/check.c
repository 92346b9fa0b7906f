// SPDX-License-Identifier: MIT
/*
 * Each counter is recomputed from what it counts, with every lock held. That leaves other threads
 * free to use their caches and their mmap blocks, so the equations that involve those are checked
 * only while the process has one thread.
 */
#include "core/check.h"

#if KARENA_DEBUG

#include "arena/device.h"
#include "base/options.h"
#include "base/report.h"
#include "core/fork.h"
#include "core/init.h"
#include "core/lookup.h"
#include "core/medium.h"
#include "core/mmap_block.h"
#include "core/thread.h"
#include "core/tlsf_inline.h"

#define CHECK(condition, address)      \
	(likely(condition) ? (void)0 : \
			     die("heap check failed at %p: %s", (void *)(address), #condition))

/* What the walk of one shard has found. */
struct shard_totals {
	struct karena_usage stats[CLASS_COUNT];
	size_t partial_counts[SMALL_CLASSES], gap_bin_counts[GAP_BIN_COUNT];
	size_t client_span_bytes, host_bytes;
	size_t cached_slot_bytes;
};

struct mapping_totals {
	size_t block_count, bytes;
};

static size_t count_links(const struct list *list)
{
	const struct link *prev = NULL;
	size_t count = 0;

	for (const struct link *link = list->first; link; prev = link, link = link->next, count++)
		CHECK(link->prev == prev, link);
	CHECK(list->last == prev, list);
	return count;
}

static bool is_valid_state(u8 state)
{
	return state == KARENA_PAGE_ABSENT || (state & ~KARENA_PAGE_CLEAN) == KARENA_PAGE_USED ||
	       ((state & ~(KARENA_PAGE_CLEAN | KARENA_PAGE_AGE_MASK)) == KARENA_PAGE_IDLE &&
		(state & KARENA_PAGE_AGE_MASK & ~KARENA_PAGE_LAZY) <= KARENA_RELEASE_AGE);
}

static void check_chunk(const struct arena *arena, size_t index)
{
	const struct chunk *chunk = &arena->chunks[index];
	const u8 *states = arena->states + index * KARENA_CHUNK_PAGES;
	struct page_state_counts counts = pages_count_states(states, KARENA_CHUNK_PAGES);

	for (size_t page = 0; page < KARENA_CHUNK_PAGES; page++)
		CHECK(page < arena_chunk_pages(arena, index) ?
			      is_valid_state(load_relaxed(&states[page])) :
			      !states[page],
		      &states[page]);
	CHECK(counts.used == chunk->used_pages, chunk);
	CHECK(device.reclaims ? counts.idle <= chunk->idle_pages : counts.idle == chunk->idle_pages,
	      chunk);
	CHECK(device.reclaims ? counts.dirty <= chunk->dirty_pages :
				counts.dirty == chunk->dirty_pages,
	      chunk);
	CHECK(device.reclaims || !counts.idle || arena->hints[index], chunk);
	CHECK(chunk->used_pages + chunk->idle_pages <= KARENA_CHUNK_PAGES, chunk);
}

/* Returns the used pages. */
static size_t check_arena_group(const struct arena_group *group)
{
	size_t used_pages = 0, idle_pages[IDLE_KINDS] = { 0 }, chunk_counts[IDLE_KINDS] = { 0 };
	size_t dirty_pages = 0, dirty_chunk_count = 0;

	count_links(&group->arenas);
	list_for_each_entry(arena, &group->arenas, struct arena, link) {
		size_t arena_used_pages = 0, arena_idle_pages = 0;

		CHECK(arena->group == group && arena->entry->start == (uintptr_t)arena->start,
		      arena);
		for (size_t index = 0; index < chunk_count(arena_page_count(arena)); index++) {
			const struct chunk *chunk = &arena->chunks[index];

			check_chunk(arena, index);
			arena_used_pages += chunk->used_pages;
			dirty_pages += chunk->dirty_pages;
			dirty_chunk_count += !!chunk->dirty_pages;
			arena_idle_pages += chunk->idle_pages;
			idle_pages[chunk_get_idle_kind(chunk)] += chunk->idle_pages;
			chunk_counts[chunk_get_idle_kind(chunk)] += !!chunk->idle_pages;
		}
		CHECK(arena->used_pages == arena_used_pages, arena);
		CHECK(arena->idle_pages == arena_idle_pages, arena);
		used_pages += arena_used_pages;
	}
	CHECK(group->counts.used == used_pages && group->counts.dirty == dirty_pages, group);
	CHECK(count_links(&group->dirty_chunks) == dirty_chunk_count, group);
	for (enum idle_kind kind = 0; kind < IDLE_KINDS; kind++) {
		CHECK(group->counts.idle[kind] == idle_pages[kind], group);
		CHECK(count_links(&group->idle_chunks[kind]) == chunk_counts[kind], group);
		list_for_each_entry(chunk, &group->idle_chunks[kind], struct chunk, link)
			CHECK(chunk->idle_pages && chunk_get_idle_kind(chunk) == kind &&
				      chunk->arena->group == group,
			      chunk);
	}
	CHECK(!group->thp_arena || group->thp_arena->group == group, group);
	return used_pages;
}

static bool pages_are_used(const struct arena *arena, const char *start, const char *end)
{
	return start >= end || !pages_count_unused_bytes(arena, start, end - start);
}

/* @start and @end are page-aligned. */
static bool pages_are_unused(const struct arena *arena, const char *start, const char *end)
{
	return start >= end ||
	       pages_count_unused_bytes(arena, start, end - start) == (size_t)(end - start);
}

static bool test_bit(const u64 *bits, size_t index)
{
	return bits && bits[index / WORD_SLOTS] >> index % WORD_SLOTS & 1;
}

static bool is_taken(const struct slab *slab, size_t slot)
{
	if (slab->cls == CLASS_MIXED)
		return test_bit(slab_get_mixed_table(slab)->taken, slot);
	return slot < slab->slots && !test_bit(slab->free, slot) &&
	       !test_bit(slab_get_blocked(slab), slot);
}

/* In @slab or below. Slot by slot, unlike the code that it checks. */
static bool overlaps_taken_slot(const struct slab *slab, size_t from, size_t bytes)
{
	for (; slab; slab = slab->lower)
		for (size_t slot = from / classes[slab->cls].bytes;
		     slot * classes[slab->cls].bytes < from + bytes; slot++)
			if (is_taken(slab, slot))
				return true;
	return false;
}

/* Returns the bytes of its taken slots. */
static size_t check_layer(const struct slab *slab, struct shard_totals *totals)
{
	size_t bytes = classes[slab->cls].bytes, free_slots = 0, taken_bytes = 0;

	for (size_t slot = 0; slot < align_up(slab->slots, WORD_SLOTS); slot++) {
		const char *block = slab_get_slot_address(slab, slot);
		bool is_free = test_bit(slab->free, slot);
		bool is_blocked = test_bit(slab_get_blocked(slab), slot);

		CHECK(slab->is_lower || !slab->free[slot / WORD_SLOTS] ==
						!test_bit(&slab->free_words, slot / WORD_SLOTS),
		      slab);
		CHECK(is_free + is_blocked <= (slot < slab->slots), block);
		if (slot >= slab->slots)
			continue;
		CHECK(is_taken(slab, slot) || slab->states[slot] == SLOT_FREE, block);
		CHECK((slab->is_lower && is_free) ||
			      is_blocked == overlaps_taken_slot(slab->lower, slot * bytes, bytes),
		      block);
		free_slots += is_free;
		taken_bytes += is_taken(slab, slot) * bytes;
		if (is_taken(slab, slot) && load_relaxed(&slab->states[slot]) == SLOT_FREE)
			totals->cached_slot_bytes += bytes;
	}
	CHECK(slab->free_slots == (slab->is_lower ? 0 : free_slots), slab);
	totals->partial_counts[slab->cls] += !!slab->free_slots;
	totals->host_bytes += slab->is_host * slab->bytes;
	totals->stats[slab->cls].live_bytes += taken_bytes;
	return taken_bytes;
}

static void check_slab(const struct slab *top, struct shard_totals *totals)
{
	size_t lower_bytes = 0;

	for (size_t offset = 0; offset < top->bytes; offset += page_bytes) {
		const char *page = top->span.start + offset;
		const struct pagemap_entry *entry = pagemap_lookup(page);

		CHECK(entry->kind == ENTRY_SLAB && entry->start == top->span.start &&
			      entry->states == top->states && entry->cls == top->cls &&
			      entry->slots == top->slots &&
			      entry->inverse == classes[top->cls].inverse,
		      entry);
		CHECK(pages_are_used(top->arena, page, page + page_bytes) ==
			      overlaps_taken_slot(top, offset, page_bytes),
		      page);
	}
	for (const struct slab *layer = top->lower; layer; layer = layer->lower) {
		CHECK(layer->is_lower && layer->span.start == top->span.start &&
			      layer->bytes == top->bytes && layer->taken_bytes,
		      layer);
		CHECK(layer->taken_bytes == check_layer(layer, totals), layer);
		totals->stats[layer->cls].held_bytes += layer->taken_bytes;
		lower_bytes += layer->taken_bytes;
	}
	CHECK(!top->is_lower && top->taken_bytes == lower_bytes + check_layer(top, totals), top);
	totals->stats[top->cls].held_bytes += top->bytes - lower_bytes;
}

/* The gap at @index starts at @offset. Returns where it ends, and counts it if it is listed. */
static size_t check_gap(const struct slab *slab, size_t index, size_t offset, size_t *listed_count)
{
	size_t bytes = (size_t)slab_get_mixed_table(slab)->gaps[index].lines * CACHE_LINE_BYTES;
	const char *start = slab->span.start + offset;

	CHECK(offset + bytes <= MIXED_SLAB_BYTES, start);
	CHECK(pages_are_unused(slab->arena, ptr_align_up(start, page_bytes),
			       ptr_align_down(start + bytes, page_bytes)),
	      start);
	*listed_count += !!get_gap_bin(bytes);
	return offset + bytes;
}

static void check_gap_lists(const struct slab *slab, size_t listed_count,
			    struct shard_totals *totals)
{
	const struct gap *gaps = slab_get_mixed_table(slab)->gaps;

	for (size_t bin = 0; bin < GAP_BIN_COUNT; bin++) {
		size_t head = FIRST_GAP_HEAD + bin, prev = head;

		for (size_t index = gaps[head].next; index != head; index = gaps[prev = index].next)
			CHECK(index <= CELL_COUNT && (!index || is_taken(slab, index - 1)) &&
				      gaps[index].prev == prev && listed_count-- &&
				      get_gap_bin((size_t)gaps[index].lines * CACHE_LINE_BYTES) ==
					      bin,
			      &gaps[index]);
		CHECK(gaps[head].prev == prev, &gaps[head]);
		totals->gap_bin_counts[bin] += prev != head;
	}
	CHECK(!listed_count, slab);
}

/* Its blocks and gaps follow each other from its start to its end. */
static void check_mixed_slab(const struct slab *slab, struct shard_totals *totals)
{
	size_t listed_count = 0, offset = check_gap(slab, 0, 0, &listed_count);

	for (size_t cell = 0; cell < CELL_COUNT; cell++) {
		const char *block = slab_get_slot_address(slab, cell);
		size_t cls = slab_get_slot_class(slab, cell), bytes = classes[cls].bytes;
		struct block_ref ref;

		CHECK(is_taken(slab, cell) || slab->states[cell] == SLOT_FREE, block);
		if (!is_taken(slab, cell))
			continue;
		CHECK(block == slab->span.start + offset && class_is_medium(cls), block);
		CHECK(entry_read_slot(pagemap_lookup(block), block, &ref) &&
			      ref.states == slab->states && ref.slot == cell,
		      block);
		CHECK(pages_are_used(slab->arena, block, block + bytes), block);
		totals->stats[cls].live_bytes += bytes;
		totals->stats[cls].held_bytes += bytes;
		totals->cached_slot_bytes += ref.state == SLOT_FREE ? bytes : 0;
		offset = check_gap(slab, cell + 1, offset + bytes, &listed_count);
	}
	CHECK(offset == MIXED_SLAB_BYTES, slab);
	check_gap_lists(slab, listed_count, totals);
}

static void check_span(struct tlsf_pool *pool, const struct tlsf_block *block,
		       struct shard_totals *totals)
{
	char *start = pool->arena->start + (tlsf_payload_of(block) - pool->start) * SPAN_TAG_SCALE;
	size_t bytes = tlsf_block_bytes(block) * SPAN_TAG_SCALE;
	struct pagemap_entry *entry = pagemap_lookup(start);

	if (tlsf_is_free(block)) {
		CHECK(pages_are_unused(pool->arena, start, start + bytes), start);
		CHECK(large_get_span_start(entry) != start || entry->kind == ENTRY_FREED, start);
	} else if (entry->start == start && entry->kind == ENTRY_SLAB) {
		const struct slab *slab = entry_get_slab(entry);

		CHECK(slab->span.pool == pool && slab->arena == pool->arena &&
			      slab->shard == arena_get_shard(pool->arena),
		      slab);
		CHECK(bytes - slab->bytes <= SPAN_UNIT_BYTES, slab);
		(slab->cls == CLASS_MIXED ? check_mixed_slab : check_slab)(slab, totals);
	} else if (large_get_span_start(entry) == start && entry->kind == ENTRY_LARGE) {
		const char *end = large_get_pages_end(entry, entry->bytes);

		CHECK(entry->pool == pool && end <= start + bytes, start);
		CHECK(pages_are_used(pool->arena, start, end), start);
		CHECK(pages_are_unused(pool->arena, end, start + bytes), start);
		CHECK(pagemap_find_interior(entry->start + entry->bytes - 1) == entry, start);
		totals->stats[CLASS_LARGE].live_bytes += entry->bytes;
		totals->stats[CLASS_LARGE].held_bytes += entry->bytes;
	} else {
		/* Clients allocate whole units, and TLSF may add a remainder too small to split. */
		totals->client_span_bytes += align_down(bytes, PAGEMAP_UNIT_BYTES);
	}
}

/* Returns the number of free blocks. @totals is NULL unless the blocks stand for spans. */
static size_t check_tlsf_pool(struct tlsf_pool *pool, struct shard_totals *totals)
{
	const struct tlsf_block *block = tlsf_block_of(pool->start),
				*end = tlsf_block_of(pool->end);
	bool is_prev_free = false;
	size_t free_count = 0;

	for (; block != end; is_prev_free = tlsf_is_free(block), block = tlsf_block_after(block)) {
		const char *start = (const char *)block, *after = (char *)tlsf_block_after(block);
		const char *low = ptr_align_up(start + TLSF_AFTER_BYTES, page_bytes);
		const char *high = ptr_align_down(after - TLSF_BEFORE_BYTES, page_bytes);

		CHECK(tlsf_block_bytes(block) >= TLSF_MIN_BYTES && after <= (const char *)end,
		      block);
		CHECK(!(block->tag & TLSF_TAG_PREV_FREE) == !is_prev_free, block);
		if (tlsf_is_free(block)) {
			CHECK(!is_prev_free, block);
			CHECK(*tlsf_word_before(tlsf_block_after(block)) == tlsf_block_bytes(block),
			      block);
			CHECK(pages_are_used(pool->arena, start, start + TLSF_AFTER_BYTES), block);
			CHECK(pages_are_used(pool->arena, after - TLSF_BEFORE_BYTES, after), block);
			CHECK(pages_are_unused(pool->arena, low, high), block);
			free_count++;
		} else {
			CHECK(pages_are_used(pool->arena, start, after), block);
		}
		if (totals)
			check_span(pool, block, totals);
	}
	CHECK(end->tag == (is_prev_free ? TLSF_TAG_PREV_FREE : 0), end);
	return free_count;
}

static void check_tlsf_heap(const struct shard *shard, const struct tlsf_heap *heap,
			    struct shard_totals *totals)
{
	size_t free_count = 0, arena_bytes = 0;

	count_links(&heap->pools);
	list_for_each_entry(pool, &heap->pools, struct tlsf_pool, link) {
		CHECK(pool->heap == heap && pool->arena->group == &shard->pages, pool);
		arena_bytes += pool->arena->bytes;
		free_count += check_tlsf_pool(pool, totals);
	}
	CHECK(heap->arena_bytes == arena_bytes, heap);
	for (unsigned int bin = 0; bin < TLSF_BIN_COUNT; bin++) {
		const struct tlsf_block *prev = NULL, *block = heap->tlsf.bins[bin];

		CHECK(tlsf_bin_bits_are_valid(&heap->tlsf, bin), &heap->tlsf.bins[bin]);
		for (; block; prev = block, block = (const struct tlsf_block *)block->next)
			CHECK(tlsf_is_free(block) && block->prev == (uintptr_t)prev &&
				      tlsf_bin_of(tlsf_block_bytes(block)) == bin && free_count--,
			      block);
	}
	CHECK(!free_count, heap);
}

static void check_cached_slot(const struct slab *slab, size_t slot)
{
	CHECK(is_taken(slab, slot) && slab->states[slot] == SLOT_FREE,
	      slab_get_slot_address(slab, slot));
}

/* Returns its bytes. */
static size_t check_slot_set(const struct slot_set *set)
{
	for (u64 bits = set->bits; bits; bits &= bits - 1)
		check_cached_slot(set->slab, set->states - set->slab->states + lowest_bit(bits));
	return slot_set_count(set) * classes[slot_set_get_class(set)].bytes;
}

/* Returns the bytes of the slots that are in thread caches. */
static size_t check_shard(const struct shard *shard)
{
	struct shard_totals totals = { .stats[CLASS_LARGE] = { shard->client_bytes,
							       shard->client_bytes } };
	size_t queued_bytes = 0;

	check_tlsf_heap(shard, &shard->meta, NULL);
	check_tlsf_heap(shard, &shard->spans, &totals);
	if (shard == shards)
		check_tlsf_heap(shard, &huge_spans, &totals);
	CHECK(shard->client_span_bytes == totals.client_span_bytes, shard);
	for (size_t cls = 0; cls <= CLASS_LARGE; cls++) {
		CHECK(shard->stats[cls].live_bytes == totals.stats[cls].live_bytes,
		      &shard->stats[cls]);
		CHECK(shard->stats[cls].held_bytes == totals.stats[cls].held_bytes,
		      &shard->stats[cls]);
	}
	for (size_t cls = 0; cls < SMALL_CLASSES; cls++) {
		const struct list *partial = shard->partial[cls];

		CHECK(count_links(partial) + count_links(partial + 1) == totals.partial_counts[cls],
		      shard);
		for (size_t i = 0; i < ARRAY_SIZE(shard->partial[cls]); i++)
			list_for_each_entry(slab, &partial[i], struct slab, link)
				CHECK(slab->cls == cls && slab->shard == shard &&
					      slab->free_slots && slab->is_sparse == i,
				      slab);
	}
	for (size_t bin = 0; bin < GAP_BIN_COUNT; bin++)
		CHECK(count_links(&shard->gap_bins[bin]) == totals.gap_bin_counts[bin] &&
			      test_bit(&shard->gap_mask, bin) == !!totals.gap_bin_counts[bin],
		      &shard->gap_bins[bin]);
	CHECK(shard->host_bytes == totals.host_bytes, shard);
	list_for_each_entry(slab, &shard->hosts, struct slab, host_link)
		totals.host_bytes -= slab->is_host * slab->is_sparse * slab->bytes;
	CHECK(!totals.host_bytes, shard);
	for (size_t i = 0; i < shard->remote_frees.count; i++)
		queued_bytes += check_slot_set(&shard->remote_frees.sets[i]);
	CHECK(shard->cached.small_bytes == queued_bytes, shard);
	return totals.cached_slot_bytes - queued_bytes;
}

static void check_tcache(const struct tcache *tcache)
{
	size_t capacity_bytes = tcache->flush_capacity_bytes + tcache->remote_capacity_bytes +
				tcache->large_capacity_bytes;
	size_t flush_bytes = 0, large_bytes = 0;

	for (size_t cls = 0; cls < SMALL_CLASSES; cls++) {
		const struct tcache_bin *bin = &tcache->bins[cls];

		CHECK(tcache->bottom[cls] <= tcache->top[cls] &&
			      tcache->top[cls] <= tcache->end[cls] + !single_threaded() &&
			      bin->stack <= tcache->bottom[cls] &&
			      tcache->end[cls] <= bin->stack + bin->stack_slots &&
			      tcache->end[cls] - tcache->bottom[cls] <= bin->capacity &&
			      bin->capacity <= bin->stack_slots,
		      bin);
		capacity_bytes += bin->capacity * tcache_get_slot_charge(cls);
		for (const struct slot *slot = tcache->bottom[cls]; slot < tcache->top[cls];
		     slot++) {
			struct block_ref ref = block_lookup(slot->block);

			CHECK(ref.states && ref.cls == cls && ref.states + ref.slot == slot->state,
			      slot);
			check_cached_slot(states_get_slab(ref.states), ref.slot);
		}
	}
	for (size_t i = 0; i < tcache->complete_count; i++)
		flush_bytes += check_slot_set(&tcache->complete[i]);
	for (size_t i = 0; i < tcache->pending_count; i++)
		flush_bytes += check_slot_set(&tcache->pending[tcache->pending_classes[i]]);
	for (size_t i = 0; i < U8X16_COUNT; i++) {
		const struct pagemap_entry *block = tcache->large_cache.blocks[i];
		size_t units = tcache->large_cache.units[i];

		CHECK(!units || (block->kind == ENTRY_LARGE && block->state == SLOT_FREE &&
				 block->bytes / SPAN_UNIT_BYTES == units),
		      block);
		large_bytes += units ? block->bytes : 0;
	}
	CHECK(tcache->cached.small_bytes == flush_bytes &&
		      flush_bytes <= tcache->flush_capacity_bytes,
	      tcache);
	CHECK(tcache->cached.large_bytes == large_bytes &&
		      large_bytes <= tcache->large_capacity_bytes,
	      tcache);
	CHECK(tcache->capacity_bytes == capacity_bytes, tcache);
	CHECK(capacity_bytes <= TCACHE_BASE_BYTES + tcache->quota_bytes, tcache);
}

static bool is_in_arena(const void *address)
{
	for (u32 i = 0; i < get_shard_count(); i++)
		list_for_each_entry(arena, &shards[i].pages.arenas, struct arena, link)
			if (arena_contains(arena, address))
				return true;
	return false;
}

static void count_mapping(struct pagemap_entry *entry, void *context)
{
	struct mapping_totals *found = context;

	if (entry->kind == ENTRY_MMAP ||
	    (entry->kind == ENTRY_CLIENT_RANGE && !is_in_arena(entry->start))) {
		found->block_count++;
		found->bytes += entry->bytes;
	} else {
		CHECK(entry->kind == ENTRY_FREED || is_in_arena(entry->start), entry);
	}
}

static void check_process_totals(size_t used_pages, size_t cached_slot_bytes)
{
	struct thread_totals totals = threads_get_totals_locked();
	struct mapping_totals found = { 0 };
	size_t expected_charged_pages = 0;

	pagemap_for_each(count_mapping, &found);
	CHECK(mmap_stats.block_count == found.block_count, &mmap_stats);
	CHECK(shards[0].stats[CLASS_MMAP].live_bytes == found.bytes, &mmap_stats);
	for (u32 i = 0; i < get_shard_count(); i++)
		expected_charged_pages += shards[i].pages.charged_pages;
	CHECK(charged_pages == expected_charged_pages, shards);
	CHECK(!options.limit_bytes || charged_pages == used_pages, shards);
	used_pages += found.bytes >> page_shift;
	CHECK(pages_get_totals().used == used_pages, shards);
	CHECK(tcache_budget.quota_bytes == totals.quota_bytes, &tcache_budget);
	CHECK(tcache_budget.holder_count == totals.holder_count, &tcache_budget);
	CHECK(totals.cached_bytes == cached_slot_bytes + thread_tcache->cached.large_bytes, shards);
}

void karena_debug_check_heap(void)
{
	size_t used_pages = 0, cached_slot_bytes = 0;

	heap_init();
	/* threads_lock also keeps a scan off the caller's cache. */
	heap_lock_all();
	for (const struct shard *shard = shards; shard < shards + get_shard_count(); shard++) {
		used_pages += check_arena_group(&shard->pages);
		cached_slot_bytes += check_shard(shard);
	}
	check_tcache(thread_tcache);
	CHECK(load_relaxed(&tcache_budget.quota_bytes) <= TCACHE_BUDGET_BYTES, &tcache_budget);
	if (single_threaded())
		check_process_totals(used_pages, cached_slot_bytes);
	heap_unlock_all();
}

#endif /* KARENA_DEBUG */
