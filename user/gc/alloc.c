// SPDX-License-Identifier: MIT
#include "gc/alloc.h"

#include <string.h>

#include "base/report.h"
#include "core/trim.h"
#include "gc/collect.h"
#include "gc/finalize.h"
#include "gc/init.h"
#include "gc/mutator.h"
#include "gc/slabs.h"
#include "gc/spans.h"
#include "gc/weak.h"
#include "mark/stacks.h"

/* A large block that grows gets this share more, so that small steps copy little. */
#define GROWTH_DIVISOR 4
/* What a finalizer held on to is freed only by the collection after it has run. */
#define COLLECTIONS_BEFORE_FAILING 2
/* Programs copy stale words from their stacks into blocks, as the padding of structures. */
#define CLEARED_STACK_BYTES (2 * KIB)

/* How a call frees a block. */
struct free_policy {
	const char *call_name;
	bool clears_links;
	void *(*handle_failure)(size_t size); /* for a resize; it may return a block to move to */
};

static void *(*oom_handler)(size_t size);

/* Returns the caller's list with a slot in it, or NULL without memory. */
static struct free_list *get_filled_list(enum collected kind, size_t cls)
{
	struct free_list *list = mutator_find_lists(kind);

	if (unlikely(!list) && !(list = mutator_create_lists(kind)))
		return NULL;
	list += cls;
	while (!list->bits && !mutator_refill(list, kind)) {
		collect_if_due(0);
		/* A finalizer may have filled this very list. */
		if (!list->bits && !mutator_refill_from_new_slab(list, kind, cls))
			return NULL;
	}
	return list;
}

/* If @head is not NULL, the block starts a chain, which is stored there too. */
static void *alloc_slot(enum collected kind, size_t cls, void **head)
{
	bool needs_cleanup = mutator_needs_manual_cleanup();
	struct free_list *list = get_filled_list(kind, cls);
	void *block = NULL;

	if (list && head) {
		mutator_take_chain(list, kind, head);
		block = *head;
	} else if (list) {
		block = free_list_pop(list);
	}
	if (unlikely(needs_cleanup))
		mutator_destroy();
	stacks_clear_below(CLEARED_STACK_BYTES);
	return block;
}

static void *try_alloc(const struct alloc_request *request)
{
	size_t aligned_bytes = get_aligned_size(request->capacity_bytes, request->align);

	if (aligned_bytes <= SMALL_MAX_BYTES)
		return alloc_slot(request->kind, class_of_aligned(aligned_bytes, request->align),
				  NULL);
	collect_if_due(request->capacity_bytes);
	lock_acquire(&gc.lock);
	slabs_sweep_locked(gc_get_sweep_target_locked(request->capacity_bytes));
	lock_release(&gc.lock);
	return gc_span_alloc(request);
}

static COLD void *alloc_after_failure(struct alloc_request request)
{
	request.capacity_bytes = request.bytes;
	for (int i = 0; i < COLLECTIONS_BEFORE_FAILING && !gc_collect(REASON_RELEASE); i++) {
		void *block;

		trim_caches();
		block = try_alloc(&request);
		if (block)
			return block;
	}
	errno = ENOMEM;
	return NULL;
}

static void *alloc_requested(const struct alloc_request *request)
{
	void *block;

	if (unlikely((request->bytes | request->align) >> ADDRESS_BITS)) {
		errno = ENOMEM;
		return NULL;
	}
	gc_init();
	block = try_alloc(request);
	return likely(block) ? block : alloc_after_failure(*request);
}

void *gc_alloc_aligned(size_t bytes, size_t align, enum collected kind)
{
	return alloc_requested(
		&(struct alloc_request){ kind, bytes, bytes, max_size(align, MIN_ALIGN) });
}

NOINLINE void *gc_alloc(size_t bytes, enum collected kind)
{
	struct free_list *list = mutator_find_lists(kind);

	if (likely(list && bytes <= SMALL_MAX_BYTES)) {
		list += class_of(bytes);
		if (list->bits || mutator_refill(list, kind))
			return free_list_pop(list);
	}
	return gc_alloc_aligned(bytes, MIN_ALIGN, kind);
}

void gc_alloc_list(size_t bytes, enum collected kind, void **head)
{
	void **block;

	gc_init();
	if (bytes <= SMALL_MAX_BYTES && alloc_slot(kind, class_of(bytes), head))
		return;
	block = gc_alloc(bytes, kind);
	if (block)
		*block = NULL;
	*head = block;
}

static size_t add_padding(size_t size, size_t pad_bytes)
{
	return size + pad_bytes < size ? size : size + pad_bytes;
}

static COLD void *call_oom_handler(size_t size)
{
	void *(*handler)(size_t size) = load_acquire(&oom_handler);

	return handler ? handler(size) : NULL;
}

static NOINLINE void *alloc_padded_slow(size_t size, enum collected kind)
{
	return gc_alloc(add_padding(size, COLLECTED_PAD_BYTES), kind) ?: call_oom_handler(size);
}

FAST_PATH void *alloc_padded(size_t size, enum collected kind)
{
	struct free_list *list = own_free_lists[kind];

	if (likely(size <= SMALL_MAX_BYTES - COLLECTED_PAD_BYTES) && likely(list)) {
		list += class_of(size + COLLECTED_PAD_BYTES);
		if (likely(list->bits))
			return free_list_pop(list);
	}
	return alloc_padded_slow(size, kind);
}

EXPORT void *karena_gc_alloc(size_t size)
{
	return alloc_padded(size, COLLECTED_SCANNED);
}

EXPORT void *karena_gc_alloc_noscan(size_t size)
{
	return alloc_padded(size, COLLECTED_LEAF);
}

EXPORT void *karena_gc_alloc_root(size_t size)
{
	return alloc_padded_slow(size, COLLECTED_ROOT);
}

/* The caller's pointer keeps a live block where it is, so only a collection can interfere. */
bool gc_find_block_start(const void *start, struct block *block)
{
	if (!collected_block_find(start, block) || block->start != start)
		return false;
	for (;;) {
		u8 live = load_acquire(&gc.live), mark = load_acquire(block->mark);

		if (mark == live || mark == load_acquire(&gc.black))
			return true;
		if (load_acquire(&gc.live) == live)
			return false;
	}
}

bool gc_find_block(const void *address, struct block *block)
{
	bool is_found;

	if (gc_is_in_callback)
		return gc_find_locked(address, block);
	gc_lock();
	is_found = gc_find_locked(address, block);
	gc_unlock();
	return is_found;
}

[[noreturn]] static COLD void die_of_misuse(const void *start, const char *call_name)
{
	const struct pagemap_entry *entry = pagemap_lookup(start);
	size_t offset = (uintptr_t)start - (uintptr_t)entry->start;

	if (entry->kind == ENTRY_CLIENT_SLAB ?
		    offset < entry->bytes && !(offset % classes[entry->cls].bytes) :
		    (entry->kind == ENTRY_FREED ||
		     (entry_is_block(entry) && entry->state == SLOT_FREE)) &&
			    !offset)
		die("double free of %p in %s()", start, call_name);
	die("invalid free of %p in %s(): not the start of a collected block", start, call_name);
}

static struct block get_checked_block(const void *start, struct free_policy policy)
{
	struct block block;

	if (unlikely(!gc_find_block_start(start, &block)))
		die_of_misuse(start, policy.call_name);
	return block;
}

static bool is_in_slab(const struct block *block)
{
	return pagemap_lookup(block->start)->kind == ENTRY_CLIENT_SLAB;
}

static void free_block(const struct block *block, struct free_policy policy)
{
	if (unlikely(finalize_get_count() || (policy.clears_links && weak_get_count()))) {
		lock_acquire(&gc.lock);
		finalize_remove_locked(block->start);
		if (policy.clears_links)
			weak_clear_block_locked(block->start);
		lock_release(&gc.lock);
	}
	if (is_in_slab(block) && mutator_put_back(block))
		return;
	lock_acquire(&gc.lock);
	if (is_in_slab(block))
		slab_free_slot_locked(entry_get_gc_slab(pagemap_lookup(block->start)), block->mark);
	else
		gc_span_free_locked(block->start);
	gc_count_freed_locked(block->bytes);
	lock_release(&gc.lock);
}

static void free_checked(void *start, struct free_policy policy)
{
	struct block block = get_checked_block(start, policy);

	free_block(&block, policy);
}

void gc_free(void *block)
{
	free_checked(block, (struct free_policy){ .call_name = "GC_free" });
}

EXPORT void karena_gc_free(void *block)
{
	if (block)
		free_checked(block, (struct free_policy){ __func__, .clears_links = true });
}

/* What a scanned block no longer uses must keep nothing alive, and be zero if it grows again. */
static void resize_in_place(const struct block *block, size_t size)
{
	size_t used_bytes = block->bytes;

	if (!kind_is_zeroed(block->collected))
		return;
	if (!is_in_slab(block)) {
		lock_acquire(&gc.lock);
		used_bytes = gc_span_set_used_locked(block->start, size);
		lock_release(&gc.lock);
	}
	memset(block->start + size, 0, sub_sat(used_bytes, size));
}

static void *alloc_replacement(const struct block *old, size_t bytes)
{
	size_t capacity_bytes = max_size(bytes, old->bytes + old->bytes / GROWTH_DIVISOR);

	if (bytes <= SMALL_MAX_BYTES || bytes <= old->bytes)
		return gc_alloc(bytes, old->collected);
	return alloc_requested(
		&(struct alloc_request){ old->collected, bytes, capacity_bytes, MIN_ALIGN });
}

static void *resize_checked(void *start, size_t size, size_t pad_bytes, struct free_policy policy)
{
	struct block old = get_checked_block(start, policy);
	size_t bytes = add_padding(size, old.collected == COLLECTED_SCANNED ? COLLECTED_PAD_BYTES :
									      pad_bytes);
	void *moved;

	if (bytes <= old.bytes && size + MIN_ALIGN >= old.bytes / 2) {
		resize_in_place(&old, size);
		return start;
	}
	moved = alloc_replacement(&old, bytes) ?: policy.handle_failure(size);
	if (!moved)
		return NULL;
	memcpy(moved, start, min_size(old.bytes, size));
	free_block(&old, policy);
	return moved;
}

void *gc_resize(void *block, size_t bytes, size_t pad_bytes, void *(*handle_failure)(size_t size))
{
	return resize_checked(block, bytes, pad_bytes,
			      (struct free_policy){ .call_name = "GC_realloc",
						    .handle_failure = handle_failure });
}

EXPORT void *karena_gc_realloc(void *block, size_t size)
{
	const struct free_policy policy = { __func__, .clears_links = true, call_oom_handler };

	if (!block)
		return alloc_padded(size, COLLECTED_SCANNED);
	if (size)
		return resize_checked(block, size, COLLECTED_PAD_BYTES, policy);
	free_checked(block, policy);
	return NULL;
}

EXPORT void *karena_gc_base(const void *address)
{
	struct block block;

	return gc_find_block(address, &block) ? block.start : NULL;
}

EXPORT size_t karena_gc_usable_size(const void *block)
{
	struct block found;

	return gc_find_block_start(block, &found) ? found.bytes - COLLECTED_PAD_BYTES : 0;
}

EXPORT void karena_gc_set_oom_handler(void *(*handler)(size_t size))
{
	store_release(&oom_handler, handler);
}
