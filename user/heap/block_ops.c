// SPDX-License-Identifier: MIT
/* How free(), realloc() and malloc_usable_size() reach the blocks of a heap. */
#include "heap/block.h"

static size_t get_usable_bytes_in(void *range, const void *block)
{
	return heap_get_usable_bytes(((struct extent *)range)->heap, block);
}

static void free_in(void *range, void *block)
{
	heap_free_block(((struct extent *)range)->heap, block, HEAP_CALL("free"));
}

static void *realloc_in(void *range, void *block, size_t bytes)
{
	return heap_realloc_block(((struct extent *)range)->heap, block, bytes,
				  HEAP_CALL("realloc"));
}

const struct block_ops heap_block_ops = {
	.usable_bytes = get_usable_bytes_in,
	.free = free_in,
	.realloc = realloc_in,
};
