// SPDX-License-Identifier: MIT
/*
 * Each refill doubles its bin up to the longest refill. A bin grows beyond that only if it has
 * both overflowed and run empty, which shows that a longer one would be reused.
 *
 * A thread that frees much more than it allocates is finishing something, and may sleep next,
 * while its cached blocks would pin pages that are otherwise free. So once the net frees exceed
 * half the capacity, the cache is drained, and closed until the thread allocates again.
 */
#include "core/tcache.h"

#include <string.h>

#include "base/assert.h"
#include "core/central.h"
#include "core/remote_free.h"

/* A bin's first capacity: within one page, so that a class that is hardly used stays small. */
#define FIRST_BIN_BYTES (4 * KIB)
#define FIRST_BIN_SLOTS 8
#define FLUSH_SET_BYTES (4UL * TCACHE_SLOT_MIN_BYTES)
#define QUEUE_STEP_BYTES (REMOTE_FREE_QUEUE_BYTES / 16)

static_assert(offsetof(struct slab, states) >= WORD_SLOTS, "a set reaches no other slab's states");
static_assert(sizeof(struct slot) == KARENA_CACHE_SLOT_BYTES &&
	      offsetof(struct tcache, bottom) == offsetof(struct tcache, top[SMALL_CLASSES]));
static_assert(BIN_MAX_SLOTS <= KARENA_MAX_CACHE_SLOTS &&
	      LARGE_CACHE_BYTES >= LARGE_CACHE_MAX_BLOCK_BYTES);

struct tcache_budget tcache_budget CACHE_ALIGNED;

void tcache_init(struct tcache *tcache, struct shard *shard)
{
	*tcache = (struct tcache){ .owner_id = shard_get_owner_id(shard),
				   .shard = shard,
				   .cached.stacks = (uintptr_t)tcache->top,
				   .free_countdown = TCACHE_CLOCK_FREES };
}

void tcache_destroy_locked(struct tcache *tcache)
{
	ASSERT(!tcache->capacity_bytes && !tcache->quota_bytes);
	for (size_t cls = 0; cls < SMALL_CLASSES; cls++)
		meta_free_locked(tcache->shard, tcache->bins[cls].stack);
}

/* In steps of the base, so that few charges touch the shared counters. */
static size_t get_quota_for(size_t capacity_bytes)
{
	return align_up(sub_sat(capacity_bytes, TCACHE_BASE_BYTES), 4 * TCACHE_BASE_BYTES);
}

/* Returns false, with no change, if the budget cannot cover an increase. */
static bool set_quota(struct tcache *tcache, size_t bytes)
{
	size_t total = load_relaxed(&tcache_budget.quota_bytes),
	       delta = bytes - tcache->quota_bytes;

	if (!delta)
		return true;
	do {
		if (total + delta > TCACHE_BUDGET_BYTES) {
			if (!load_relaxed(&tcache_budget.is_exhausted) &&
			    (!tcache->quota_bytes || bytes <= tcache_get_fair_quota()))
				store_relaxed(&tcache_budget.is_exhausted, true);
			return false;
		}
	} while (!try_cmpxchg(&tcache_budget.quota_bytes, &total, total + delta));
	if (!bytes || !tcache->quota_bytes)
		counter_add(&tcache_budget.holder_count, bytes ? 1 : -1);
	store_relaxed(&tcache->quota_bytes, bytes);
	return true;
}

static bool tcache_try_charge(struct tcache *tcache, size_t bytes)
{
	size_t quota_bytes = get_quota_for(tcache->capacity_bytes + bytes);

	/* A cached block could pin an arena that the program needs unmapped. */
	if (bytes > tcache->credit_bytes || unlikely(load_relaxed(&arena_refusal_ms)))
		return false;
	if (quota_bytes > tcache->quota_bytes && !set_quota(tcache, quota_bytes))
		return false;
	store_relaxed(&tcache->capacity_bytes, tcache->capacity_bytes + bytes);
	tcache->credit_bytes -= bytes;
	return true;
}

static void count_miss(struct tcache *tcache)
{
	tcache->credit_bytes =
		min_size(tcache->credit_bytes + TCACHE_MISS_BYTES, TCACHE_BUDGET_BYTES / 2);
}

static void free_complete_sets(struct tcache *tcache)
{
	remote_free_flush(tcache->shard, tcache->complete, tcache->complete_count);
	tcache->complete_count = 0;
}

/* @cls is that of @set. Returns the number of slots. */
static size_t count_overflow(struct tcache *tcache, size_t cls, const struct slot_set *set)
{
	struct tcache_bin *bin = &tcache->bins[cls];
	size_t count = slot_set_count(set);

	bin->overflow_count = min_size(bin->overflow_count + count, 2UL * BIN_MAX_SLOTS);
	return count;
}

/* Counts the slots of the complete sets as having overflowed their bins, and frees them. */
static void flush_complete_sets(struct tcache *tcache)
{
	size_t bytes = 0;

	for (size_t i = 0; i < tcache->complete_count; i++) {
		const struct slot_set *set = &tcache->complete[i];
		size_t cls = slot_set_get_class(set);

		bytes += count_overflow(tcache, cls, set) * classes[cls].bytes;
		if (set->slab->shard != tcache->shard)
			tcache->bins[cls].victim_id = shard_get_owner_id(set->slab->shard);
	}
	tcache->cached.small_bytes -= bytes;
	tcache->net_freed_bytes += bytes;
	free_complete_sets(tcache);
}

static void empty_flush_buffer(struct tcache *tcache)
{
	for (; tcache->pending_count; tcache->pending_count--) {
		struct slot_set *set =
			&tcache->pending[tcache->pending_classes[tcache->pending_count - 1]];

		if (tcache->complete_count == FLUSH_BUFFER_SETS)
			flush_complete_sets(tcache);
		tcache->complete[tcache->complete_count++] = *set;
		set->states = NULL;
	}
	flush_complete_sets(tcache);
}

/* The slot may be in any layer of its span. */
static struct slab *get_slot_slab(const struct slot *slot, size_t cls)
{
	const struct pagemap_entry *entry = pagemap_lookup(slot->block);
	size_t offset = (char *)slot->block - entry->start;

	if (load_relaxed(&entry->cls) == CLASS_MIXED)
		return entry_get_slab(entry);
	return states_get_slab(slot->state - class_slot_at(&classes[cls], offset));
}

/* Frees all but the newest @slots of a bin, and leaves it room for no more than that. */
static void truncate_bin(struct tcache *tcache, size_t cls, size_t slots)
{
	struct slot *slot = tcache->bottom[cls], *top = load_acquire(&tcache->top[cls]);
	struct slot *bottom = top > slot + slots ? top - slots : slot;

	store_relaxed(&tcache->bottom[cls], bottom);
	if (tcache->end[cls] > bottom + slots || tcache->end[cls] < bottom)
		store_relaxed(&tcache->end[cls], bottom + slots);
	/* Neighbours on a stack are often so in their slab. */
	while (slot < bottom) {
		struct slot_set set = slot_set_create(get_slot_slab(slot, cls), slot->state);

		for (slot++;
		     slot < bottom && (uintptr_t)slot->state - (uintptr_t)set.states < WORD_SLOTS;
		     slot++)
			set.bits |= 1ULL << (slot->state - set.states);
		tcache->complete[tcache->complete_count++] = set;
		if (tcache->complete_count == FLUSH_BUFFER_SETS)
			free_complete_sets(tcache);
	}
}

static void drain(struct tcache *tcache)
{
	empty_flush_buffer(tcache);
	for (size_t cls = 0; cls < SMALL_CLASSES; cls++)
		if (tcache->end[cls] != tcache->bottom[cls])
			truncate_bin(tcache, cls, 0);
	free_complete_sets(tcache);
	tcache->is_drained = true;
}

/* A set can pin a page however few its bytes, so each counts for something. */
static bool is_flush_buffer_full(const struct tcache *tcache)
{
	return max_size(tcache->cached.small_bytes,
			(tcache->pending_count + tcache->complete_count) * FLUSH_SET_BYTES) >
	       tcache->flush_capacity_bytes;
}

bool tcache_append(struct tcache *tcache, size_t cls, struct slot_set set)
{
	if (tcache->pending[cls].states)
		tcache->complete[tcache->complete_count++] = tcache->pending[cls];
	else
		tcache->pending_classes[tcache->pending_count++] = cls;
	tcache->pending[cls] = set;
	tcache->cached.small_bytes += classes[cls].bytes;
	return tcache->complete_count == FLUSH_BUFFER_SETS || is_flush_buffer_full(tcache);
}

void tcache_flush(struct tcache *tcache)
{
	size_t growth = min_size(max_size(tcache->flush_capacity_bytes, TCACHE_BASE_BYTES / 2),
				 FLUSH_MAX_BYTES - tcache->flush_capacity_bytes);

	count_miss(tcache);
	if (is_flush_buffer_full(tcache))
		empty_flush_buffer(tcache);
	else
		flush_complete_sets(tcache);
	if (growth && tcache_try_charge(tcache, growth))
		tcache->flush_capacity_bytes += growth;
	if (!tcache->is_drained &&
	    tcache->net_freed_bytes > tcache->capacity_bytes / 2 + tcache->flush_capacity_bytes)
		drain(tcache);
}

static size_t get_max_refill_slots(size_t cls)
{
	return min_size((u32)REFILL_MAX_BYTES / classes[cls].bytes, REFILL_MAX_SLOTS);
}

static size_t choose_capacity(const struct tcache_bin *bin, size_t cls)
{
	size_t capacity = bin->capacity, run_slots = capacity + bin->overflow_count;

	if (!capacity)
		return clamp_size((u32)FIRST_BIN_BYTES / classes[cls].bytes, 1, FIRST_BIN_SLOTS);
	if (!bin->overflow_count || capacity < get_max_refill_slots(cls) / 4)
		return max_size(capacity, min_size(2 * capacity, get_max_refill_slots(cls)));
	/* No bin could hold the run of frees. */
	if (run_slots > BIN_MAX_SLOTS || run_slots * classes[cls].bytes > TCACHE_BUDGET_BYTES)
		return max_size(capacity, get_max_refill_slots(cls));
	return min_size(capacity + min_size(capacity, 2UL * bin->overflow_count), BIN_MAX_SLOTS);
}

/* The bin is empty, so there is nothing to copy. Without memory or budget it stays as it is. */
static void grow_bin_locked(struct tcache *tcache, size_t cls)
{
	struct tcache_bin *bin = &tcache->bins[cls];
	size_t capacity = choose_capacity(bin, cls);
	size_t charge = (capacity - bin->capacity) * tcache_get_slot_charge(cls);

	if (!charge || !tcache_try_charge(tcache, charge))
		return;
	if (capacity > bin->stack_slots) {
		/* A short stack has room for the next two doublings. */
		size_t slots = capacity <= FIRST_BIN_SLOTS ? 4 * capacity : capacity;
		struct slot *stack =
			meta_alloc_locked(tcache->shard, slots * sizeof(*stack), TLSF_ALIGN);

		if (!stack) {
			store_relaxed(&tcache->capacity_bytes, tcache->capacity_bytes - charge);
			return;
		}
		meta_free_locked(tcache->shard, bin->stack);
		bin->stack = stack;
		bin->stack_slots = slots;
	}
	bin->capacity = capacity;
}

/* Moves the slots of @set into their bin, as far as it has room, and frees the rest. */
static void collect_set_locked(struct tcache *tcache, struct slot_set set)
{
	size_t cls = slot_set_get_class(&set), base = set.states - set.slab->states;
	struct slot *top = tcache->top[cls];

	for (; set.bits && top < tcache->end[cls]; set.bits ^= 1ULL << highest_bit(set.bits))
		*top++ = (struct slot){ slab_get_slot_address(set.slab,
							      base + highest_bit(set.bits)),
					set.states + highest_bit(set.bits) };
	tcache->top[cls] = top;
	if (!set.bits)
		return;
	count_overflow(tcache, cls, &set);
	central_free_locked(&set);
}

/* Empties and opens the shard's queue. Each time that it has refused slots, it doubles. */
static void collect_remote_frees_locked(struct tcache *tcache)
{
	struct remote_free_queue *queue = &tcache->shard->remote_frees;
	size_t growth = min_size(max_size(queue->capacity_bytes, 2 * QUEUE_STEP_BYTES),
				 REMOTE_FREE_QUEUE_BYTES - queue->capacity_bytes);

	for (size_t i = queue->count; i--;)
		collect_set_locked(tcache, queue->sets[i]);
	if (queue->has_remote_frees && growth && tcache_try_charge(tcache, growth)) {
		tcache->remote_capacity_bytes += growth;
		queue->capacity_bytes += growth;
	}
	queue->count = 0;
	queue->is_open = true;
	queue->has_remote_frees = false;
	store_relaxed(&tcache->shard->cached.small_bytes, 0);
}

/* Locks the shard and opens the bin. Returns how many slots to take: 0 with nothing locked. */
static size_t begin_refill(struct tcache *tcache, size_t cls)
{
	struct tcache_bin *bin = &tcache->bins[cls];
	size_t count;

	count_miss(tcache);
	/* What the thread has just freed is the best memory to reuse. */
	if (tcache->pending[cls].states)
		empty_flush_buffer(tcache);
	if (!shard_lock_unless_forking(tcache->shard))
		return 0;
	grow_bin_locked(tcache, cls);
	tcache->bottom[cls] = tcache->top[cls] = bin->stack;
	tcache->end[cls] = bin->stack + bin->capacity;
	/* Half, to leave room for frees, if there have been any. */
	count = min_size(bin->overflow_count ? (bin->capacity + 1) / 2 : bin->capacity,
			 get_max_refill_slots(cls));
	bin->overflow_count = 0;
	if (!count)
		shard_unlock(tcache->shard);
	return count;
}

/* The slots that the thread has freed into another shard may have no other taker. */
static size_t steal_slots(struct tcache *tcache, size_t cls, size_t count)
{
	struct shard *victim_shard = &shards[tcache->bins[cls].victim_id - 1];

	if (!lock_try(&victim_shard->pages.lock))
		return 0;
	count = central_steal_locked(victim_shard, cls, tcache->bottom[cls], count);
	shard_unlock(victim_shard);
	if (!count)
		tcache->bins[cls].victim_id = 0;
	return count;
}

bool tcache_refill(struct tcache *tcache, size_t cls, bool may_take_slabs)
{
	size_t count = begin_refill(tcache, cls), taken;
	struct shard *shard = tcache->shard;

	if (!count)
		return false;
	ASSERT(tcache_bin_is_empty(tcache, cls));
	if (shard->remote_frees.count || shard->remote_frees.has_remote_frees)
		collect_remote_frees_locked(tcache);
	taken = tcache->top[cls] - tcache->bottom[cls];
	if (!taken && tcache->bins[cls].victim_id && !central_get_first(shard, cls) &&
	    !medium_has_gap(shard, cls))
		taken = steal_slots(tcache, cls, may_take_slabs ? count : 1);
	if (!taken && may_take_slabs)
		taken = central_alloc_locked(shard, cls, tcache->bottom[cls], count);
	shard_unlock(shard);
	tcache->top[cls] = tcache->bottom[cls] + taken;
	tcache->net_freed_bytes =
		tcache->is_drained ?
			0 :
			sub_sat(tcache->net_freed_bytes, max_size(taken, 1) * classes[cls].bytes);
	tcache->is_drained = false;
	return taken;
}

/* A miss after a free doubles the capacity. */
static void grow_large_cache(struct tcache *tcache)
{
	size_t growth = min_size(max_size(tcache->large_capacity_bytes, tcache->large_freed_bytes),
				 LARGE_CACHE_BYTES - tcache->large_capacity_bytes);

	count_miss(tcache);
	if (tcache->large_freed_bytes && growth && tcache_try_charge(tcache, growth))
		tcache->large_capacity_bytes += growth;
}

void *tcache_alloc_large(struct tcache *tcache, size_t bytes, size_t align)
{
	struct pagemap_entry *block;

	bytes = large_get_usable_bytes(bytes, align);
	tcache->large_run_bytes = 0;
	if (bytes > LARGE_CACHE_MAX_BLOCK_BYTES)
		block = large_cache_take_spare(tcache->shard, bytes, align);
	else if ((block = large_cache_take(&tcache->large_cache, bytes, align)))
		tcache->cached.large_bytes -= bytes;
	if (block) {
		tcache->has_large_hit = true;
		block->state = tcache->owner_id;
		return block->start;
	}
	if (bytes <= LARGE_CACHE_MAX_BLOCK_BYTES)
		grow_large_cache(tcache);
	return NULL;
}

void tcache_free_large(struct tcache *tcache, struct pagemap_entry *block)
{
	struct large_cache *cache = &tcache->large_cache;
	size_t bytes = block->bytes;
	bool is_reusable =
		bytes <= LARGE_CACHE_ANY_SIZE_BYTES || bytes == tcache->large_freed_bytes;

	tcache->large_freed_bytes = bytes;
	tcache->large_run_bytes += bytes;
	if (is_reusable && tcache->large_run_bytes == bytes && large_cache_accepts_spare(block))
		return large_cache_set_spare(tcache->shard, block);
	/* A run of frees that it cannot hold leaves it empty. */
	if (tcache->large_run_bytes > tcache->large_capacity_bytes) {
		is_reusable = false;
		while (tcache->cached.large_bytes && tcache->large_run_bytes > bytes)
			tcache->cached.large_bytes -= large_cache_evict(cache);
	}
	if (!is_reusable || bytes > LARGE_CACHE_MAX_BLOCK_BYTES)
		return remote_free_large(block);
	while (tcache->cached.large_bytes + bytes > tcache->large_capacity_bytes ||
	       !large_cache_insert(cache, block))
		tcache->cached.large_bytes -= large_cache_evict(cache);
	tcache->cached.large_bytes += bytes;
}

static void shrink_shard_share(struct tcache *tcache, size_t halves)
{
	size_t bytes = align_down(tcache->remote_capacity_bytes / 2 * halves, QUEUE_STEP_BYTES);
	struct shard *shard = tcache->shard;
	struct remote_free_queue *queue = &shard->remote_frees;

	if (!shard_lock_unless_forking(shard))
		return;
	queue->capacity_bytes -= tcache->remote_capacity_bytes - bytes;
	tcache->remote_capacity_bytes = bytes;
	if (queue->count && shard->cached.small_bytes >= queue->capacity_bytes)
		remote_free_close_locked(shard);
	/* An empty slab would keep its arena from being unmapped or moved to another shard. */
	if (!halves)
		central_trim_locked(shard);
	shard_unlock(shard);
}

/* To @halves halves of each capacity: 0 or 1. A bin may keep its last slot, for a steady loop. */
static void shrink(struct tcache *tcache, size_t halves)
{
	bool is_within_quota = tcache->quota_bytes <= tcache_get_fair_quota();
	size_t capacity_bytes = 0;

	empty_flush_buffer(tcache);
	for (size_t cls = 0; cls < SMALL_CLASSES; cls++) {
		struct tcache_bin *bin = &tcache->bins[cls];

		if (!bin->stack)
			continue;
		bin->capacity = (bin->capacity + is_within_quota) / 2 * halves;
		truncate_bin(tcache, cls, bin->capacity);
		capacity_bytes += bin->capacity * tcache_get_slot_charge(cls);
	}
	free_complete_sets(tcache);
	tcache->flush_capacity_bytes = (tcache->flush_capacity_bytes + 1) / 2 * halves;
	if (!tcache->has_large_hit || !halves)
		tcache->large_capacity_bytes =
			align_down(tcache->large_capacity_bytes / 2 * halves, PAGEMAP_UNIT_BYTES);
	tcache->has_large_hit = false;
	while (tcache->cached.large_bytes > tcache->large_capacity_bytes)
		tcache->cached.large_bytes -= large_cache_evict(&tcache->large_cache);
	shrink_shard_share(tcache, halves);
	capacity_bytes += tcache->flush_capacity_bytes + tcache->remote_capacity_bytes +
			  tcache->large_capacity_bytes;
	store_relaxed(&tcache->capacity_bytes, capacity_bytes);
	set_quota(tcache, get_quota_for(capacity_bytes));
}

void tcache_halve(struct tcache *tcache)
{
	shrink(tcache, 1);
}

void tcache_reset(struct tcache *tcache)
{
	shrink(tcache, 0);
}

/* The owner's plain stores are whole words, and this reads through none of them. */
__attribute__((no_sanitize("thread"))) size_t tcache_count_bytes(const struct tcache *tcache)
{
	size_t bytes = tcache->cached.small_bytes + tcache->cached.large_bytes;

	for (size_t cls = 0; cls < SMALL_CLASSES; cls++) {
		size_t count = ((uintptr_t)tcache->top[cls] - (uintptr_t)tcache->bottom[cls]) /
			       sizeof(struct slot);

		/* Any more means that the stack was being replaced, and so is empty. */
		if (count <= BIN_MAX_SLOTS)
			bytes += count * classes[cls].bytes;
	}
	return bytes;
}
