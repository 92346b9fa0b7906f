// SPDX-License-Identifier: MIT
#include "heap/hooks.h"

const struct heap_hooks *heap_hooks;

void heap_attach_hooks_locked(struct karena_heap *heap, bool is_new)
{
	if (heap->flags & HEAP_WATCHED)
		return;
	heap->hook_state = heap_hooks->attach(heap, is_new);
	if (!heap->hook_state)
		return;
	store_relaxed(&heap->flags, heap->flags | HEAP_HOOKED);
	store_relaxed(&heap->lockless_below, 0);
}

void heap_remove_hooks_locked(struct karena_heap *heap)
{
	store_relaxed(&heap->flags, heap->flags & ~HEAP_HOOKED);
	store_relaxed(&heap->lockless_below, heap_needs_lock(heap) ? 0 : HEAP_MAX_BYTES);
}

struct karena_heap *heap_find_hooked(const void *address)
{
	const struct pagemap_entry *entry = pagemap_lookup(address);
	struct karena_heap *heap;

	if (!entry_is_client_range(entry, address) || entry->ops != &heap_block_ops)
		return NULL;
	heap = ((struct extent *)entry->start)->heap;
	return heap_is_hooked(heap) ? heap : NULL;
}
