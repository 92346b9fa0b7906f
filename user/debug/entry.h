/* SPDX-License-Identifier: MIT */
/*
 * The allocator as the program's entry points call it: core/alloc.h plus the debug modes.
 *
 * The inline paths here are the core's at GATE_PUBLIC, and test for no mode. A mode closes that
 * gate, which sends calls to the cache-miss path. A sampling mode closes it only to allocations,
 * which it counts and forwards to the core. It gives each sampled block a debug state, so that only
 * the frees of those blocks miss the fast path.
 */
#ifndef KARENA_DEBUG_ENTRY_H
#define KARENA_DEBUG_ENTRY_H

#include "core/alloc.h"
#include "core/realloc.h"
#include "debug/runtime/alloc_flags.h"
#include "debug/runtime/modes.h"

/* In an exported function: the return address in the program, where backtraces begin. */
#define CALLER ((uintptr_t)__builtin_return_address(0))

/* With no mode on, this is alloc_slow(). */
void *debug_alloc(size_t bytes, size_t align, u32 flags, uintptr_t caller);
void debug_free(void *block, size_t bytes, u32 flags, uintptr_t caller);
void *debug_realloc(void *block, size_t bytes, size_t align, uintptr_t caller);
size_t debug_resize(void *block, size_t bytes);
size_t debug_usable_bytes(const void *block);
size_t debug_usable_bytes_for(size_t bytes, size_t align);

/* Calls @miss instead of debug_alloc() if the fast path fails. */
FAST_PATH void *entry_alloc_or(size_t bytes, enum alloc_flags family, __typeof__(debug_alloc) miss)
{
	void *block = alloc_fast(bytes, GATE_PUBLIC);

	return likely(block) ? block : miss(bytes, MIN_ALIGN, family, CALLER);
}

FAST_PATH void *entry_alloc(size_t bytes, enum alloc_flags family)
{
	return entry_alloc_or(bytes, family, debug_alloc);
}

FAST_PATH void *entry_alloc_aligned(size_t bytes, size_t align, enum alloc_flags family)
{
	void *block = alloc_fast_aligned(get_aligned_size(bytes, align), align, GATE_PUBLIC);

	return likely(block) ? block : debug_alloc(bytes, align, family, CALLER);
}

FAST_PATH void *entry_alloc_zeroed(size_t bytes)
{
	void *block = alloc_fast(bytes, GATE_PUBLIC);

	if (likely(block))
		return __builtin_memset(block, 0, bytes);
	return debug_alloc(bytes, MIN_ALIGN, FAMILY_MALLOC | ALLOC_ZEROED, CALLER);
}

FAST_PATH void entry_free(void *block, size_t bytes, enum alloc_flags family)
{
	struct block_ref ref;
	bool is_slot = entry_read_slot(pagemap_lookup_fast(block), block, &ref);

	if (likely(is_slot) && likely(free_fast(block, ref, GATE_PUBLIC)))
		return;
	if (unlikely(debug_modes))
		return debug_free(block, bytes, family, CALLER);
	if (is_slot && likely(is_owner_id(ref.state)))
		return free_past_bin(thread_tcache, ref);
	free_slow(block);
}

FAST_PATH void *entry_realloc(void *block, size_t bytes)
{
	if (unlikely(debug_modes))
		return debug_realloc(block, bytes, MIN_ALIGN, CALLER);
	return block_realloc(block, bytes);
}

#endif /* KARENA_DEBUG_ENTRY_H */
