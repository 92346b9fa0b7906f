// SPDX-License-Identifier: MIT
#include "gc/libgc/descriptor.h"

#define TAG_MASK (((uintptr_t)1 << DESCRIPTOR_TAG_BITS) - 1)

struct custom_kind custom_kinds[COLLECTED_KINDS];
mark_procedure *mark_procedures[PROCEDURE_COUNT];

static void scan_bitmap(struct worker *worker, const uintptr_t *block, size_t word_count, u64 bits)
{
	for (; bits; bits &= bits - 1) {
		size_t index = 63 - lowest_bit(bits);

		if (index < word_count)
			collector->scan_range(worker, block + index, 1);
	}
}

/* A block whose first word is still zero has no pointers. */
static uintptr_t load_per_object_descriptor(const uintptr_t *block, uintptr_t descriptor)
{
	ptrdiff_t offset = (ptrdiff_t)(descriptor - TAG_PER_OBJECT);

	if (offset >= 0)
		return *(const uintptr_t *)((const char *)block + offset);
	return *block ? *(const uintptr_t *)(*block - offset - INDIRECT_BIAS) : 0;
}

void descriptor_scan(struct worker *worker, uintptr_t *block, size_t word_count,
		     uintptr_t descriptor)
{
	uintptr_t payload;

	while ((descriptor & TAG_MASK) == TAG_PER_OBJECT)
		descriptor = load_per_object_descriptor(block, descriptor);
	payload = descriptor >> DESCRIPTOR_TAG_BITS;
	if ((descriptor & TAG_MASK) == TAG_LENGTH)
		collector->scan_range(worker, block,
				      min_size(descriptor / sizeof(*block), word_count));
	else if ((descriptor & TAG_MASK) == TAG_BITMAP)
		scan_bitmap(worker, block, word_count, descriptor & ~TAG_MASK);
	else
		mark_procedures[payload % PROCEDURE_COUNT](block, worker, worker,
							   payload >> PROCEDURE_INDEX_BITS);
}

void descriptor_scan_block(struct worker *worker, void *block, size_t bytes, enum collected kind)
{
	const struct custom_kind *custom = &custom_kinds[kind];

	if (custom->scan)
		custom->scan(worker, block, bytes / sizeof(uintptr_t));
	else
		descriptor_scan(worker, block, bytes / sizeof(uintptr_t),
				custom->descriptor + (custom->adds_size ? bytes : 0));
}

EXPORT struct worker *GC_mark_and_push(void *pointer, struct worker *worker, struct worker *,
				       void **)
{
	collector->scan_pointer(worker, pointer);
	return worker;
}
