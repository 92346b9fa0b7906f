// SPDX-License-Identifier: MIT
/* Looking blocks up, and the checks on pointers that libgc has for debugging. */
#include "gc/libgc/init.h"
#include "gc/libgc/log.h"

/* The largest size in libgc's table of size classes. */
#define MAX_MAPPED_BYTES 2048

typedef void enumerate_fn(void *block, size_t bytes, void *data);

struct enumeration {
	enumerate_fn *visit;
	void *data;
};

EXPORT void *GC_base(const void *address)
{
	struct block block;

	return get_collector()->find_block(address, &block) ? block.start : NULL;
}

EXPORT int GC_is_heap_ptr(const void *address)
{
	return !!GC_base(address);
}

EXPORT size_t GC_get_size_map_at(int size)
{
	return (unsigned int)size > MAX_MAPPED_BYTES ?
		       SIZE_MAX :
		       get_collector()->get_slot_bytes(size + alloc_mode.pad_bytes);
}

static void visit_block(const struct block *block, void *context)
{
	const struct enumeration *enumeration = context;

	enumeration->visit(block->start, block->bytes, enumeration->data);
}

EXPORT void GC_enumerate_reachable_objects_inner(enumerate_fn *visit, void *data)
{
	get_collector()->for_each_block(visit_block, &(struct enumeration){ visit, data });
}

EXPORT const size_t GC_debug_header_size = 0;

EXPORT size_t GC_get_debug_header_size(void)
{
	return 0;
}

static void die_of_different_blocks(void *first, void *second)
{
	die("GC_same_obj: %p and %p are not in the same block", first, second);
}

static void die_of_invisible_word(void *address)
{
	die("GC_is_visible: a pointer at %p would not be scanned", address);
}

EXPORT void (*GC_same_obj_print_proc)(void *first, void *second) = die_of_different_blocks;
EXPORT block_callback_fn *GC_is_visible_print_proc = die_of_invisible_word;
/* Never called, since every displacement is valid. */
EXPORT block_callback_fn *GC_is_valid_displacement_print_proc = die_of_invisible_word;

EXPORT void *GC_same_obj(void *first, void *second)
{
	if (GC_base(first) != GC_base(second))
		GC_same_obj_print_proc(first, second);
	return first;
}

EXPORT void *GC_pre_incr(char **pointer, ptrdiff_t bytes)
{
	return *pointer = GC_same_obj(*pointer + bytes, *pointer);
}

EXPORT void *GC_post_incr(char **pointer, ptrdiff_t bytes)
{
	char *initial = *pointer;

	GC_pre_incr(pointer, bytes);
	return initial;
}

EXPORT void *GC_is_visible(void *address)
{
	if ((uintptr_t)address % sizeof(void *))
		GC_is_visible_print_proc(address);
	return address;
}

EXPORT void *GC_is_valid_displacement(void *address)
{
	return address;
}

EXPORT void GC_ptr_store_and_dirty(const void **destination, const void *value)
{
	*destination = value;
}
ALIAS(GC_debug_ptr_store_and_dirty, GC_ptr_store_and_dirty);
