// SPDX-License-Identifier: MIT
/* jemalloc's mallocx family. MALLOCX_ZERO covers the whole usable size, as it does there. */
#include <karena/mallocx.h>

#include <string.h>

#include "debug/entry.h"

#define LG_ALIGN_MASK 0x3f

static size_t alignment_of(int flags)
{
	return (size_t)1 << (flags & LG_ALIGN_MASK);
}

/* Zeroes what a block has gained, if the flags ask for it. Gives the usable size. */
static size_t zero_growth(char *block, size_t old_bytes, int flags)
{
	size_t bytes = debug_usable_bytes(block);

	if (flags & MALLOCX_ZERO && bytes > old_bytes)
		memset(block + old_bytes, 0, bytes - old_bytes);
	return bytes;
}

EXPORT size_t nallocx(size_t size, int flags)
{
	return debug_usable_bytes_for(size, alignment_of(flags));
}

EXPORT void *mallocx(size_t size, int flags)
{
	if (flags & MALLOCX_ZERO)
		return debug_alloc(
			max_size(size, block_usable_bytes_for(size, alignment_of(flags))),
			alignment_of(flags), FAMILY_MALLOC | ALLOC_ZEROED, CALLER);
	return entry_alloc_aligned(size, alignment_of(flags), FAMILY_MALLOC);
}

EXPORT void *rallocx(void *ptr, size_t size, int flags)
{
	size_t old_bytes = debug_usable_bytes(ptr), align = alignment_of(flags);
	void *block;

	if (old_bytes && !((uintptr_t)ptr % align) && nallocx(size, flags) == old_bytes)
		return ptr;
	block = debug_realloc(ptr, size, max_size(align, MIN_ALIGN), CALLER);
	if (block)
		zero_growth(block, old_bytes, flags);
	return block;
}

EXPORT size_t xallocx(void *ptr, size_t size, size_t extra, int flags)
{
	size_t old_bytes = debug_usable_bytes(ptr);

	if (debug_resize(ptr, size + min_size(extra, SIZE_MAX - size)) < size)
		debug_resize(ptr, size);
	return zero_growth(ptr, old_bytes, flags);
}

EXPORT size_t sallocx(const void *ptr, int flags)
{
	(void)flags;
	return debug_usable_bytes(ptr);
}

EXPORT void dallocx(void *ptr, int flags)
{
	(void)flags;
	entry_free(ptr, SIZE_UNSTATED, FAMILY_MALLOC);
}

/* Any size from the one asked for to the usable one is right here. */
EXPORT void sdallocx(void *ptr, size_t size, int flags)
{
	(void)size, (void)flags;
	entry_free(ptr, SIZE_UNSTATED, FAMILY_MALLOC);
}
