// SPDX-License-Identifier: MIT
/* The table of gc/interface.h, and the functions that only libkarena-gc.so needs. */
#include <karena/karena.h>
#include <string.h>

#include "base/system.h"
#include "core/fork.h"
#include "gc/alloc.h"
#include "gc/budget.h"
#include "gc/collect.h"
#include "gc/finalize.h"
#include "gc/init.h"
#include "gc/mutator.h"
#include "gc/weak.h"
#include "mark/blocking.h"
#include "mark/mark_workers.h"
#include "mark/roots.h"
#include "mark/scan.h"
#include "mark/stacks.h"
#include "mark/suspend.h"

struct block_visitor {
	block_fn *visit;
	void *context;
};

static void set_hooks(const struct gc_hooks *hooks)
{
	world_lock_acquire();
	store_release(&gc.hooks, hooks);
	world_lock_release();
}

static enum collected add_kind(enum layout layout, bool is_zeroed)
{
	enum collected kind = COLLECTED_NO;

	gc_lock();
	if (gc.kind_count < COLLECTED_KINDS) {
		kind = gc.kind_count++;
		kind_layouts[kind] = layout;
		store_relaxed(&gc.zeroed_kinds, gc.zeroed_kinds | (u32)is_zeroed << kind);
	}
	gc_unlock();
	return kind;
}

static ptrdiff_t get_free_lists_offset(enum collected kind)
{
	return (char *)&own_free_lists[kind] - (char *)__builtin_thread_pointer();
}

static size_t get_slot_bytes(size_t bytes)
{
	return classes[class_of(bytes)].bytes;
}

static void visit_if_live(const struct block *block, void *context)
{
	const struct block_visitor *visitor = context;

	if (load_relaxed(block->mark) == gc.black)
		visitor->visit(block, visitor->context);
}

static void for_each_block(block_fn *visit, void *context)
{
	struct block_visitor visitor = { visit, context };

	if (gc_is_in_callback)
		return blocks_walk(SPACE_COLLECTOR, visit_if_live, &visitor);
	gc_lock();
	gc_is_in_callback = true;
	blocks_walk(SPACE_COLLECTOR, visit_if_live, &visitor);
	gc_is_in_callback = false;
	gc_unlock();
}

static void count_allocated(ptrdiff_t bytes)
{
	gc_lock();
	if (bytes > 0)
		gc_count_allocated_locked(bytes);
	else
		gc_count_freed_locked(-(size_t)bytes);
	gc_unlock();
}

static size_t get_freed_bytes(void)
{
	return load_relaxed(&gc.freed_bytes);
}

static size_t get_reserved_bytes(void)
{
	return load_relaxed(&gc.min_heap_bytes);
}

/* In a signal handler: whether the interrupted code holds nothing that a collection needs. */
static bool can_suspend_caller(void)
{
	return !suspend_deferral.is_active && !world_lock_is_owned() &&
	       !lock_is_held(&roots_lock) && !lock_is_held(&gc.lock) && heap_is_unlocked();
}

static void for_each_stopped_thread(void (*visit)(const void *thread))
{
	for (const struct stopped *thread = NULL; (thread = world_next(thread));)
		if (thread->registers && !thread->is_reclaimer)
			visit(thread->thread);
}

static bool is_marked(const void *address)
{
	struct block block;

	return gc_is_in_callback ? gc_is_reached(address) : gc_find_block(address, &block);
}

static void scan_word_range(struct worker *worker, const void *start, size_t word_count)
{
	scan_range(worker, (struct range){ start, (const word *)start + word_count });
}

EXPORT const void *karena_gc_get_private_interface(const char *version)
{
	static const struct gc_interface interface = {
		.set_hooks = set_hooks,
		.add_kind = add_kind,
		.get_free_lists_offset = get_free_lists_offset,
		.get_slot_bytes = get_slot_bytes,
		.alloc = gc_alloc,
		.alloc_aligned = gc_alloc_aligned,
		.alloc_list = gc_alloc_list,
		.resize = gc_resize,
		.free = gc_free,
		.find_block = gc_find_block,
		.find_block_start = gc_find_block_start,
		.for_each_block = for_each_block,
		.collect = gc_collect,
		.collect_if_due = collect_if_due,
		.get_stats = collect_get_stats,
		.count_allocated = count_allocated,
		.get_freed_bytes = get_freed_bytes,
		.reserve_heap = budget_reserve_heap,
		.get_reserved_bytes = get_reserved_bytes,
		.choose_worker_count = mark_workers_choose_count,
		.get_time_ns = os_now_ns,
		.lock_world = world_lock_acquire,
		.unlock_world = world_lock_release,
		.call_outside_blocking = blocking_call_outside,
		.can_suspend_caller = can_suspend_caller,
		.for_each_stopped_thread = for_each_stopped_thread,
		.extend_roots = roots_extend,
		.clear_exclusions = roots_clear_exclusions,
		.clear_stack = stacks_clear_below,
		.is_marking_roots = collect_is_marking_roots,
		.mark_range = collect_mark_root,
		.mark_range_eagerly = collect_mark_root_eagerly,
		.set_mark = collect_set_mark,
		.is_marked = is_marked,
		.scan_pointer = scan_pointer,
		.scan_range = scan_word_range,
		.swap_finalizer = finalize_swap,
		.add_link = weak_add,
		.move_link = weak_move,
		.remove_link = weak_remove,
		.queue_all_finalizers = finalize_queue_all,
	};

	if (!version || strcmp(version, KARENA_VERSION) != 0)
		return NULL;
	gc_init();
	return &interface;
}
