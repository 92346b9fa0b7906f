// SPDX-License-Identifier: MIT
/* Custom kinds and mark procedures, and typed and gcj allocation, which are built on them. */
#include <pthread.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

#include "gc/libgc/alloc.h"
#include "gc/libgc/descriptor.h"
#include "gc/libgc/log.h"

#define RESERVED_PROCEDURE_COUNT 8
#define LONG_BITMAP_PROCEDURE (PROCEDURE_COUNT - 1)
#define WORD_BITS 64
#define SHORT_BITMAP_BITS (WORD_BITS - DESCRIPTOR_TAG_BITS)
/* As many as libgc's array has. */
#define FREE_LIST_COUNT 129

/* Never freed. */
struct long_bitmap {
	struct long_bitmap *next; /* so that a leak checker sees it */
	size_t bit_count;
	uintptr_t bits[];
};

/* The last words of a typed array. A typed block ends with the descriptor alone. */
struct array_trailer {
	size_t element_bytes;
	uintptr_t descriptor;
};

static enum collected typed_kind, array_kind;
static struct long_bitmap *long_bitmaps;

EXPORT int GC_gcj_kind, GC_gcj_debug_kind;

static enum collected add_kind(struct custom_kind custom, bool is_zeroed)
{
	enum layout layout = custom.scan || custom.descriptor ? LAYOUT_CUSTOM :
			     custom.adds_size		      ? LAYOUT_ALL_WORDS :
								LAYOUT_NO_POINTERS;
	enum collected kind =
		get_collector()->add_kind(layout, is_zeroed || layout != LAYOUT_NO_POINTERS);

	if (!kind)
		die("GC_new_kind: the limit is %d kinds", COLLECTED_KINDS - COLLECTED_FIRST_CUSTOM);
	custom.is_defined = true;
	custom_kinds[kind] = custom;
	return kind;
}

/* The collector has free lists of its own, so this array stays empty. */
EXPORT void **GC_new_free_list(void)
{
	return get_collector()->alloc(FREE_LIST_COUNT * sizeof(void *), COLLECTED_ROOT);
}
ALIAS(GC_new_free_list_inner, GC_new_free_list);

EXPORT unsigned int GC_new_kind(void **, uintptr_t descriptor, int adds_size, int is_zeroed)
{
	return add_kind((struct custom_kind){ .descriptor = descriptor, .adds_size = adds_size },
			is_zeroed);
}
ALIAS(GC_new_kind_inner, GC_new_kind);

static void set_procedure(unsigned int index, mark_procedure *procedure)
{
	if (index >= LONG_BITMAP_PROCEDURE)
		die("the index of a mark procedure is %u: the limit is %d", index,
		    LONG_BITMAP_PROCEDURE - 1);
	store_relaxed(&settings.has_mark_procedure, true);
	store_release(&mark_procedures[index], procedure);
}

EXPORT unsigned int GC_new_proc(mark_procedure *procedure)
{
	static unsigned int next_index = RESERVED_PROCEDURE_COUNT;
	unsigned int index = __atomic_fetch_add(&next_index, 1, __ATOMIC_RELAXED);

	set_procedure(index, procedure);
	return index;
}
ALIAS(GC_new_proc_inner, GC_new_proc);

static bool get_bit(const uintptr_t *bits, size_t index)
{
	return bits[index / WORD_BITS] >> index % WORD_BITS & 1;
}

static struct worker *scan_long_bitmap(uintptr_t *block, struct worker *worker, struct worker *,
				       uintptr_t environment)
{
	const struct long_bitmap *bitmap = (const struct long_bitmap *)environment;

	for (size_t i = 0; i < bitmap->bit_count; i++)
		if (get_bit(bitmap->bits, i))
			collector->scan_range(worker, block + i, 1);
	return worker;
}

/* Without memory, every word counts as a pointer. */
static uintptr_t make_long_descriptor(const uintptr_t *bits, size_t bit_count)
{
	size_t bytes = align_up(bit_count, WORD_BITS) / 8;
	struct long_bitmap *bitmap = malloc(sizeof(*bitmap) + bytes);

	if (!bitmap)
		return bit_count * sizeof(*bits);
	bitmap->bit_count = bit_count;
	memcpy(bitmap->bits, bits, bytes);
	bitmap->next = exchange(&long_bitmaps, bitmap);
	store_release(&mark_procedures[LONG_BITMAP_PROCEDURE], scan_long_bitmap);
	return make_procedure_descriptor(LONG_BITMAP_PROCEDURE, (uintptr_t)bitmap);
}

EXPORT uintptr_t GC_make_descriptor(const uintptr_t *bits, size_t bit_count)
{
	uintptr_t descriptor = TAG_BITMAP;
	size_t leading_count = 0;

	while (bit_count && !get_bit(bits, bit_count - 1))
		bit_count--;
	while (leading_count < bit_count && get_bit(bits, leading_count))
		leading_count++;
	if (leading_count == bit_count)
		return bit_count * sizeof(*bits);
	if (bit_count > SHORT_BITMAP_BITS)
		return make_long_descriptor(bits, bit_count);
	for (size_t i = 0; i < bit_count; i++)
		descriptor |= (uintptr_t)get_bit(bits, i) << (WORD_BITS - 1 - i);
	return descriptor;
}

static void scan_typed_block(struct worker *worker, uintptr_t *block, size_t word_count)
{
	descriptor_scan(worker, block, word_count - 1, block[word_count - 1]);
}

/* Elements past those of the program are zero. */
static void scan_typed_array(struct worker *worker, uintptr_t *block, size_t word_count)
{
	const struct array_trailer *trailer =
		(const struct array_trailer *)(block + word_count) - 1;
	size_t step = trailer->element_bytes / sizeof(*block);

	for (; step && block + step <= (const uintptr_t *)trailer; block += step)
		descriptor_scan(worker, block, step, trailer->descriptor);
}

static void add_typed_kinds(void)
{
	typed_kind = add_kind((struct custom_kind){ .scan = scan_typed_block }, true);
	array_kind = add_kind((struct custom_kind){ .scan = scan_typed_array }, true);
}

/* The trailer also serves as the padding. */
static void *alloc_with_trailer(size_t size, const enum collected *kind, const void *trailer,
				size_t trailer_bytes)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct block block;
	void *start;

	pthread_once(&once, add_typed_kinds);
	start = collector->alloc(max_size(size, size + trailer_bytes), *kind);
	if (!start || !collector->find_block_start(start, &block))
		return alloc_report_failure(size);
	memcpy(block.start + block.bytes - trailer_bytes, trailer, trailer_bytes);
	return start;
}

EXPORT void *GC_malloc_explicitly_typed(size_t size, uintptr_t descriptor)
{
	return alloc_with_trailer(size, &typed_kind, &descriptor, sizeof(descriptor));
}
ALIAS(GC_malloc_explicitly_typed_ignore_off_page, GC_malloc_explicitly_typed);

EXPORT void *GC_calloc_explicitly_typed(size_t count, size_t element_bytes, uintptr_t descriptor)
{
	struct array_trailer trailer = { element_bytes, descriptor };
	size_t size;

	if (ckd_mul(&size, count, element_bytes))
		return alloc_report_failure(SIZE_MAX);
	if (descriptor && element_bytes % sizeof(uintptr_t))
		die("GC_calloc_explicitly_typed: elements of %zu bytes misalign their pointers",
		    element_bytes);
	return alloc_with_trailer(size, &array_kind, &trailer, sizeof(trailer));
}

/* The descriptor of a gcj block is the second word of its vtable. */
EXPORT void GC_init_gcj_malloc(int procedure_index, mark_procedure *procedure)
{
	const uintptr_t descriptor = -(sizeof(void *) + INDIRECT_BIAS) | TAG_PER_OBJECT;

	get_collector()->lock_world();
	if (!GC_gcj_kind) {
		set_procedure(procedure_index, procedure);
		GC_gcj_kind = add_kind((struct custom_kind){ .descriptor = descriptor }, true);
		GC_gcj_debug_kind =
			add_kind((struct custom_kind){ .descriptor = make_procedure_descriptor(
							       procedure_index, 1) },
				 true);
	}
	collector->unlock_world();
}

static void *alloc_gcj_block(size_t size, void *vtable, enum collected kind)
{
	void **block;

	if (!kind)
		die("GC_gcj_malloc was called before GC_init_gcj_malloc");
	block = alloc_try_kind(size, kind);
	if (!block)
		return alloc_report_failure(size);
	*block = vtable;
	return block;
}

EXPORT void *GC_gcj_malloc(size_t size, void *vtable)
{
	return alloc_gcj_block(size, vtable, GC_gcj_kind);
}
ALIAS(GC_gcj_malloc_ignore_off_page, GC_gcj_malloc);

EXPORT void *GC_debug_gcj_malloc(size_t size, void *vtable)
{
	return alloc_gcj_block(size, vtable, GC_gcj_debug_kind);
}
