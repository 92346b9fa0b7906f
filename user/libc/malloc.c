// SPDX-License-Identifier: MIT
/* The malloc family of C and POSIX, with the edge cases of glibc. */
#include <errno.h>
#include <karena/mallocx.h>
#include <malloc.h>
#include <stdlib.h>

#include "core/init.h"
#include "debug/entry.h"

static void *fail(int error)
{
	errno = error;
	return NULL;
}

EXPORT void *malloc(size_t size)
{
	return entry_alloc(size, FAMILY_MALLOC);
}

EXPORT void free(void *ptr)
{
	entry_free(ptr, SIZE_UNSTATED, FAMILY_MALLOC);
}

EXPORT void *calloc(size_t nmemb, size_t size)
{
	if (unlikely(__builtin_mul_overflow(nmemb, size, &size)))
		return fail(ENOMEM);
	return entry_alloc_zeroed(size);
}

EXPORT void *realloc(void *ptr, size_t size)
{
	if (!ptr)
		return entry_alloc(size, FAMILY_MALLOC);
	if (likely(size))
		return entry_realloc(ptr, size);
	free(ptr);
	return NULL;
}

EXPORT void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
	if (unlikely(__builtin_mul_overflow(nmemb, size, &size)))
		return fail(ENOMEM);
	return realloc(ptr, size);
}

/* Any alignment is rounded up to a power of two. */
EXPORT void *memalign(size_t alignment, size_t size)
{
	if (unlikely(alignment > SIZE_MAX / 2 + 1))
		return fail(EINVAL);
	return entry_alloc_aligned(size, 2UL << highest_bit(max_size(alignment, MIN_ALIGN) - 1),
				   FAMILY_MALLOC);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	if (unlikely(!is_power_of_two(alignment)))
		return fail(EINVAL);
	return entry_alloc_aligned(size, alignment, FAMILY_MALLOC);
}

EXPORT int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	void *block;

	if (unlikely(!is_power_of_two(alignment) || alignment < sizeof(void *)))
		return EINVAL;
	block = entry_alloc_aligned(size, alignment, FAMILY_MALLOC);
	if (unlikely(!block))
		return ENOMEM;
	*memptr = block;
	return 0;
}

EXPORT void *valloc(size_t size)
{
	heap_init();
	/* NOLINTNEXTLINE(readability-suspicious-call-argument): a page is the alignment */
	return entry_alloc_aligned(size, page_bytes, FAMILY_MALLOC);
}

EXPORT void *pvalloc(size_t size)
{
	heap_init();
	return valloc(max_size(size, align_up(size, page_bytes)));
}

EXPORT size_t malloc_usable_size(void *ptr)
{
	return debug_usable_bytes(ptr);
}

/* The slab gives the size in any case, so only a mode looks at it. */
EXPORT void free_sized(void *ptr, size_t size)
{
	entry_free(ptr, size, FAMILY_MALLOC);
}

EXPORT void free_aligned_sized(void *ptr, size_t alignment, size_t size)
{
	(void)alignment;
	free_sized(ptr, size);
}

/* Wrappers call these to reach the real malloc, and pass the blocks to free. */
ALIAS(__libc_malloc, malloc);
ALIAS(__libc_free, free);
ALIAS(__libc_calloc, calloc);
ALIAS(__libc_realloc, realloc);
ALIAS(__libc_memalign, memalign);
ALIAS(__libc_valloc, valloc);
ALIAS(__libc_pvalloc, pvalloc);
/* Gone from glibc's headers, but old programs still bind to it. */
ALIAS(cfree, free);
