// SPDX-License-Identifier: MIT
#include "core/size_class.h"

#include <string.h>

#include "arena/device.h"
#include "base/assert.h"
#include "core/pagemap.h"

#define MAX_WASTE_DIVISOR 32
#define CLASSES_PER_DOUBLING 8

u8 class_by_size[SMALL_MAX_BYTES / MIN_ALIGN + 1];
struct size_class classes[SMALL_CLASSES];
static u64 class_bytes[CLASS_COUNT];

/* Newton's method: an odd number is its own inverse to 3 bits, and each step doubles that. */
static u64 invert_odd(u64 odd)
{
	u64 inverse = odd;

	for (int bits = 3; bits < 64; bits *= 2)
		inverse *= 2 - odd * inverse;
	return inverse;
}

/* The smallest slab with enough slots and little left over. */
static u32 choose_slab_bytes(u32 slot_bytes)
{
	u32 bytes = align_up((size_t)SLAB_MIN_SLOTS * slot_bytes, PAGEMAP_UNIT_BYTES);

	while (bytes % slot_bytes > bytes / MAX_WASTE_DIVISOR && bytes < SLAB_MAX_BYTES)
		bytes += PAGEMAP_UNIT_BYTES;
	return bytes;
}

static void init_class(size_t cls, u32 bytes)
{
	u32 slab_bytes = choose_slab_bytes(bytes);

	classes[cls] = (struct size_class){
		.inverse = invert_odd(bytes >> lowest_bit(bytes)),
		.reciprocal = (1ULL << RECIPROCAL_SHIFT) / bytes + 1,
		.bytes = bytes,
		.slots = slab_bytes / bytes,
		.slab_bytes = slab_bytes,
	};
	class_bytes[cls] = bytes;
}

void classes_init(void)
{
	size_t cls = 0, index = 0, medium_count = 0;

	for (u32 bytes = MIN_ALIGN; bytes <= SMALL_MAX_BYTES; cls++) {
		size_t end_index;

		init_class(cls, bytes);
		if (bytes % COLOR_RANGE_BYTES == 0)
			init_class(++cls, bytes + CACHE_LINE_BYTES);
		if (bytes > CELL_BYTES)
			classes[cls].gap_bin = ++medium_count;
		end_index = classes[cls].bytes / MIN_ALIGN + 1;
		memset(class_by_size + index, (int)cls, end_index - index);
		index = end_index;
		bytes += max_size((1U << highest_bit(bytes)) / CLASSES_PER_DOUBLING, MIN_ALIGN);
	}
	ASSERT(cls == SMALL_CLASSES && index == ARRAY_SIZE(class_by_size));
	ASSERT(medium_count == MEDIUM_CLASSES && classes[FIRST_MEDIUM_CLASS].gap_bin == 1);
	class_bytes[CLASS_LARGE] = LARGE_MAX_BYTES;
	control_block.class_bytes = (uintptr_t)class_bytes;
	store_release(&control_block.class_count, CLASS_COUNT);
}
