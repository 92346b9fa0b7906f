/* SPDX-License-Identifier: MIT */
/* Loads that the malloc tests share. Their own records lie outside the heap. */
#ifndef SELFTESTS_MALLOC_BLOCKS_H
#define SELFTESTS_MALLOC_BLOCKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/memory.h"
#include "lib/rng.h"

/* A size for each of the library's three kinds of block, and the bounds between them. */
#define SMALL_BYTES 48
#define LARGE_BYTES (200 * KIB)
#define HUGE_BYTES (33 * MIB)
#define SMALL_MAX_BYTES (64 * KIB + 64)
#define LARGE_MAX_BYTES (32 * MIB)

/* Gives a fixture whose variant has a member `bytes` one variant for each kind. */
#define VARIANT_FOR_EACH_KIND(fixture)                      \
	FIXTURE_VARIANT_ADD(fixture, small){ SMALL_BYTES }; \
	FIXTURE_VARIANT_ADD(fixture, large){ LARGE_BYTES }; \
	FIXTURE_VARIANT_ADD(fixture, huge)                  \
	{                                                   \
		HUGE_BYTES                                  \
	}

/* Defines a fixture with those variants and no state. */
#define FIXTURE_OF_KINDS(fixture) \
	FIXTURE(fixture){};       \
	FIXTURE_VARIANT(fixture)  \
	{                         \
		size_t bytes;     \
	};                        \
	FIXTURE_SETUP(fixture)    \
	{                         \
	}                         \
	FIXTURE_TEARDOWN(fixture) \
	{                         \
	}                         \
	VARIANT_FOR_EACH_KIND(fixture)

struct blocks {
	void **items;
	size_t count, capacity;
};

struct blocks blocks_make(size_t capacity);

/* Allocates and touches one more block. */
void *blocks_add(struct blocks *blocks, size_t bytes);

/* Adds blocks of one size, or of sizes from 16 bytes to 1 MiB, until they come to @total_bytes. */
void blocks_fill(struct blocks *blocks, size_t bytes, size_t total_bytes);
void blocks_fill_mixed(struct blocks *blocks, struct rng *rng, size_t total_bytes);

/* Frees them all, and leaves room for as many again. */
void blocks_free(struct blocks *blocks);

/*
 * Allocates blocks of @bytes until malloc fails, which it must do with ENOMEM and
 * before @most_bytes. Frees them and returns how much there was.
 */
size_t exhaust(size_t bytes, size_t most_bytes);

/*
 * Calls malloc, calloc, realloc, posix_memalign and free at random with sizes of
 * every kind, checks each result against a model, and frees everything. It makes
 * no system call of its own.
 */
void exercise(uint64_t seed, int steps);

/* Starts them, each with a few small blocks, and leaves them asleep. */
long rss_bytes_with_200_threads(void);

/* karena_stats()'s live_bytes. */
long live_bytes(void);

static inline bool is_aligned(const void *block, size_t alignment)
{
	return block && (uintptr_t)block % alignment == 0;
}

#endif /* SELFTESTS_MALLOC_BLOCKS_H */
