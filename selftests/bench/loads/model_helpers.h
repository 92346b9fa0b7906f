/* SPDX-License-Identifier: MIT */
/* Helpers for the workloads in models/ and held_out/. */
#ifndef BENCH_MODEL_HELPERS_H
#define BENCH_MODEL_HELPERS_H

#include "load.h"

/* Returns a block of @bytes (at least 16) with @value in each cache line, for block_read(). */
static inline void *create_filled_block(size_t bytes, uint64_t value)
{
	void *block = xmalloc(bytes);

	block_write(block, bytes, LINES, value);
	return block;
}

/* Returns @array, reallocated to twice *@capacity (at least 4 items) if @length has reached it. */
static inline void *reserve_item(void *array, size_t length, size_t *capacity, size_t item_bytes)
{
	if (length < *capacity)
		return array;
	*capacity = *capacity ? 2 * *capacity : 4;
	return xrealloc(array, *capacity * item_bytes);
}

/* Returns an index below @limit. Half of the results are in the lowest eighth of the range. */
static inline size_t random_skewed_index(uint64_t *seed, size_t limit)
{
	double uniform = (double)(random_next(seed) >> 11) / (double)(UINT64_C(1) << 53);

	return (size_t)(uniform * uniform * uniform * (double)limit);
}

#endif /* BENCH_MODEL_HELPERS_H */
