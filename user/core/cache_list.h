// SPDX-License-Identifier: MIT
/* The control block's list of caches, which the module and the tool read. Hold threads_lock. */
#ifndef KARENA_CORE_CACHE_LIST_H
#define KARENA_CORE_CACHE_LIST_H

#include "arena/device.h"
#include "core/size_class.h"

/* @previous is the address of the word that points at a node. */
static inline void cache_list_add_locked(struct karena_cache *cache)
{
	cache->next = control_block.caches;
	cache->previous = (uintptr_t)&control_block.caches;
	cache->cookie = (uintptr_t)cache ^ KARENA_CACHE_COOKIE;
	cache->stack_count = SMALL_CLASSES;
	if (cache->next)
		((struct karena_cache *)cache->next)->previous = (uintptr_t)&cache->next;
	store_release(&control_block.caches, (uintptr_t)cache);
}

static inline void cache_list_remove_locked(struct karena_cache *cache)
{
	if (cache->next)
		((struct karena_cache *)cache->next)->previous = cache->previous;
	store_release((__u64 *)cache->previous, cache->next);
	store_release(&cache->cookie, 0);
}

#endif /* KARENA_CORE_CACHE_LIST_H */
