// SPDX-License-Identifier: MIT
/* Dispatches the calls that miss the fast path to the enabled modes. */
#include "debug/entry.h"

#include <errno.h>
#include <string.h>

#include "base/memcheck.h"
#include "base/options.h"
#include "debug/backtrace/libraries.h"
#include "debug/check/check.h"
#include "debug/check/checked_heap.h"
#include "debug/check/guard.h"
#include "debug/check/tracked_inline.h"
#include "debug/profile/sampler.h"
#include "debug/profile/samples.h"
#include "debug/request.h"
#include "debug/runtime/block_state.h"
#include "debug/runtime/context.h"
#include "debug/runtime/fork_barrier.h"
#include "debug/runtime/internal_alloc.h"
#include "debug/runtime/random.h"
#include "debug/thread_counters.h"
#include "debug/trace/trace.h"
#include "heap/block.h"
#include "mark/world.h"

/* A free that timed out at the fork barrier. */
struct deferred_free {
	struct deferred_free *next;
	void *block;
	size_t bytes;
	u32 flags;
	uintptr_t caller;
};

static struct deferred_free *deferred_frees;

/* Randomized, so that a periodic allocation pattern cannot exclude a block from sampling. */
static ptrdiff_t get_guard_interval(void)
{
	if (!mode_is_on(MODE_GUARD_SAMPLED))
		return PTRDIFF_MAX;
	return get_thread_random() % (2 * (u64)options.guard - 1);
}

static COLD void reset_profiler_countdown(void)
{
	countdown.epoch = load_acquire(&modes_epoch);
	countdown.bytes = mode_is_on(MODE_PROFILE) ? sampler_reset_thread() : PTRDIFF_MAX;
}

FAST_PATH bool is_countdown_stale(void)
{
	return unlikely(countdown.epoch != read_once(&modes_epoch));
}

static COLD void init_thread(void)
{
	seed_thread_random();
	reset_profiler_countdown();
	countdown.blocks = get_guard_interval() / 2;
}

/* Charges a small allocation to the countdowns. Returns false if a mode must intercept it. */
FAST_PATH bool try_charge_countdown(size_t bytes)
{
	if (unlikely(bytes > SMALL_MAX_BYTES) || unlikely((ptrdiff_t)bytes >= countdown.bytes) ||
	    unlikely(countdown.blocks <= 0) || unlikely(in_debug_runtime) ||
	    modes_intercept_all() || is_countdown_stale())
		return false;
	countdown.bytes -= (ptrdiff_t)bytes;
	countdown.blocks--;
	return true;
}

/* The gate of a thread whose calls are counted is closed to frees too. */
FAST_PATH bool is_only_profiled(void)
{
	return (load_relaxed(&debug_modes) & ~MODE_EVER_ENABLED) == MODE_PROFILE &&
	       read_once(&thread_tcache->gates[GATE_PUBLIC].free_id) != NO_OWNER_ID;
}

static bool is_guard_due(void)
{
	if (likely(--countdown.blocks >= 0))
		return mode_is_on(MODE_GUARD_ALL);
	countdown.blocks = get_guard_interval();
	return true;
}

/* Whether @block is a live slot with no debug state. */
FAST_PATH bool is_plain_slot(const void *block)
{
	struct block_ref ref;

	return entry_read_slot(pagemap_lookup(block), block, &ref) && is_owner_id(ref.state);
}

FAST_PATH bool is_internal_block(const void *block)
{
	const struct pagemap_entry *entry = pagemap_lookup(block);

	return (!entry->slots ||
		(uintptr_t)block - (uintptr_t)entry->start >= PAGEMAP_UNIT_BYTES) &&
	       internal_heap_contains(block);
}

/* Returns whether it has sampled @block. */
static bool count_allocation(void *block, size_t bytes, const struct call_site *call)
{
	if (is_countdown_stale())
		reset_profiler_countdown();
	countdown.bytes -= (ptrdiff_t)bytes;
	if (likely(countdown.bytes >= 0))
		return false;
	block_set_debug_state(block, DEBUG_STATE_SAMPLED);
	countdown.bytes = sampler_record_alloc(block, bytes, countdown.bytes + bytes, call);
	after_sample();
	return true;
}

static bool may_be_sampled(const void *block)
{
	return samples_exist() && !is_plain_slot(block);
}

/* free() and realloc() accept blocks of explicit heaps, which only their hooks observe. */
static bool is_observed(const void *block)
{
	return (mode_is_on(MODE_TRACE) || samples_exist()) &&
	       !entry_is_client_range(pagemap_lookup(block), block);
}

/* If the list node cannot be allocated, @block leaks. */
static COLD void defer_free(void *block, size_t bytes, u32 flags, uintptr_t caller)
{
	int saved_errno = errno;
	struct deferred_free *deferred = block_alloc(sizeof(*deferred));

	errno = saved_errno;
	if (!deferred)
		return;
	*deferred = (struct deferred_free){ load_relaxed(&deferred_frees), block, bytes, flags,
					    caller };
	while (!try_cmpxchg(&deferred_frees, &deferred->next, deferred))
		;
}

static COLD void run_deferred_frees(void)
{
	for (struct deferred_free *deferred = exchange(&deferred_frees, NULL), *next; deferred;
	     deferred = next) {
		next = deferred->next;
		debug_free(deferred->block, deferred->bytes, deferred->flags, deferred->caller);
		block_free(deferred);
	}
}

FAST_PATH bool enter_fork_barrier(void)
{
	if (unlikely(load_relaxed(&deferred_frees)) && !(load_relaxed(&fork_sequence) % 2))
		run_deferred_frees();
	return fork_barrier_enter();
}

/* fork locks explicit heaps before it closes the barrier, so it must not wait for this call. */
FAST_PATH void leave_barrier_if_explicit_heap(const void *block)
{
	if (unlikely(entry_is_client_range(pagemap_lookup(block), block)))
		fork_barrier_leave();
}

/* Enters the debug runtime, for a call that has entered the fork barrier. Returns errno. */
FAST_PATH int begin_call(const struct call_site *call)
{
	int saved_errno = errno;

	debug_enter();
	if (unlikely(under_memcheck))
		memcheck_mute();
	if (unlikely(!thread_random_state))
		init_thread();
	if (unlikely(mode_is_on(MODE_PEDANTIC)))
		check_all_blocks(call);
	return saved_errno;
}

FAST_PATH void *end_call(void *block, int saved_errno)
{
	if (unlikely(under_memcheck))
		memcheck_unmute();
	fork_barrier_leave();
	debug_leave(false);
	errno = block ? saved_errno : ENOMEM;
	return block;
}

/* free() accepts a block of an explicit heap, whose allocation was not counted. */
static size_t get_counted_bytes(const void *block)
{
	return entry_is_client_range(pagemap_lookup(block), block) ? 0 : debug_usable_bytes(block);
}

static NOINLINE void *alloc_counted(size_t bytes, size_t align, u32 flags, uintptr_t caller)
{
	void *block = align <= MIN_ALIGN ? try_alloc_counted(bytes) : NULL;

	if (likely(block))
		return flags & ALLOC_ZEROED ? memset(block, 0, bytes) : block;
	thread_counters.is_counting = false;
	block = debug_alloc(bytes, align, flags, caller);
	thread_counters.is_counting = true;
	thread_counters.allocated_bytes += get_counted_bytes(block);
	return block;
}

static NOINLINE void free_counted(void *block, size_t bytes, u32 flags, uintptr_t caller)
{
	if (likely(try_free_counted(block)))
		return;
	thread_counters.freed_bytes += get_counted_bytes(block);
	thread_counters.is_counting = false;
	debug_free(block, bytes, flags, caller);
	thread_counters.is_counting = true;
}

/* As in jemalloc, a block that stays in place counts as freed and allocated too. */
static NOINLINE void *realloc_counted(void *block, size_t bytes, size_t align, uintptr_t caller)
{
	size_t old_bytes = get_counted_bytes(block);

	thread_counters.is_counting = false;
	block = debug_realloc(block, bytes, align, caller);
	thread_counters.is_counting = true;
	if (block) {
		thread_counters.freed_bytes += old_bytes;
		thread_counters.allocated_bytes += get_counted_bytes(block);
	}
	return block;
}

static NOINLINE void *intercept_alloc(size_t bytes, size_t align, u32 flags, uintptr_t caller)
{
	struct call_site call = CALL_SITE(caller);
	int saved_errno;
	void *block;

	if (in_debug_runtime)
		return internal_alloc(bytes, align, flags & ALLOC_ZEROED);
	if (unlikely(!enter_fork_barrier()))
		return alloc_slow(bytes, align, flags & ALLOC_ZEROED);
	saved_errno = begin_call(&call);
	libraries_load();
	request_restore_handler();
	block = check_alloc(bytes, align, flags, is_guard_due(), &call);
	if (block)
		count_allocation(block, bytes, &call);
	if (mode_is_on(MODE_TRACE))
		trace_record_alloc(block, bytes, &call);
	return end_call(block, saved_errno);
}

/* Whether a call of the program's needs only the work of MODE_CHECK, which MODE_LEAKS shares. */
FAST_PATH bool is_only_checked(void)
{
	return (load_relaxed(&debug_modes) | MODE_LEAKS) ==
		       (MODE_CHECK | MODE_LEAKS | MODE_EVER_ENABLED) &&
	       likely(!in_debug_runtime) && likely(!thread_counters.is_counting) &&
	       likely(!load_relaxed(&deferred_frees));
}

/* intercept_alloc() if is_only_checked(). */
static NOINLINE void *alloc_checked(size_t bytes, u32 flags, uintptr_t caller)
{
	struct call_site call = CALL_SITE(caller);
	void *block;

	if (unlikely(!load_relaxed(&are_libraries_initialized)) || unlikely(!fork_barrier_enter()))
		return intercept_alloc(bytes, MIN_ALIGN, flags, caller);
	debug_enter();
	request_restore_handler();
	block = tracked_alloc_fast(bytes, flags, &call);
	fork_barrier_leave();
	debug_leave(false);
	if (unlikely(!block))
		errno = ENOMEM;
	return block;
}

void *debug_alloc(size_t bytes, size_t align, u32 flags, uintptr_t caller)
{
	if (!debug_modes)
		return alloc_slow(bytes, align, flags & ALLOC_ZEROED);
	if (is_only_checked() && likely(align <= MIN_ALIGN && bytes <= MAX_FILLED_BYTES))
		return alloc_checked(bytes, flags, caller);
	if (is_call_counted())
		return alloc_counted(bytes, align, flags, caller);
	if (unlikely(align != MIN_ALIGN) || !try_charge_countdown(bytes))
		return intercept_alloc(bytes, align, flags, caller);
	if (is_only_profiled())
		countdown.inline_epoch = countdown.epoch;
	return flags & ALLOC_ZEROED ? block_alloc_zeroed(bytes) : block_alloc(bytes);
}

/* Returns the explicit heap whose hooks handle @block, or NULL. */
FAST_PATH struct karena_heap *find_hooked_heap(const void *block)
{
	if (unlikely(guard_contains(block)))
		return guarded_block_get_heap(block);
	return unlikely(entry_is_client_range(pagemap_lookup(block), block)) ?
		       heap_find_hooked(block) :
		       NULL;
}

static NOINLINE void intercept_free(void *block, size_t bytes, u32 flags, uintptr_t caller)
{
	struct call_site call = CALL_SITE(caller);
	struct karena_heap *heap = find_hooked_heap(block);
	int saved_errno;

	if (unlikely(heap))
		return heap_free_block(heap, block, (struct heap_call){ "free", caller });
	if (in_debug_runtime)
		return is_internal_block(block) ? internal_free(block) :
						  check_free(block, bytes, flags, &call);
	if (unlikely(!enter_fork_barrier()))
		return defer_free(block, bytes, flags, caller);
	if (is_internal_block(block)) {
		internal_free(block);
		return fork_barrier_leave();
	}
	saved_errno = begin_call(&call);
	stack_cache_check_unload();
	if (mode_is_on(MODE_TRACE) && is_observed(block))
		trace_record_free(block, &call);
	if (may_be_sampled(block))
		samples_remove(block);
	leave_barrier_if_explicit_heap(block);
	check_free(block, bytes, flags, &call);
	end_call(block, saved_errno);
}

/* intercept_free() if is_only_checked() and no block has been sampled. */
static NOINLINE void free_checked(void *block, size_t bytes, u32 flags, uintptr_t caller)
{
	struct call_site call = CALL_SITE(caller);
	bool is_freed = false;

	if (likely(fork_barrier_enter())) {
		debug_enter();
		stack_cache_check_unload();
		is_freed = tracked_try_free(block, bytes, flags, &call);
		fork_barrier_leave();
		debug_leave(false);
	}
	if (unlikely(!is_freed))
		intercept_free(block, bytes, flags, caller);
}

void debug_free(void *block, size_t bytes, u32 flags, uintptr_t caller)
{
	if (!block)
		return;
	if (is_only_checked() && likely(!samples_exist()))
		return free_checked(block, bytes, flags, caller);
	if (is_call_counted())
		return free_counted(block, bytes, flags, caller);
	if (!modes_intercept_all() && is_plain_slot(block))
		return block_free(block);
	intercept_free(block, bytes, flags, caller);
}

static void *realloc_and_record(void *block, size_t bytes, size_t align,
				const struct call_site *call)
{
	struct detached_sample sample =
		may_be_sampled(block) ? samples_detach(block) : (struct detached_sample){};
	bool is_traced = mode_is_on(MODE_TRACE);
	void *moved;

	if (is_traced)
		trace_begin_realloc();
	moved = check_realloc(block, bytes, align, call);
	if (is_traced)
		trace_record_realloc(block, moved, bytes, call);
	if (sample.session)
		samples_finish_realloc(&sample, !moved);
	if (moved)
		count_allocation(moved, bytes, call);
	else if (sample.session)
		block_set_debug_state(block, DEBUG_STATE_SAMPLED);
	return moved;
}

static COLD void *realloc_during_fork(void *block, size_t bytes, size_t align, uintptr_t caller)
{
	void *moved;

	if (entry_is_client_range(pagemap_lookup(block), block))
		return plain_realloc(block, bytes, align);
	moved = alloc_slow(bytes, align, false);
	if (moved) {
		memcpy(moved, block, min_size(debug_usable_bytes(block), bytes));
		defer_free(block, SIZE_UNSTATED, FAMILY_MALLOC, caller);
	}
	return moved;
}

static NOINLINE void *intercept_realloc(void *block, size_t bytes, size_t align, uintptr_t caller)
{
	struct call_site call = CALL_SITE(caller);
	struct karena_heap *heap = find_hooked_heap(block);
	int saved_errno;

	if (unlikely(heap))
		return heap_realloc_block(heap, block, bytes,
					  (struct heap_call){ "realloc", caller });
	if (in_debug_runtime)
		return is_internal_block(block) ? internal_realloc(block, bytes) :
						  check_realloc(block, bytes, align, &call);
	if (unlikely(!enter_fork_barrier()))
		return realloc_during_fork(block, bytes, align, caller);
	if (is_internal_block(block)) {
		block = internal_realloc(block, bytes);
		fork_barrier_leave();
		return block;
	}
	saved_errno = begin_call(&call);
	libraries_load();
	leave_barrier_if_explicit_heap(block);
	if (is_observed(block))
		return end_call(realloc_and_record(block, bytes, align, &call), saved_errno);
	return end_call(check_realloc(block, bytes, align, &call), saved_errno);
}

void *debug_realloc(void *block, size_t bytes, size_t align, uintptr_t caller)
{
	if (!debug_modes)
		return plain_realloc(block, bytes, align);
	if (is_call_counted())
		return realloc_counted(block, bytes, align, caller);
	if (align == MIN_ALIGN && is_plain_slot(block) && try_charge_countdown(bytes))
		return block_realloc(block, bytes);
	return intercept_realloc(block, bytes, align, caller);
}

static size_t get_foreign_usable_bytes(void *, const void *block)
{
	if (internal_heap_contains(block))
		return internal_usable_bytes(block);
	return block_get_debug_state(block) == DEBUG_STATE_SAMPLED ? block_usable_bytes(block) : 0;
}

static void free_foreign_block(void *, void *block)
{
	intercept_free(block, SIZE_UNSTATED, FAMILY_MALLOC, CALLER);
}

static void *realloc_foreign_block(void *, void *block, size_t bytes)
{
	return intercept_realloc(block, bytes, MIN_ALIGN, CALLER);
}

const struct block_ops debug_foreign_block_ops = { get_foreign_usable_bytes, free_foreign_block,
						   realloc_foreign_block };

/* Under a mode it never resizes, which is always valid and avoids another type of event. */
size_t debug_resize(void *block, size_t bytes)
{
	return debug_modes || block_get_debug_state(block) ? debug_usable_bytes(block) :
							     block_resize(block, bytes);
}

static NOINLINE size_t get_usable_bytes_slow(const void *block)
{
	size_t usable;

	if (internal_heap_contains(block))
		return internal_usable_bytes(block);
	if (under_memcheck)
		memcheck_mute();
	usable = check_usable_bytes(block);
	if (under_memcheck)
		memcheck_unmute();
	return usable;
}

size_t debug_usable_bytes(const void *block)
{
	size_t usable = block_usable_bytes(block);

	return likely(usable) || !debug_modes ? usable : get_usable_bytes_slow(block);
}

/* The usable size of a block that may be tracked or guarded is the requested size. */
size_t debug_usable_bytes_for(size_t bytes, size_t align)
{
	size_t usable = block_usable_bytes_for(bytes, align);

	return usable && mode_is_on(TRACKING_MODES | MODE_GUARD_SAMPLED) ? bytes : usable;
}

bool debug_try_skip_alloc(size_t bytes)
{
	return try_charge_countdown(bytes);
}

struct debug_call debug_begin_call(const struct call_site *call)
{
	struct debug_call state = { errno, in_debug_runtime };

	if (state.is_nested)
		return state;
	while (!enter_fork_barrier())
		world_sleep_ms(1);
	begin_call(call);
	libraries_load();
	return state;
}

void debug_end_call(struct debug_call state)
{
	if (!state.is_nested)
		end_call(NULL, 0);
	errno = state.saved_errno;
}

bool debug_is_guard_due(void)
{
	return is_guard_due();
}

bool debug_count_allocation(void *block, size_t bytes, const struct call_site *call)
{
	return count_allocation(block, bytes, call);
}
