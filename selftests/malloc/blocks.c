// SPDX-License-Identifier: MIT
/* Batches of blocks. */
#include "malloc/blocks.h"

#include <errno.h>
#include <karena/karena.h>
#include <stdlib.h>

#include "lib/check.h"

struct blocks blocks_make(size_t capacity)
{
	return (struct blocks){ .items = map_table(capacity * sizeof(void *)),
				.capacity = capacity };
}

void *blocks_add(struct blocks *blocks, size_t bytes)
{
	CHECK_OP(blocks->count, <, blocks->capacity);
	return blocks->items[blocks->count++] = touch(malloc(bytes), bytes);
}

void blocks_fill(struct blocks *blocks, size_t bytes, size_t total_bytes)
{
	for (size_t sum = 0; sum < total_bytes; sum += bytes)
		blocks_add(blocks, bytes);
}

/* Small sizes come in runs, or large blocks would make up nearly all of the bytes. */
void blocks_fill_mixed(struct blocks *blocks, struct rng *rng, size_t total_bytes)
{
	for (size_t sum = 0; sum < total_bytes;) {
		size_t bytes = rng_size(rng, 4, 20);
		size_t run_bytes = bytes < 256 ? 16 * KIB : 128 * KIB;

		for (size_t run = 0; run < run_bytes; run += bytes, sum += bytes)
			blocks_add(blocks, bytes);
	}
}

void blocks_free(struct blocks *blocks)
{
	for (size_t i = 0; i < blocks->count; i++)
		free(blocks->items[i]);
	blocks->count = 0;
}

size_t exhaust(size_t bytes, size_t most_bytes)
{
	void **chain = NULL, **block;
	size_t total_bytes = 0;

	for (errno = 0; (block = malloc(bytes)); chain = block) {
		*block = chain;
		total_bytes += bytes;
		CHECK_OP(total_bytes, <=, most_bytes);
	}
	CHECK_OP(errno, ==, ENOMEM);
	for (; chain; chain = block) {
		block = *chain;
		free(chain);
	}
	return total_bytes;
}

long live_bytes(void)
{
	struct karena_stats stats;

	CHECK(!karena_stats(&stats));
	return (long)stats.live_bytes;
}
