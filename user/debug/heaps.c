// SPDX-License-Identifier: MIT
/*
 * The counterpart of entry.c for explicit heaps. Under the sampling modes, a call that concerns no
 * sampled block goes straight back to the heap.
 *
 * A fork acquires the locks of shared heaps before it closes the fork barrier, so a hook may enter
 * the barrier under its heap's lock.
 */
#include "debug/heaps.h"

#include "base/options.h"
#include "debug/check/checked_heap.h"
#include "debug/check/report.h"
#include "debug/entry.h"
#include "debug/profile/samples.h"
#include "debug/runtime/context.h"
#include "debug/runtime/internal_alloc.h"
#include "heap/block.h"

/* At exit, the holder of a heap's lock may be the call that a signal handler has interrupted. */
#define EXIT_LOCK_TIMEOUT_NS 200000000

struct hooked_heap {
	struct checked_heap checked;
	struct map samples; /* the set of the blocks that the profiler has sampled */
	bool owns_memory; /* the memory of any other heap may be gone without a destroy */
};

struct lock hooked_heaps_lock;

/* From a heap's address to its struct hooked_heap. */
static struct map hooked_heaps;

static struct debug_call begin_hook(struct hooked_heap *hooked, const struct call_site *call)
{
	struct debug_call state = debug_begin_call(call);

	outer_lock_acquire(&hooked->checked.lock);
	return state;
}

static void end_hook(struct debug_call state)
{
	outer_lock_release();
	debug_end_call(state);
}

static void count_block(struct hooked_heap *hooked, void *block, size_t bytes,
			const struct call_site *call)
{
	if (block && internal_map_reserve(&hooked->samples) &&
	    debug_count_allocation(block, bytes, call))
		map_put(&hooked->samples, (uintptr_t)block, true);
}

static void remove_sample(struct hooked_heap *hooked, void *block)
{
	if (map_take(&hooked->samples, (uintptr_t)block))
		samples_remove(block);
}

static void remove_all_samples(struct hooked_heap *hooked)
{
	for (size_t i = 0; i < hooked->samples.capacity; i++)
		if (hooked->samples.entries[i].value)
			samples_remove((void *)hooked->samples.entries[i].key);
	internal_free(hooked->samples.entries);
	hooked->samples = (struct map){};
}

static bool is_intercepted(const struct hooked_heap *hooked, const void *block)
{
	return checked_heap_intercepts(&hooked->checked, block) ||
	       (hooked->samples.count && map_get(&hooked->samples, (uintptr_t)block));
}

static void detach_hook(struct karena_heap *heap, uintptr_t caller);

/* After the profiler has stopped, the frees of samples are needed only if they may be written. */
static bool is_hook_idle(const struct hooked_heap *hooked)
{
	return !mode_is_on(SAMPLING_MODES) && !hooked->checked.checks_all &&
	       (!hooked->samples.count || load_relaxed(&profile_store.status.is_temporary));
}

static void *alloc_hook(struct karena_heap *heap, struct request request, size_t align,
			uintptr_t caller)
{
	struct call_site call = CALL_SITE(caller);
	struct hooked_heap *hooked = heap->hook_state;
	struct debug_call state;
	void *block;

	if (unlikely(is_hook_idle(hooked))) {
		detach_hook(heap, caller);
		heap_remove_hooks_locked(heap);
		return heap_alloc_slow_locked(heap, request, align);
	}
	if (!hooked->checked.checks_all && !request.zeroed && debug_try_skip_alloc(request.bytes))
		return heap_alloc_locked(heap, request.bytes, align);
	state = begin_hook(hooked, &call);
	block = checked_heap_alloc(&hooked->checked, request, align, debug_is_guard_due(), &call);
	count_block(hooked, block, request.bytes, &call);
	end_hook(state);
	return block;
}

static void *realloc_hook(struct karena_heap *heap, void *block, size_t bytes,
			  struct heap_call heap_call)
{
	struct call_site call = CALL_SITE(heap_call.caller);
	struct hooked_heap *hooked = heap->hook_state;
	struct debug_call state;
	void *moved;

	if (!is_intercepted(hooked, block) && debug_try_skip_alloc(bytes))
		return heap_realloc_locked(heap, block, bytes, heap_call.name);
	state = begin_hook(hooked, &call);
	moved = checked_heap_realloc(&hooked->checked, block, bytes, heap_call.name, &call);
	if (moved)
		remove_sample(hooked, block);
	count_block(hooked, moved, bytes, &call);
	end_hook(state);
	return moved;
}

static void free_hook(struct karena_heap *heap, void *block, struct heap_call heap_call)
{
	struct call_site call = CALL_SITE(heap_call.caller);
	struct hooked_heap *hooked = heap->hook_state;
	struct debug_call state;

	if (!is_intercepted(hooked, block))
		return heap_verify_and_free_locked(heap, block, heap_call.name);
	state = begin_hook(hooked, &call);
	remove_sample(hooked, block);
	checked_heap_free(&hooked->checked, block, heap_call.name, &call);
	end_hook(state);
}

/* With checks_all, the blocks stay in the quarantine, which exposes a use after the reset. */
static bool reset_hook(struct karena_heap *heap, uintptr_t caller)
{
	struct call_site call = CALL_SITE(caller);
	struct hooked_heap *hooked = heap->hook_state;

	if (hooked->samples.count || hooked->checked.live.first) {
		struct debug_call state = begin_hook(hooked, &call);

		remove_all_samples(hooked);
		checked_heap_free_all(&hooked->checked, &call);
		end_hook(state);
	}
	return hooked->checked.checks_all;
}

static void flush_hook(struct karena_heap *heap, uintptr_t caller)
{
	struct call_site call = CALL_SITE(caller);
	struct hooked_heap *hooked = heap->hook_state;
	struct debug_call state = begin_hook(hooked, &call);

	checked_heap_flush(&hooked->checked, &call);
	end_hook(state);
}

static void translate_hook(const struct karena_heap *heap, struct karena_block *view)
{
	checked_heap_translate(&((const struct hooked_heap *)heap->hook_state)->checked, view);
}

static char *find_external_hook(const struct karena_heap *heap, const void *address)
{
	return checked_heap_find_guarded(&((const struct hooked_heap *)heap->hook_state)->checked,
					 address);
}

/* Drops the state of the heap at @address, if any, without accessing its memory. */
static void forget_heap_locked(const void *address)
{
	struct hooked_heap *hooked =
		(struct hooked_heap *)map_take(&hooked_heaps, (uintptr_t)address);

	if (!hooked)
		return;
	remove_all_samples(hooked);
	checked_heap_discard(&hooked->checked);
	internal_free(hooked);
}

/* A heap in the caller's memory needs no destroy, so @heap may replace an abandoned one. */
static struct hooked_heap *create_state_locked(struct karena_heap *heap, bool checks_all)
{
	struct hooked_heap *hooked;

	forget_heap_locked(heap);
	hooked = internal_map_reserve(&hooked_heaps) ? internal_alloc(sizeof(*hooked), 1, false) :
						       NULL;
	if (!hooked)
		return NULL;
	*hooked = (struct hooked_heap){ .checked = { .heap = heap, .checks_all = checks_all },
					.owns_memory = heap->shard };
	map_put(&hooked_heaps, (uintptr_t)heap, (uintptr_t)hooked);
	return hooked;
}

/* MALLOC_CHECK_ and mcheck() concern malloc alone. */
static bool should_check_all(void)
{
	return options.check || options.guard == 1;
}

/* The sampling modes run in production, where a real-time heap must keep its guarantees. */
static void *attach_hook(struct karena_heap *heap, bool is_new)
{
	bool checks_all = is_new && should_check_all();
	struct hooked_heap *hooked;
	struct debug_call state;

	if (!checks_all && (heap->resident || !mode_is_on(SAMPLING_MODES)))
		return NULL;
	state = debug_begin_call(NULL);
	lock_acquire(&hooked_heaps_lock);
	hooked = create_state_locked(heap, checks_all);
	lock_release(&hooked_heaps_lock);
	debug_end_call(state);
	return hooked;
}

static void detach_hook(struct karena_heap *heap, uintptr_t caller)
{
	struct call_site call = CALL_SITE(caller);
	struct hooked_heap *hooked = heap->hook_state;
	struct debug_call state = begin_hook(hooked, &call);

	checked_heap_free_all(&hooked->checked, &call);
	checked_heap_flush(&hooked->checked, &call);
	outer_lock_release();
	lock_acquire(&hooked_heaps_lock);
	forget_heap_locked(heap);
	lock_release(&hooked_heaps_lock);
	debug_end_call(state);
}

void heaps_update_hooks(void)
{
	static const struct heap_hooks hooks = { .attach = attach_hook,
						 .detach = detach_hook,
						 .alloc = alloc_hook,
						 .realloc = realloc_hook,
						 .free = free_hook,
						 .reset = reset_hook,
						 .flush = flush_hook,
						 .translate = translate_hook,
						 .find_external = find_external_hook };

	if (should_check_all() || mode_is_on(SAMPLING_MODES))
		store_release(&heap_hooks, &hooks);
}

void heaps_check_at_exit(void)
{
	struct misuse misuse = { .kind = MISUSE_NONE };

	lock_acquire(&hooked_heaps_lock);
	for (size_t i = 0; !misuse.kind && i < hooked_heaps.capacity; i++) {
		struct hooked_heap *hooked = (struct hooked_heap *)hooked_heaps.entries[i].value;

		if (!hooked || !hooked->owns_memory ||
		    !lock_acquire_within(&hooked->checked.lock, EXIT_LOCK_TIMEOUT_NS))
			continue;
		misuse = checked_heap_find_corruption(&hooked->checked);
		lock_release(&hooked->checked.lock);
	}
	lock_release(&hooked_heaps_lock);
	if (misuse.kind != MISUSE_NONE)
		misuse_handle(&misuse, NULL);
}
