// SPDX-License-Identifier: MIT
#include "gc/finalize.h"

#include "core/shard.h"
#include "gc/init.h"
#include "mark/mark.h"
#include "mark/nofault.h"
#include "mark/table.h"

#define MAX_NESTING_SHIFT 16

/* Allocated when it is set, because nothing can be allocated when it falls due. */
struct finalizer {
	struct karena_gc_finalizer call;
	void *block;
	struct link link; /* in @due, or else in @waiting */
	bool is_due;
};

/* From each block to its finalizer. */
static struct table finalizers;
static struct list waiting, due;
static size_t due_count;
static bool are_deferred;

/* The thread's innermost finalize_run_due(). A longjmp or an exception leaves this stale. */
static THREAD_LOCAL struct {
	const void *frame;
	u32 depth, skip_count;
} nesting;

static struct finalizer *get_finalizer(struct link *link)
{
	return container_of(link, struct finalizer, link);
}

void finalize_mark_roots(void)
{
	list_for_each_entry(finalizer, &waiting, struct finalizer, link)
		mark_pointer(finalizer->call.data);
	list_for_each_entry(finalizer, &due, struct finalizer, link) {
		mark_pointer(finalizer->call.data);
		mark_pointer(finalizer->block);
	}
}

static void mark_other_blocks(const struct block *block)
{
	const word *end = (const word *)(block->start + block->bytes);

	for (const word *at = (const word *)block->start; at < end; at++) {
		word pointer;

		if (!load_nofault(at, &pointer)) {
			const word *page_end = (const word *)ptr_align_up(at + 1, page_bytes);

			mark_range(at, page_end < end ? page_end : end);
			at = page_end - 1;
		} else if ((uintptr_t)pointer - (uintptr_t)block->start >= block->bytes) {
			mark_pointer(pointer);
		}
	}
}

/* Keeps what must wait for this finalizer, if its block is unreachable. */
static void mark_successors(const struct finalizer *finalizer)
{
	struct block block;

	if (finalizer->call.order == KARENA_GC_UNORDERED ||
	    !collected_block_find(finalizer->block, &block) || *block.mark == gc.black ||
	    kind_layouts[block.collected] == LAYOUT_NO_POINTERS)
		return;
	if (finalizer->call.order == KARENA_GC_ORDERED_IGNORING_SELF)
		mark_other_blocks(&block);
	else
		mark_block_contents(&block);
}

static void make_due(struct finalizer *finalizer)
{
	list_remove(&waiting, &finalizer->link);
	list_append(&due, &finalizer->link);
	finalizer->is_due = true;
	store_relaxed(&due_count, due_count + 1);
	if (gc.hooks)
		gc.hooks->notify_finalizer_due(finalizer->block);
}

/* Returns whether it has left an unreached one because its order is after @last_order. */
static bool queue_unreached(enum karena_gc_order last_order)
{
	struct link *last = due.last;
	bool has_more = false;

	for (struct link *link = waiting.first, *next; link; link = next) {
		next = link->next;
		if (gc_is_reached(get_finalizer(link)->block))
			continue;
		if (get_finalizer(link)->call.order > last_order)
			has_more = true;
		else
			make_due(get_finalizer(link));
	}
	/* Only now, or the first of a cycle would keep the others from falling due. */
	for (struct link *link = due.last; link != last; link = link->prev)
		mark_pointer(get_finalizer(link)->block);
	return has_more;
}

void finalize_queue_unreached(void)
{
	list_for_each_entry(finalizer, &waiting, struct finalizer, link)
		mark_successors(finalizer);
	mark_drain();
	if (!queue_unreached(KARENA_GC_ORDERED_IGNORING_SELF))
		return;
	mark_drain();
	queue_unreached(KARENA_GC_ORDERED_AFTER_UNORDERED);
}

void finalize_queue_all(void)
{
	gc_lock();
	gc_is_in_callback = true;
	while (waiting.first)
		make_due(get_finalizer(waiting.first));
	gc_is_in_callback = false;
	gc_unlock();
}

void finalize_shrink_locked(void)
{
	table_shrink(&finalizers);
}

size_t finalize_get_count(void)
{
	return load_relaxed(&finalizers.count);
}

void finalize_remove_locked(const void *block)
{
	struct finalizer *finalizer = table_take(&finalizers, block);

	if (!finalizer)
		return;
	list_remove(finalizer->is_due ? &due : &waiting, &finalizer->link);
	store_relaxed(&due_count, due_count - finalizer->is_due);
	meta_free(shards, finalizer);
}

size_t finalize_get_due_count(void)
{
	return load_relaxed(&due_count);
}

static struct finalizer *add_finalizer_locked(void *block)
{
	struct finalizer *finalizer = meta_alloc(shards, sizeof(*finalizer));

	if (!finalizer || !table_add(&finalizers, block, finalizer)) {
		meta_free(shards, finalizer);
		return NULL;
	}
	*finalizer = (struct finalizer){ .block = block };
	list_append(&waiting, &finalizer->link);
	gc.record_bytes += sizeof(*finalizer) + TABLE_ENTRY_BYTES;
	return finalizer;
}

static int swap_finalizer_locked(void *block, struct karena_gc_finalizer *call)
{
	struct finalizer *finalizer = table_get(&finalizers, block);
	struct karena_gc_finalizer new = *call;
	struct block found;

	if (!gc_find_locked(block, &found) || found.start != block)
		return EINVAL;
	if (!finalizer && new.function)
		finalizer = add_finalizer_locked(block);
	if (!finalizer && new.function)
		return ENOMEM;
	*call = finalizer ? finalizer->call : (struct karena_gc_finalizer){};
	if (new.function)
		finalizer->call = new;
	else
		finalize_remove_locked(block);
	return 0;
}

int finalize_swap(void *block, struct karena_gc_finalizer *call)
{
	int error;

	gc_lock();
	error = swap_finalizer_locked(block, call);
	gc_unlock();
	return error;
}

EXPORT int karena_gc_set_finalizer(void *block, const struct karena_gc_finalizer *finalizer,
				   struct karena_gc_finalizer *old)
{
	struct karena_gc_finalizer call = finalizer ? *finalizer : (struct karena_gc_finalizer){};
	int error = (unsigned int)call.order > KARENA_GC_ORDERED_AFTER_UNORDERED ?
			    EINVAL :
			    finalize_swap(block, &call);

	if (!error && old)
		*old = call;
	return gc_return_status(error);
}

/* The copy on this stack keeps the block and the data while the function runs. */
static bool run_next_finalizer(void)
{
	struct finalizer finalizer = {};

	lock_acquire(&gc.lock);
	if (due.first) {
		finalizer = *get_finalizer(due.first);
		finalize_remove_locked(finalizer.block);
	}
	lock_release(&gc.lock);
	if (!finalizer.block)
		return false;
	finalizer.call.function(finalizer.block, finalizer.call.data);
	return true;
}

EXPORT size_t karena_gc_run_finalizers(void)
{
	size_t count = 0;

	gc_init();
	while (run_next_finalizer())
		count++;
	return count;
}

/*
 * A finalizer that allocates may collect, and must not nest without end. But a deeper @frame may
 * also follow a longjmp out of one, so each further level only waits twice as many collections.
 */
static bool enter_nesting_level(const void *frame)
{
	if (frame >= nesting.frame)
		nesting.depth = 0;
	if (nesting.depth &&
	    nesting.skip_count++ < 1U << min_size(nesting.depth, MAX_NESTING_SHIFT))
		return false;
	nesting.frame = frame;
	nesting.depth++;
	nesting.skip_count = 0;
	return true;
}

void finalize_run_due(void)
{
	const struct gc_hooks *hooks = load_acquire(&gc.hooks);
	PRESERVE_ERRNO;

	if (!finalize_get_due_count() || load_relaxed(&are_deferred) ||
	    (hooks && hooks->defer_finalizers()) ||
	    !enter_nesting_level(__builtin_frame_address(0)))
		return;
	karena_gc_run_finalizers();
	nesting.depth = 0;
}

EXPORT void karena_gc_defer_finalizers(bool defer)
{
	store_relaxed(&are_deferred, defer);
}
