// SPDX-License-Identifier: MIT
/* The life of a heap: its policy, creating, resetting and destroying it, and fork. */
#include <string.h>

#include "core/fork.h"
#include "core/init.h"
#include "heap/cache.h"
#include "heap/extent.h"
#include "heap/hooks.h"
#include "heap/resident.h"

#define KNOWN_FLAGS (KARENA_HEAP_SHARED | KARENA_HEAP_DEFERRED | KARENA_HEAP_REALTIME)
#define SPACES " \t\r\n"

_Static_assert(sizeof(struct karena_heap) + KIB < KARENA_HEAP_MIN_BYTES, "room for blocks");

static const struct {
	char name[14];
	u8 order, search;
} policies[] = {
	[KARENA_POLICY_SEGREGATED] = { "segregated", FIT_BY_SIZE, FIT_FIRST },
	[KARENA_POLICY_LIFO_FIRST] = { "lifo-first", FIT_LIFO, FIT_FIRST },
	[KARENA_POLICY_LIFO_NEXT] = { "lifo-next", FIT_LIFO, FIT_NEXT },
	[KARENA_POLICY_LIFO_BEST] = { "lifo-best", FIT_LIFO, FIT_BEST },
	[KARENA_POLICY_ADDRESS_FIRST] = { "address-first", FIT_BY_ADDRESS, FIT_FIRST },
	[KARENA_POLICY_ADDRESS_NEXT] = { "address-next", FIT_BY_ADDRESS, FIT_NEXT },
	[KARENA_POLICY_ADDRESS_BEST] = { "address-best", FIT_BY_ADDRESS, FIT_BEST },
	[KARENA_POLICY_IMPLICIT] = { "implicit", FIT_UNLISTED, FIT_FIRST },
};

/* Guards both lists. It comes before the lock of any heap. */
static struct lock heaps_lock;
static struct list shared_heaps; /* but for the real-time ones, which no child has */
static struct list residents;

EXPORT const char *karena_policy_name(int policy)
{
	return (size_t)policy < ARRAY_SIZE(policies) ? policies[policy].name : NULL;
}

/* Not tolower(), whose answer for I depends on the locale. */
static bool spells(const char *text, const char *name)
{
	for (text += strspn(text, SPACES); *name; text++, name++)
		if (*text != *name && *text != (*name == '-' ? '_' : *name - 'a' + 'A'))
			return false;
	return !text[strspn(text, SPACES)];
}

EXPORT int karena_policy_parse(const char *name)
{
	for (size_t policy = 0; name && policy < ARRAY_SIZE(policies); policy++)
		if (spells(name, policies[policy].name))
			return (int)policy;
	errno = EINVAL;
	return -1;
}

static void lock_heaps(void)
{
	lock_acquire(&heaps_lock);
	for (struct link *link = shared_heaps.first; link; link = link->next)
		lock_acquire(&container_of(link, struct karena_heap, link)->lock);
}

static void unlock_heaps(void)
{
	for (struct link *link = shared_heaps.first; link; link = link->next)
		lock_release(&container_of(link, struct karena_heap, link)->lock);
	lock_release(&heaps_lock);
}

static void forget_residents(void)
{
	while (residents.first) {
		struct link *link = residents.first;

		list_remove(&residents, link);
		resident_forget(container_of(link, struct resident, link));
	}
}

static struct atfork_handler atfork_handler = { .lock = lock_heaps,
						.unlock = unlock_heaps,
						.reinit_child = forget_residents };

/* Applies list_append() or list_remove() to the list that fork finds the heap on, if any. */
static void tell_fork(struct karena_heap *heap, void (*change)(struct list *, struct link *))
{
	if (!(heap->flags & (KARENA_HEAP_SHARED | KARENA_HEAP_REALTIME)))
		return;
	fork_add_handler(&atfork_handler);
	lock_acquire(&heaps_lock);
	if (heap->resident)
		change(&residents, &heap->resident->link);
	else
		change(&shared_heaps, &heap->link);
	lock_release(&heaps_lock);
}

static bool is_valid(const struct karena_heap_config *config)
{
	bool realtime = config->flags & KARENA_HEAP_REALTIME;

	for (size_t i = 0; i < ARRAY_SIZE(config->reserved); i++)
		if (config->reserved[i])
			return false;
	if ((size_t)config->policy >= ARRAY_SIZE(policies) || config->flags & ~KNOWN_FLAGS)
		return false;
	if (!config->memory && !realtime)
		return !config->limit_bytes || config->limit_bytes >= KARENA_HEAP_MIN_BYTES;
	return !(config->memory && realtime) && config->limit_bytes >= KARENA_HEAP_MIN_BYTES &&
	       config->limit_bytes < TLSF_MAX_BYTES &&
	       (uintptr_t)config->memory <= (1UL << FIT_ADDRESS_BITS) - config->limit_bytes;
}

static void configure(struct karena_heap *heap, const struct karena_heap_config *config)
{
	size_t limit = config->limit_bytes ? config->limit_bytes : SIZE_MAX;
	size_t room = min_size(limit, 1UL << FIT_ADDRESS_BITS) - heap_footprint_for(heap, 0);

	heap->flags = config->flags | (under_memcheck ? HEAP_WATCHED : 0);
	heap->has_limit = config->limit_bytes;
	heap->lockless_below = heap_needs_lock(heap) ? 0 : HEAP_MAX_BYTES;
	heap->max_bytes = room * STARTS_RATIO / (STARTS_RATIO + 1);
	heap->fit.policy.order = policies[config->policy].order;
	heap->fit.policy.search = policies[config->policy].search;
	heap->fit.policy.deferred = config->flags & KARENA_HEAP_DEFERRED;
}

/*
 * The other policies are defined by where they place each block, and memcheck must see each call.
 * A small limit has no room for the fragmentation that cached blocks cause.
 */
static bool uses_cache(const struct karena_heap_config *config)
{
	return config->policy == KARENA_POLICY_SEGREGATED &&
	       !(config->flags & KARENA_HEAP_DEFERRED) && !under_memcheck &&
	       (!config->limit_bytes || config->limit_bytes >= CACHE_MIN_LIMIT_BYTES);
}

static struct karena_heap *create_growing(const struct karena_heap_config *config)
{
	size_t struct_bytes = heap_get_struct_bytes(uses_cache(config));
	struct shard *shard = client_get_shard();
	struct karena_heap *heap = meta_alloc(shard, struct_bytes);

	if (!heap)
		return fail(ENOMEM);
	memset(heap, 0, struct_bytes);
	heap->has_cache = uses_cache(config);
	heap->shard = shard;
	heap->marks_pages = true;
	configure(heap, config);
	if (extent_grow(heap, 0))
		return heap;
	meta_free(shard, heap);
	return fail(ENOMEM);
}

static struct karena_heap *create_fixed(const struct karena_heap_config *config, char *memory)
{
	struct karena_heap *heap = extent_create_fixed(memory, config->limit_bytes);

	configure(heap, config);
	extent_select(heap->current);
	return heap;
}

static struct karena_heap *create_realtime(const struct karena_heap_config *config)
{
	struct resident *resident = resident_create(config->limit_bytes, &heap_block_ops);
	struct karena_heap *heap;

	if (!resident)
		return NULL;
	heap = create_fixed(config, resident->start);
	heap->resident = resident;
	return heap;
}

EXPORT struct karena_heap *karena_heap_create(const struct karena_heap_config *config)
{
	const struct karena_heap_config defaults = { 0 };
	struct karena_heap *heap;

	config = config ? config : &defaults;
	if (!is_valid(config))
		return fail(EINVAL);
	heap_init();
	if (config->memory)
		heap = create_fixed(config, config->memory);
	else if (config->flags & KARENA_HEAP_REALTIME)
		heap = create_realtime(config);
	else
		heap = create_growing(config);
	if (!heap)
		return NULL;
	heap_poll_hooks_locked(heap, true);
	tell_fork(heap, list_append);
	return heap;
}

static void drop_payloads_locked(struct karena_heap *heap)
{
	if (heap->flags & HEAP_WATCHED)
		memcheck_pool_dropped(heap);
	fit_clear(&heap->fit);
	cache_clear(heap);
	for (struct extent *extent = extent_first(heap); extent; extent = extent_next(extent))
		extent_empty(extent);
	extent_select(extent_first(heap));
}

EXPORT void karena_heap_reset(struct karena_heap *heap)
{
	heap_lock(heap);
	if (!heap_is_hooked(heap) || !heap_hooks->reset(heap, HEAP_CALLER))
		drop_payloads_locked(heap);
	heap_count(heap, 0);
	heap_poll_hooks_locked(heap, true);
	heap_unlock(heap);
}

EXPORT void karena_heap_destroy(struct karena_heap *heap)
{
	if (!heap)
		return;
	tell_fork(heap, list_remove);
	if (heap_is_hooked(heap))
		heap_hooks->detach(heap, HEAP_CALLER);
	if (heap->flags & HEAP_WATCHED) {
		memcheck_pool_dropped(heap);
		if (!heap->shard)
			memcheck_reclaim(heap->current->blocks.first,
					 heap->current->end - (char *)heap->current->blocks.first);
	}
	if (heap->resident) {
		resident_destroy(heap->resident);
	} else if (heap->shard) {
		while (extent_first(heap))
			extent_remove(extent_first(heap));
		client_count_bytes(heap->shard, -(ptrdiff_t)heap->counted_bytes);
		meta_free(heap->shard, heap);
	}
}
