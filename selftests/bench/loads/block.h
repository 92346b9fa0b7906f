/* SPDX-License-Identifier: MIT */
/* Seeded sizes, and how a load writes and reads a block. No value depends on an address. */
#ifndef BENCH_BLOCK_H
#define BENCH_BLOCK_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Distances between the words written: every cache line of a block, or every page. */
#define LINES ((size_t)64)
#define PAGES ((size_t)4096)

/* Block sizes from @min (at least 16) to @max, which is @min times a power of two. */
struct sizes {
	size_t min;
	size_t max;
};

/* A counter through a multiply-and-fold mixer: cheap beside any malloc. */
static inline uint64_t random_next(uint64_t *state)
{
	__uint128_t product;

	*state += 0x9e3779b97f4a7c15;
	product = (__uint128_t)*state * (*state ^ 0xd1342543de82ef95);
	return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static inline size_t random_below(uint64_t *state, size_t limit)
{
	return (size_t)(((__uint128_t)random_next(state) * limit) >> 64);
}

/* Each doubling is equally likely, and each size within it: programs favour their small sizes. */
static inline size_t random_size(uint64_t *state, struct sizes sizes)
{
	uint64_t doublings, bits;
	size_t base;

	if (sizes.min == sizes.max)
		return sizes.min;
	doublings = __builtin_clzl(sizes.min) - __builtin_clzl(sizes.max);
	bits = random_next(state);
	base = sizes.min << (((bits >> 32) * doublings) >> 32);
	return base + (((bits & UINT32_MAX) * base) >> 32);
}

static inline void word_write(void *block, size_t offset, uint64_t word)
{
	memcpy((char *)block + offset, &word, sizeof(word));
}

static inline uint64_t word_read(const void *block, size_t offset)
{
	uint64_t word;

	memcpy(&word, (const char *)block + offset, sizeof(word));
	return word;
}

/* Writes the size into the first word, and @value every @stride bytes and into the last word. */
static inline void block_write(void *block, size_t bytes, size_t stride, uint64_t value)
{
	size_t last = bytes - sizeof(value);

	word_write(block, 0, bytes);
	/* No branch for the smallest blocks, or mispredictions would outweigh malloc itself. */
	word_write(block, stride < last ? stride : last, value);
	for (size_t offset = 2 * stride; offset < last; offset += stride)
		word_write(block, offset, value);
	word_write(block, last, value);
}

/* Reads both ends of a block, where an overlap with a neighbour or a stray link would show. */
static inline uint64_t block_read(const void *block)
{
	size_t bytes = word_read(block, 0);

	return bytes + word_read(block, bytes - sizeof(uint64_t));
}

#endif /* BENCH_BLOCK_H */
