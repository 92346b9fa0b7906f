/* SPDX-License-Identifier: MIT */
/* Seeded random numbers (SplitMix64), the same on every machine. `struct rng rng = { SEED };` */
#ifndef SELFTESTS_LIB_RNG_H
#define SELFTESTS_LIB_RNG_H

#include <stddef.h>
#include <stdint.h>

struct rng {
	uint64_t state;
};

static inline uint64_t rng_next(struct rng *rng)
{
	uint64_t bits = rng->state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

static inline size_t rng_below(struct rng *rng, size_t bound)
{
	return rng_next(rng) % bound;
}

/* From @low to @high, both included. */
static inline size_t rng_between(struct rng *rng, size_t low, size_t high)
{
	return low + rng_below(rng, high - low + 1);
}

/* From 2^@low_shift to 2^@high_shift, with each doubling as likely as the next. */
static inline size_t rng_size(struct rng *rng, int low_shift, int high_shift)
{
	size_t base = (size_t)1 << rng_between(rng, low_shift, high_shift - 1);

	return rng_between(rng, base, 2 * base);
}

static inline void rng_shuffle(struct rng *rng, void **items, size_t count)
{
	for (; count > 1; count--) {
		size_t pick = rng_below(rng, count);
		void *last = items[count - 1];

		items[count - 1] = items[pick];
		items[pick] = last;
	}
}

#endif /* SELFTESTS_LIB_RNG_H */
