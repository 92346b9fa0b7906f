// SPDX-License-Identifier: MIT
/* The slow paths: choosing among small, large and mmap blocks, and naming misuse. */
#include "core/alloc.h"

#include <errno.h>
#include <string.h>

#include "arena/zero.h"
#include "base/options.h"
#include "base/report.h"
#include "core/central.h"
#include "core/init.h"
#include "core/lookup.h"
#include "core/mmap_block.h"
#include "core/remote_free.h"
#include "core/trim.h"

struct request {
	size_t bytes, align, headroom_bytes;
	bool is_zeroed;
};

const struct block_ops *foreign_block_ops;

static bool is_small(size_t bytes, size_t align)
{
	return get_aligned_size(bytes, align) <= SMALL_MAX_BYTES;
}

static size_t get_class(size_t bytes, size_t align)
{
	return class_of_aligned(get_aligned_size(bytes, align), align);
}

/* A slot that goes through no bin. Unlike one in a bin, it may be known to be zero. */
static void *alloc_slot(struct shard *shard, size_t cls, const struct request *request)
{
	struct slot slot;
	bool is_allocated;
	struct arena *arena;

	if (!shard_lock_unless_forking(shard))
		return NULL;
	is_allocated =
		central_alloc_one_locked(shard, cls, &slot, request->align, request->is_zeroed);
	arena = is_allocated ? entry_get_slab(pagemap_lookup(slot.block))->arena : NULL;
	shard_unlock(shard);
	if (!is_allocated)
		return NULL;
	*slot.state = shard_get_owner_id(thread_get_shard());
	if (request->is_zeroed)
		pages_zero(arena, slot.block, classes[cls].bytes);
	return slot.block;
}

FAST_PATH void *alloc_small(struct tcache *tcache, struct shard *shard,
			    const struct request *request)
{
	size_t cls = get_class(request->bytes, request->align);
	bool may_take_slabs = (!request->is_zeroed || request->bytes < ZEROED_SLOT_BYTES) &&
			      (request->align <= CACHE_LINE_BYTES || !class_is_medium(cls));
	void *block;

	if (unlikely(!tcache) ||
	    (tcache_bin_is_empty(tcache, cls) && !tcache_refill(tcache, cls, may_take_slabs)) ||
	    unlikely(!slot_is_aligned(tcache->top[cls][-1], request->align)))
		return alloc_slot(shard, cls, request);
	block = tcache_hand_out(tcache, *--tcache->top[cls]);
	return request->is_zeroed ? memset(block, 0, request->bytes) : block;
}

FAST_PATH void *alloc_large(struct tcache *tcache, struct shard *shard,
			    const struct request *request)
{
	struct large_request large = { request->bytes, request->align, request->headroom_bytes,
				       request->is_zeroed, false };
	void *block = tcache && !request->headroom_bytes ?
			      tcache_alloc_large(tcache, request->bytes, request->align) :
			      NULL;

	if (block) {
		if (request->is_zeroed)
			zero_bytes(block, large_get_usable_bytes(request->bytes, request->align));
		return block;
	}
	if (request->align > SPAN_MAX_ALIGN)
		return mmap_block_alloc(shard, request->bytes, request->align);
	if (request->bytes <= LARGE_MAX_BYTES || !options_get_parameter(&options.mmap_max, 1))
		return large_alloc(shard, &large);
	large.is_huge = true;
	if (!request->headroom_bytes && mmap_block_size_recurs(request->bytes))
		block = large_alloc(shards, &large);
	return block ? block : mmap_block_alloc(shard, request->bytes, request->align);
}

/* From the caller's cache or shard. */
FAST_PATH void *try_alloc(const struct request *request)
{
	u32 sequence = load_acquire(&fork_sequence);
	struct tcache *tcache = thread_enter();
	void *block = is_small(request->bytes, request->align) ?
			      alloc_small(tcache, thread_get_shard(), request) :
			      alloc_large(tcache, thread_get_shard(), request);

	if (likely(tcache))
		tcache_end_call(tcache);
	if (unlikely(!block) && (sequence % 2 || sequence != load_acquire(&fork_sequence)))
		return mmap_block_alloc(thread_get_shard(), request->bytes, request->align);
	return block;
}

/* After emptying every cache and unmapping what is empty; and then from any shard. */
static COLD void *retry_alloc(struct request request)
{
	void *block;

	request.headroom_bytes = 0;
	trim_caches();
	block = try_alloc(&request);
	for (struct shard *shard = shards; !block && shard < shards + get_shard_count(); shard++)
		if (shard != thread_get_shard() && request.bytes <= LARGE_MAX_BYTES)
			block = is_small(request.bytes, request.align) ?
					alloc_small(NULL, shard, &request) :
					alloc_large(NULL, shard, &request);
	return block;
}

static void *alloc_block(struct request request)
{
	void *block = NULL;

	heap_init();
	if (likely(!((request.bytes | request.align) >> ADDRESS_BITS))) {
		block = try_alloc(&request);
		if (unlikely(!block))
			block = retry_alloc(request);
		trim_poll(request.bytes);
	}
	if (unlikely(!block))
		errno = ENOMEM;
	return block;
}

void *alloc_slow(size_t bytes, size_t align, bool is_zeroed)
{
	return alloc_block((struct request){ bytes, align, 0, is_zeroed });
}

void *alloc_with_headroom(size_t bytes)
{
	/* A mapping can always grow, so beyond LARGE_MAX_BYTES any value asks for one. */
	size_t headroom_bytes = clamp_size(sub_sat(LARGE_MAX_BYTES, bytes), 1, bytes);

	return alloc_block((struct request){ bytes, MIN_ALIGN, headroom_bytes, false });
}

/* The entry of what was freed keeps its start, and the size of its block or of each slot. */
static bool was_block(const struct pagemap_entry *entry, const void *block)
{
	size_t offset = (uintptr_t)block - (uintptr_t)entry->start;
	struct block_ref ref = block_lookup(block);

	if (entry->kind == ENTRY_FREED)
		return offset < LARGE_MAX_BYTES && offset % entry->bytes == 0;
	return ref.states && ref.state == SLOT_FREE;
}

void die_of_invalid_free(const void *block, const char *call)
{
	if (was_block(pagemap_lookup(block), block))
		die("double free of %p in %s()", block, call);
	die("invalid free of %p in %s(): not the start of a live block", block, call);
}

static COLD void free_foreign_block(void *block)
{
	if (!is_foreign_block(block))
		die_of_invalid_free(block, "free");
	foreign_block_ops->free(NULL, block);
}

static NOINLINE void flush_and_end_call(struct tcache *tcache)
{
	tcache_flush(tcache);
	tcache_end_call(tcache);
	trim_poll(0);
}

/* The thread has no cache yet, or a scan has closed it. */
static NOINLINE void free_slot_at_closed_gate(size_t cls, u8 *states, size_t slot)
{
	struct slot_set set = slot_set_create(states_get_slab(states), states + slot);
	struct tcache *tcache = thread_enter_slow();

	if (!tcache) {
		remote_free_flush(NULL, &set, 1);
		return trim_poll(0);
	}
	if (!tcache_merge(tcache, cls, states + slot))
		tcache_append(tcache, cls, set);
	flush_and_end_call(tcache);
}

void free_to_flush_buffer(struct tcache *tcache, size_t cls, u8 *states, size_t slot)
{
	if (unlikely(!tcache_is_open(tcache)))
		return free_slot_at_closed_gate(cls, states, slot);
	if (unlikely(tcache_append(tcache, cls,
				   slot_set_create(states_get_slab(states), states + slot))))
		return flush_and_end_call(tcache);
	tcache_end_call(tcache);
}

void free_check_clock(struct tcache *tcache)
{
	tcache->free_countdown = TCACHE_CLOCK_FREES;
	decay_read_clock();
	trim_poll(0);
}

static NOINLINE void free_large_or_mmap(struct pagemap_entry *entry, void *block)
{
	size_t bytes = entry->bytes;
	struct tcache *tcache;

	if (!is_owner_id(load_relaxed(&entry->state)))
		return free_foreign_block(block);
	/* The exchange picks one of two threads that free the block at the same instant. */
	if (!is_owner_id(private_exchange(&entry->state, SLOT_FREE)))
		die_of_invalid_free(block, "free");
	if (entry->kind == ENTRY_LARGE && unlikely(bytes > LARGE_MAX_BYTES))
		mmap_block_reset_attributes(block, bytes);
	tcache = thread_enter();
	if (entry->kind == ENTRY_MMAP) {
		mmap_block_free(thread_get_shard(), entry);
	} else if (tcache) {
		tcache_free_large(tcache, entry);
	} else {
		remote_free_large(entry);
	}
	if (tcache)
		tcache_end_call(tcache);
	if (tcache && !--tcache->free_countdown)
		free_check_clock(tcache);
	trim_poll(bytes);
}

void free_slow(void *block)
{
	struct pagemap_entry *entry = pagemap_lookup(block);
	struct block_ref ref;

	if (!block)
		return;
	if (entry->start == block && entry_is_block(entry))
		return free_large_or_mmap(entry, block);
	if (entry_is_client_range(entry, block))
		return entry->ops->free(entry->start, block);
	ref = block_lookup(block);
	if (!is_owner_id(ref.state))
		return free_foreign_block(block);
	/* A survivor in a lower layer is not cached, so that its layer can drain. */
	if (ref.states != load_relaxed(&entry->states) || !free_fast(block, ref, GATE_INTERNAL))
		free_past_bin(thread_tcache, ref);
}

size_t block_usable_bytes(const void *block)
{
	const struct pagemap_entry *entry = pagemap_lookup(block);
	struct block_ref ref = block_lookup(block);

	if (likely(ref.state != SLOT_FREE))
		return ref.cls == CLASS_LARGE ? entry->bytes : classes[ref.cls].bytes;
	return entry_is_client_range(entry, block) ? entry->ops->usable_bytes(entry->start, block) :
						     0;
}

size_t block_usable_bytes_for(size_t bytes, size_t align)
{
	heap_init();
	if ((bytes | align) >> ADDRESS_BITS)
		return 0;
	if (is_small(bytes, align))
		return classes[get_class(bytes, align)].bytes;
	return large_get_usable_bytes(bytes, align);
}
