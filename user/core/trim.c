// SPDX-License-Identifier: MIT
#include "core/trim.h"

#include <errno.h>

#include "arena/device.h"
#include "core/central.h"
#include "core/inspect.h"
#include "core/overlay.h"
#include "core/remote_free.h"

u32 reclaimer_is_parked;

/* Only the pages of its tags are left, which are under a 256th of it. */
static bool is_released(const struct tlsf_pool *pool)
{
	return (pool->arena->idle_pages << page_shift) * 256 <= pool->arena->bytes;
}

/* Moves empty pools to @removed: all of them, or those that have no pages to reuse. */
static void remove_empty_pools_locked(struct tlsf_heap *heap, bool is_forced, struct list *removed)
{
	for (struct link *link = heap->pools.last, *prev; link; link = prev) {
		struct tlsf_pool *pool = container_of(link, struct tlsf_pool, link);

		prev = link->prev;
		if (!tlsf_pool_is_empty(pool->start) || !(is_forced || is_released(pool)))
			continue;
		tlsf_pool_remove_locked(pool);
		list_append(removed, link);
	}
}

static void unmap_empty_arenas(struct shard *shard, bool is_forced)
{
	struct list removed = { NULL, NULL };

	if (!shard_lock_unless_forking(shard))
		return;
	store_relaxed(&shard->pages.has_released, false);
	if (is_forced) {
		remote_free_close_locked(shard);
		central_trim_locked(shard);
	}
	remove_empty_pools_locked(&shard->spans, is_forced, &removed);
	if (single_threaded() || !load_relaxed(&freed_layer_count))
		remove_empty_pools_locked(&shard->meta, is_forced, &removed);
	if (shard == shards)
		remove_empty_pools_locked(&huge_spans, is_forced, &removed);
	/* For wait_for_releases(). */
	lock_acquire(&shard->pages.reclaim_lock);
	shard_unlock(shard);
	for (struct link *link = removed.first, *next; link; link = next) {
		next = link->next;
		arena_discard(container_of(link, struct tlsf_pool, link)->arena);
	}
	lock_release(&shard->pages.reclaim_lock);
}

static void wake_reclaimer(void)
{
	/* Pairs with the barrier between its store of the flag and its look at the heap. */
	full_barrier();
	if (load_relaxed(&reclaimer_is_parked) && exchange(&reclaimer_is_parked, 0))
		futex_wake(&reclaimer_is_parked);
}

static void free_spare_blocks(void)
{
	for (struct shard *shard = shards; shard < shards + get_shard_count(); shard++)
		large_cache_set_spare(shard, NULL);
}

int64_t trim_serve_request(size_t kind, u64 value)
{
	u64 released_bytes = load_relaxed(&control_block.released_bytes);
	int64_t result = kind == REQUEST_TRIM ? 0 : setting_apply(kind, value);

	if (kind != REQUEST_TRIM && result != -EBUSY)
		return result;
	/* Cached blocks count against a new limit too. */
	trim_caches();
	if (kind != REQUEST_TRIM)
		return setting_apply(kind, value);
	decay_release_all(false);
	return (int64_t)(load_relaxed(&control_block.released_bytes) - released_bytes);
}

void trim_run_step(size_t requested_bytes)
{
	/* Each free may then empty an arena, whose addresses the program needs at once. */
	u32 refusal_ms = load_relaxed(&arena_refusal_ms);
	bool is_forced = refusal_ms, is_new_tick;

	if (!decay_needs_step())
		return threads_scan(false);
	free_spare_blocks();
	is_new_tick = decay_run_step(requested_bytes);
	inspect_serve_requests(trim_serve_request);
	remote_free_run_deferred();
	threads_scan(is_new_tick);
	for (struct shard *shard = shards; shard < shards + get_shard_count(); shard++)
		if (is_forced || load_relaxed(&shard->pages.has_released))
			unmap_empty_arenas(shard, is_forced);
	if (is_forced && decay_read_clock() - refusal_ms < ARENA_REFUSAL_MS)
		decay_request();
	else if (is_forced)
		try_cmpxchg(&arena_refusal_ms, &refusal_ms, 0);
	if (!single_threaded())
		wake_reclaimer();
}

void trim_before_fork(void)
{
	struct page_counts totals;

	/* MADV_FREE does nothing to a page that a fork has shared, so what is due cannot wait. */
	trim_poll(PTRDIFF_MAX / 2);
	totals = pages_get_totals();
	/* Each child would get page tables for the lazy pages, which no reclaim can take. */
	for (u32 i = 0; page_counts_get_idle(&totals) > totals.dirty && i < get_shard_count(); i++)
		unmap_empty_arenas(&shards[i], true);
}

void trim_caches(void)
{
	threads_drain_all();
	free_spare_blocks();
	remote_free_run_deferred();
	for (struct shard *shard = shards; shard < shards + get_shard_count(); shard++)
		unmap_empty_arenas(shard, true);
}

bool trim_heap(void)
{
	u64 released_bytes = load_relaxed(&control_block.released_bytes);

	decay_read_memory_limit();
	trim_caches();
	return decay_release_all(true) ||
	       load_relaxed(&control_block.released_bytes) != released_bytes;
}
