// SPDX-License-Identifier: MIT
/*
 * Size classes: steps of 16 bytes up to 256, then eight to each doubling up to 64 KiB, so
 * rounding wastes under an eighth.
 *
 * Slots at a multiple of COLOR_RANGE_BYTES apart would share one or two sets of the CPU's cache.
 * So each such size has two classes: one a cache line larger, and an exact one just before it, for
 * requests that need more alignment than a cache line.
 */
#ifndef KARENA_CORE_SIZE_CLASS_H
#define KARENA_CORE_SIZE_CLASS_H

#include "core/tuning.h"

#define MIN_ALIGN 16
#define SMALL_CLASSES 104
/* Those above CELL_BYTES that are not exact: see core/medium.h. */
#define MEDIUM_CLASSES 48
#define FIRST_MEDIUM_CLASS 32
/* Bin 0, one for each medium class, and one for each doubling from there to a whole mixed slab. */
#define GAP_BIN_COUNT (MEDIUM_CLASSES + 5)

/* The statistics count large and mmap blocks as two more classes. */
enum {
	CLASS_LARGE = SMALL_CLASSES,
	CLASS_MMAP,
	CLASS_COUNT
};

#define RECIPROCAL_SHIFT 40

struct size_class {
	u64 inverse; /* see struct pagemap_entry */
	u64 reciprocal; /* 2^RECIPROCAL_SHIFT / bytes, rounded up */
	u32 bytes;
	u32 slab_bytes;
	u32 slots; /* in a slab */
	u32 gap_bin; /* 1 + its index among the medium classes, or 0 */
};

extern HIDDEN struct size_class classes[SMALL_CLASSES];
extern HIDDEN u8 class_by_size[SMALL_MAX_BYTES / MIN_ALIGN + 1];

void classes_init(void);

/* @bytes is at most SMALL_MAX_BYTES. */
FAST_PATH size_t class_of(size_t bytes)
{
	return class_by_size[(bytes + MIN_ALIGN - 1) / MIN_ALIGN];
}

FAST_PATH bool class_is_medium(size_t cls)
{
	return classes[cls].gap_bin;
}

/* The size to pass to class_of_aligned(); above SMALL_MAX_BYTES if no class has that alignment. */
FAST_PATH size_t get_aligned_size(size_t bytes, size_t align)
{
	return ((bytes - !!bytes) | (align - 1)) + (bytes <= SMALL_MAX_BYTES);
}

/*
 * A multiple of @align falls in a class that is one too, or in one that is a cache line larger.
 * The slots of the result have that alignment, except in a mixed slab.
 */
FAST_PATH size_t class_of_aligned(size_t aligned_bytes, size_t align)
{
	size_t cls = class_of(aligned_bytes);

	return align <= CACHE_LINE_BYTES ? cls : cls - !!(classes[cls].bytes & (align - 1));
}

/* The slot that holds the byte at @offset in a slab. */
static inline size_t class_slot_at(const struct size_class *cls, size_t offset)
{
	return offset * cls->reciprocal >> RECIPROCAL_SHIFT;
}

#endif /* KARENA_CORE_SIZE_CLASS_H */
