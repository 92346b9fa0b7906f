// SPDX-License-Identifier: MIT
/*
 * The debugging entry points are aliases, which ignore their further arguments: their blocks have
 * no header. Every pointer into a block keeps it alive, so the ignore_off_page ones are aliases
 * too.
 */
#include "gc/libgc/alloc.h"

#include <errno.h>
#include <string.h>
#include <wchar.h>

#include "gc/free_list.h"
#include "gc/libgc/descriptor.h"
#include "gc/libgc/log.h"

/* libgc's numbers. A custom kind has the collector's. */
enum {
	KIND_PTRFREE,
	KIND_NORMAL,
	KIND_UNCOLLECTABLE,
	KIND_ATOMIC_UNCOLLECTABLE
};

static enum collected convert_kind(int libgc_kind)
{
	get_collector();
	switch (libgc_kind) {
	case KIND_PTRFREE:
		return COLLECTED_LEAF;
	case KIND_NORMAL:
		return alloc_mode.normal_kind;
	case KIND_UNCOLLECTABLE:
		return COLLECTED_ROOT;
	case KIND_ATOMIC_UNCOLLECTABLE:
		return COLLECTED_ROOT_LEAF;
	default:
		if ((unsigned int)libgc_kind >= COLLECTED_KINDS ||
		    !custom_kinds[libgc_kind].is_defined)
			die("kind %d is not one that GC_new_kind() has returned", libgc_kind);
		return libgc_kind;
	}
}

static size_t add_padding(size_t size)
{
	return max_size(size, size + alloc_mode.pad_bytes);
}

void *alloc_try_kind(size_t size, enum collected kind)
{
	return collector->alloc(add_padding(size), kind);
}

void *alloc_report_failure(size_t size)
{
	oom_fn *handler = load_acquire(&GC_oom_fn);

	return handler ? handler(size) : NULL;
}

static NOINLINE void *alloc_libgc_kind(size_t size, int libgc_kind)
{
	enum collected kind = convert_kind(libgc_kind);
	bool is_root = kind == COLLECTED_ROOT || kind == COLLECTED_ROOT_LEAF;

	/* No pointer has to keep an uncollectable block alive, so it needs no padding. */
	return (is_root ? collector->alloc(size, kind) : alloc_try_kind(size, kind)) ?:
		       alloc_report_failure(size);
}

FAST_PATH void *alloc_inline(size_t size, int libgc_kind, const ptrdiff_t *lists_offset)
{
	size_t limit = load_acquire(&alloc_mode.inline_limit);
	size_t last_offset = size + alloc_mode.pad_bytes - 1;

	if (likely(last_offset < limit)) {
		struct free_list *list =
			*(struct free_list **)((char *)__builtin_thread_pointer() + *lists_offset);

		if (likely(list) && likely(list[last_offset / MIN_ALIGN].bits))
			return free_list_pop(list + last_offset / MIN_ALIGN);
	}
	return alloc_libgc_kind(size, libgc_kind);
}

EXPORT void *GC_malloc(size_t size)
{
	return alloc_inline(size, KIND_NORMAL, &alloc_mode.normal_lists_offset);
}
ALIAS(GC_malloc_ignore_off_page, GC_malloc);
ALIAS(GC_malloc_stubborn, GC_malloc);
ALIAS(GC_debug_malloc, GC_malloc);
ALIAS(GC_debug_malloc_ignore_off_page, GC_malloc);
ALIAS(GC_debug_malloc_replacement, GC_malloc);
ALIAS(GC_debug_malloc_stubborn, GC_malloc);

EXPORT void *GC_malloc_atomic(size_t size)
{
	return alloc_inline(size, KIND_PTRFREE, &alloc_mode.leaf_lists_offset);
}
ALIAS(GC_malloc_atomic_ignore_off_page, GC_malloc_atomic);
ALIAS(GC_debug_malloc_atomic, GC_malloc_atomic);
ALIAS(GC_debug_malloc_atomic_ignore_off_page, GC_malloc_atomic);

EXPORT void *GC_malloc_uncollectable(size_t size)
{
	return alloc_libgc_kind(size, KIND_UNCOLLECTABLE);
}
ALIAS(GC_debug_malloc_uncollectable, GC_malloc_uncollectable);

EXPORT void *GC_malloc_atomic_uncollectable(size_t size)
{
	return alloc_libgc_kind(size, KIND_ATOMIC_UNCOLLECTABLE);
}
ALIAS(GC_debug_malloc_atomic_uncollectable, GC_malloc_atomic_uncollectable);

EXPORT void *GC_generic_malloc(size_t size, int kind)
{
	return alloc_libgc_kind(size, kind);
}
ALIAS(GC_generic_malloc_ignore_off_page, GC_generic_malloc);
ALIAS(GC_generic_or_special_malloc, GC_generic_malloc);
ALIAS(GC_debug_generic_or_special_malloc, GC_generic_malloc);
ALIAS(GC_malloc_kind, GC_generic_malloc);
ALIAS(GC_malloc_kind_global, GC_generic_malloc);

EXPORT void *GC_generic_malloc_uncollectable(size_t size, int kind)
{
	if (kind != KIND_UNCOLLECTABLE && kind != KIND_ATOMIC_UNCOLLECTABLE)
		die_of_missing_feature("GC_generic_malloc_uncollectable for a collectable kind");
	return alloc_libgc_kind(size, kind);
}

/* The caller has added any padding to @bytes. */
EXPORT void GC_generic_malloc_many(size_t bytes, int libgc_kind, void **head)
{
	enum collected kind = convert_kind(libgc_kind);

	collector->alloc_list(bytes, kind, head);
}

EXPORT void *GC_malloc_many(size_t size)
{
	enum collected kind = convert_kind(KIND_NORMAL);
	void *head;

	collector->alloc_list(add_padding(size), kind, &head);
	return head;
}

/* libgc accepts any @align, and is right only for powers of two. */
EXPORT void *GC_memalign(size_t align, size_t size)
{
	enum collected kind = convert_kind(KIND_NORMAL);

	if (align > MIN_ALIGN && !is_power_of_two(align)) {
		errno = EINVAL;
		return NULL;
	}
	return collector->alloc_aligned(add_padding(size), align, kind) ?:
									  alloc_report_failure(size);
}

EXPORT int GC_posix_memalign(void **result, size_t align, size_t size)
{
	void *block;

	if (!is_power_of_two(align) || align < sizeof(void *))
		return EINVAL;
	block = GC_memalign(align, size);
	if (block)
		*result = block;
	return block ? 0 : ENOMEM;
}

EXPORT void GC_free(void *block)
{
	if (block)
		get_collector()->free(block);
}
ALIAS(GC_debug_free, GC_free);

EXPORT void *GC_realloc(void *block, size_t size)
{
	if (!block)
		return GC_malloc(size);
	if (size)
		return get_collector()->resize(block, size, alloc_mode.pad_bytes,
					       alloc_report_failure);
	GC_free(block);
	return NULL;
}
ALIAS(GC_debug_realloc, GC_realloc);
ALIAS(GC_debug_realloc_replacement, GC_realloc);

EXPORT char *GC_strndup(const char *text, size_t max_length)
{
	size_t length = strnlen(text, max_length);
	char *copy = GC_malloc_atomic(length + 1);

	if (copy)
		*(char *)mempcpy(copy, text, length) = '\0';
	return copy;
}
ALIAS(GC_debug_strndup, GC_strndup);

EXPORT char *GC_strdup(const char *text)
{
	return text ? GC_strndup(text, PTRDIFF_MAX) : NULL;
}
ALIAS(GC_debug_strdup, GC_strdup);

EXPORT wchar_t *GC_wcsdup(const wchar_t *text)
{
	size_t bytes = (wcslen(text) + 1) * sizeof(*text);
	wchar_t *copy = GC_malloc_atomic(bytes);

	return copy ? memcpy(copy, text, bytes) : NULL;
}
ALIAS(GC_debug_wcsdup, GC_wcsdup);

/* @size may be NULL. Returns -1, and a size of 0, if @address is in no block. */
EXPORT int GC_get_kind_and_size(const void *address, size_t *size)
{
	static const int libgc_kinds[COLLECTED_FIRST_CUSTOM] = {
		[COLLECTED_NO] = -1,
		[COLLECTED_SCANNED] = KIND_NORMAL,
		[COLLECTED_LEAF] = KIND_PTRFREE,
		[COLLECTED_UNPADDED] = KIND_NORMAL,
		[COLLECTED_ROOT] = KIND_UNCOLLECTABLE,
		[COLLECTED_ROOT_LEAF] = KIND_ATOMIC_UNCOLLECTABLE,
	};
	struct block block;

	if (!get_collector()->find_block_start(address, &block) &&
	    !collector->find_block(address, &block))
		block = (struct block){};
	if (size)
		*size = block.bytes;
	return block.collected < COLLECTED_FIRST_CUSTOM ? libgc_kinds[block.collected] :
							  (int)block.collected;
}

EXPORT size_t GC_size(const void *block)
{
	size_t size;

	GC_get_kind_and_size(block, &size);
	return size;
}
