// SPDX-License-Identifier: MIT
/*
 * One reservation holds a pool of slots for each power-of-two page count:
 *
 *	| guard | 2^order pages | guard | 2^order pages | ... | guard |
 *
 * A block is aligned to the end of its slot, and only the pages that a live block overlaps are
 * accessible. Each live block costs two mappings, of the 65,530 that vm.max_map_count allows by
 * default.
 */
#include "debug/check/guard.h"

#include <sys/mman.h>

#include "arena/os.h"
#include "base/report.h"
#include "debug/runtime/internal_alloc.h"
#include "debug/runtime/modes.h"

#define MAX_LIVE_BLOCKS 24000
#define MIN_POOL_SLOTS 4

/* The number of pools, and of slots in the first. Each further pool has half as many slots. */
#define ALL_ORDERS 17
#define ALL_SLOTS 65536
#define SAMPLED_ORDERS 3
#define SAMPLED_SLOTS 512

struct guard_slot {
	struct block_record record;
	struct guard_pool *pool;
	struct guard_slot *next; /* in the pool's FIFO of freed slots */
	size_t end_offset; /* bytes from the block's start to the slot's end */
	bool is_live;
	u8 mark;
};

struct guard_pool {
	char *start;
	size_t stride; /* a guard page plus the pages of a slot */
	size_t slot_count, used_count;
	struct guard_slot *slots;
	struct guard_slot *oldest_freed, *newest_freed;
};

struct lock guard_lock;
struct guard_range guard_range;

static struct guard_pool *pools;
static size_t pool_count, live_block_count;

static bool create_pools(size_t order_count, size_t slots)
{
	size_t bytes = page_bytes;
	char *start;

	pools = internal_alloc(order_count * sizeof(*pools), 1, true);
	for (size_t order = 0; pools && order < order_count; order++) {
		struct guard_pool *pool = &pools[order];

		pool->stride = page_bytes + (page_bytes << order);
		pool->slot_count = max_size(slots >> order, MIN_POOL_SLOTS);
		pool->slots =
			internal_alloc(pool->slot_count * sizeof(struct guard_slot), 1, false);
		if (!pool->slots)
			return false;
		bytes += pool->slot_count * pool->stride;
	}
	start = pools ? os_reserve(bytes) : NULL;
	if (!start)
		return false;
	guard_range = (struct guard_range){ start, bytes };
	for (; pool_count < order_count; pool_count++) {
		pools[pool_count].start = start;
		start += pools[pool_count].slot_count * pools[pool_count].stride;
	}
	return true;
}

void guard_init(void)
{
	if (!(mode_is_on(MODE_GUARD_ALL) ? create_pools(ALL_ORDERS, ALL_SLOTS) :
					   create_pools(SAMPLED_ORDERS, SAMPLED_SLOTS)))
		report("cannot reserve address space for guard pages; no block will be guarded");
}

static char *get_slot_end(const struct guard_slot *slot)
{
	return slot->pool->start + (slot - slot->pool->slots + 1) * slot->pool->stride;
}

static char *get_slot_block(const struct guard_slot *slot)
{
	return get_slot_end(slot) - slot->end_offset;
}

static char *get_first_page(const struct guard_slot *slot)
{
	return ptr_align_down(get_slot_block(slot), page_bytes);
}

static struct guard_pool *find_pool(size_t bytes, size_t align)
{
	size_t order = bytes > page_bytes ? highest_bit(bytes - 1) + 1 - page_shift : 0;

	return order < pool_count && align <= page_bytes ? &pools[order] : NULL;
}

static bool has_free_slot(const struct guard_pool *pool)
{
	return pool && load_relaxed(&live_block_count) < MAX_LIVE_BLOCKS &&
	       (load_relaxed(&pool->used_count) < pool->slot_count ||
		load_relaxed(&pool->oldest_freed));
}

bool guard_can_alloc(size_t bytes, size_t align)
{
	return has_free_slot(find_pool(bytes, align));
}

static struct guard_slot *alloc_slot_locked(struct guard_pool *pool)
{
	struct guard_slot *slot = pool->oldest_freed;

	if (!has_free_slot(pool))
		return NULL;
	live_block_count++;
	if (pool->used_count == pool->slot_count) {
		pool->oldest_freed = slot->next;
		return slot;
	}
	slot = &pool->slots[pool->used_count];
	*slot = (struct guard_slot){ .pool = pool };
	store_release(&pool->used_count, pool->used_count + 1);
	return slot;
}

static void free_slot(struct guard_slot *slot)
{
	struct guard_pool *pool = slot->pool;

	lock_acquire(&guard_lock);
	slot->next = NULL;
	*(pool->oldest_freed ? &pool->newest_freed->next : &pool->oldest_freed) = slot;
	pool->newest_freed = slot;
	live_block_count--;
	lock_release(&guard_lock);
}

/* The alignment padding between a block and its guard page is a redzone too. */
static size_t get_left_redzone_bytes(const struct guard_slot *slot)
{
	return min_size(get_slot_block(slot) - get_first_page(slot), REDZONE_BYTES);
}

static size_t get_right_redzone_bytes(const struct guard_slot *slot)
{
	return slot->end_offset - slot->record.bytes;
}

void *guard_alloc(struct block_record record, size_t align)
{
	struct guard_slot *slot;
	char *block;

	lock_acquire(&guard_lock);
	slot = alloc_slot_locked(find_pool(record.bytes, align));
	lock_release(&guard_lock);
	if (!slot)
		return NULL;
	slot->record = record;
	slot->end_offset = align_up(max_size(record.bytes, 1), max_size(align, MIN_ALIGN));
	block = get_slot_block(slot);
	if (!os_protect(get_first_page(slot), get_slot_end(slot) - get_first_page(slot),
			PROT_READ | PROT_WRITE)) {
		free_slot(slot);
		return NULL;
	}
	memset(block - get_left_redzone_bytes(slot), REDZONE_BYTE, get_left_redzone_bytes(slot));
	memset(block + record.bytes, REDZONE_BYTE, get_right_redzone_bytes(slot));
	store_release(&slot->is_live, true);
	return block;
}

/* Returns the slot whose pages or leading guard page contain @address; NULL if never used. */
static struct guard_slot *find_slot(const void *address)
{
	for (struct guard_pool *pool = pools; pool < pools + pool_count; pool++) {
		size_t index = ((uintptr_t)address - (uintptr_t)pool->start) / pool->stride;

		if (index < pool->slot_count)
			return index < load_acquire(&pool->used_count) ? &pool->slots[index] : NULL;
	}
	return NULL;
}

struct block_record *guard_find_record(const void *block)
{
	struct guard_slot *slot = find_slot(block);

	return slot && slot->is_live && get_slot_block(slot) == block ? &slot->record : NULL;
}

struct misuse guard_diagnose_free(const void *address)
{
	const struct guard_slot *slot = find_slot(address);

	if (!slot)
		return misuse_from_free(address, NULL, (struct block_record){ .words = { 0, 0 } });
	return misuse_from_free(address, get_slot_block(slot), slot->record);
}

const char *guard_check_redzones(const struct block_record *record)
{
	const struct guard_slot *slot = container_of(record, struct guard_slot, record);
	const char *block = get_slot_block(slot);
	const char *corruption = find_pattern_mismatch(block + record->bytes,
						       get_right_redzone_bytes(slot), REDZONE_BYTE);

	return corruption ? corruption :
			    find_pattern_mismatch(block - get_left_redzone_bytes(slot),
						  get_left_redzone_bytes(slot), REDZONE_BYTE);
}

/* Holding guard_lock keeps the pages of live blocks accessible. */
struct misuse guard_find_corruption(void)
{
	struct misuse misuse = { .kind = MISUSE_NONE };

	lock_acquire(&guard_lock);
	for (const struct guard_pool *pool = pools; pool < pools + pool_count; pool++)
		for (const struct guard_slot *slot = pool->slots;
		     !misuse.kind && slot < pool->slots + pool->used_count; slot++)
			if (load_acquire(&slot->is_live) && guard_check_redzones(&slot->record))
				misuse = misuse_from_write(guard_check_redzones(&slot->record),
							   get_slot_block(slot), slot->record);
	lock_release(&guard_lock);
	return misuse;
}

/* MODE_GUARD_SAMPLED keeps its few pages resident, which saves a madvise() and a page fault. */
void guard_free(struct block_record *record, backtrace_id freed)
{
	struct guard_slot *slot = container_of(record, struct guard_slot, record);
	size_t bytes = get_slot_end(slot) - get_first_page(slot);
	bool was_live;

	lock_acquire(&guard_lock);
	was_live = exchange(&slot->is_live, false);
	lock_release(&guard_lock);
	if (!was_live)
		return;
	record->is_freed = true;
	record->freed = freed;
	os_protect(get_first_page(slot), bytes, PROT_NONE);
	if (mode_is_on(MODE_GUARD_ALL))
		os_advise(get_first_page(slot), bytes, MADV_DONTNEED);
	free_slot(slot);
}

/* A guard page is between two slots. The fault is attributed to the nearer block. */
struct misuse guard_diagnose_fault(const char *address, const char *access)
{
	const struct guard_slot *slot = find_slot(address),
				*previous = find_slot(address - page_bytes);
	struct misuse misuse;

	if (previous && previous != slot &&
	    (!slot || address - get_slot_end(previous) < get_slot_block(slot) - address))
		slot = previous;
	if (!slot)
		return (struct misuse){ MISUSE_WILD_POINTER, "no block is near",
					.address = address };
	misuse = misuse_from_write(address, get_slot_block(slot), slot->record);
	misuse.description = access;
	misuse.is_deferred = false;
	return misuse;
}

static struct block slot_to_block(struct guard_slot *slot)
{
	return (struct block){ get_slot_block(slot), slot->end_offset, &slot->mark, COLLECTED_NO };
}

bool guard_find_block(const void *address, struct block *block)
{
	struct guard_slot *slot = guard_contains(address) ? find_slot(address) : NULL;

	if (!slot || !slot->is_live || (const char *)address < get_slot_block(slot))
		return false;
	*block = slot_to_block(slot);
	return true;
}

void guard_walk(block_fn *visit, void *context)
{
	for (struct guard_pool *pool = pools; pool < pools + pool_count; pool++)
		for (struct guard_slot *slot = pool->slots; slot < pool->slots + pool->used_count;
		     slot++) {
			struct block block = slot_to_block(slot);

			if (slot->is_live)
				visit(&block, context);
		}
}
