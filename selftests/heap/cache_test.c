// SPDX-License-Identifier: MIT
/* The block cache of the default policy: its bounds, and the checks on cached blocks. */
#include "heap/heaps.h"

#define BLOCK_COUNT 8
#define BLOCK_BYTES 104 /* all usable */

struct fixture {
	struct karena_heap *heap;
	char *blocks[BLOCK_COUNT];
	uint64_t *word, value; /* a stray write */
};

/* Reusing a free block enables the cache. Two blocks stay live. */
static void enable_cache(struct karena_heap *heap)
{
	void *block = karena_heap_alloc(heap, 1);

	CHECK(karena_heap_alloc(heap, 1));
	karena_heap_free(heap, block);
	CHECK(karena_heap_alloc(heap, 1) == block);
}

/* Blocks 1 and 2 are cached. */
static struct fixture create_fixture(void)
{
	struct fixture fixture = { .heap = create_heap(0) };

	enable_cache(fixture.heap);
	for (int i = 0; i < BLOCK_COUNT; i++)
		fixture.blocks[i] =
			memset(karena_heap_alloc(fixture.heap, BLOCK_BYTES), 0, BLOCK_BYTES);
	karena_heap_free(fixture.heap, fixture.blocks[1]);
	karena_heap_free(fixture.heap, fixture.blocks[2]);
	CHECK_WHOLE(fixture.heap);
	return fixture;
}

TEST(reuse_is_lifo_without_merging)
{
	struct fixture fixture = create_fixture();

	EXPECT_EQ(0, karena_heap_usable_size(fixture.heap, fixture.blocks[1]));
	EXPECT_EQ(NULL, karena_heap_block_of(fixture.heap, fixture.blocks[1]));
	EXPECT_EQ(fixture.blocks[2], (char *)karena_heap_alloc(fixture.heap, BLOCK_BYTES));
	EXPECT_EQ(fixture.blocks[1], (char *)karena_heap_alloc(fixture.heap, BLOCK_BYTES));
}

TEST(usage_reports_merged_blocks)
{
	struct karena_heap_usage usage = usage_of(create_fixture().heap);

	EXPECT_EQ(BLOCK_COUNT, usage.live_blocks);
	EXPECT_EQ(1, usage.free_blocks);
}

TEST(a_full_heap_flushes_before_failing)
{
	for (int resizes = 0; resizes <= 1; resizes++) {
		struct karena_heap *heap = create_heap(.limit_bytes = MIB);
		char *blocks[BLOCK_COUNT];

		enable_cache(heap);
		for (int i = 0; i < BLOCK_COUNT; i++)
			blocks[i] = karena_heap_alloc(heap, BLOCK_BYTES);
		while (karena_heap_alloc(heap, BLOCK_BYTES))
			;
		karena_heap_free(heap, blocks[1]);
		karena_heap_free(heap, blocks[2]);
		if (resizes)
			CHECK(karena_heap_realloc(heap, blocks[0], 3L * BLOCK_BYTES) == blocks[0]);
		else
			CHECK(karena_heap_alloc(heap, 2L * BLOCK_BYTES) == blocks[1]);
		CHECK_WHOLE(heap);
	}
}

/* karena_heap_check() verifies both bounds. The orders are FIFO, LIFO and random. */
TEST(bounds_hold_while_a_heap_empties)
{
	static void *blocks[1000];
	struct rng rng = { 1 };

	for (int order = 0; order < 3; order++) {
		struct karena_heap *heap = create_heap(0);

		enable_cache(heap);
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			blocks[order == 1 ? ARRAY_SIZE(blocks) - 1 - i : i] =
				karena_heap_alloc(heap, rng_size(&rng, 4, i % 50 ? 10 : 14));
		if (order == 2)
			rng_shuffle(&rng, blocks, ARRAY_SIZE(blocks));
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
			karena_heap_free(heap, blocks[i]);
			/* This enables the cache again after a flush. */
			karena_heap_free(heap, karena_heap_alloc(heap, rng_size(&rng, 4, 8)));
			CHECK_WHOLE(heap);
		}
		CHECK_OP(usage_of(heap).live_blocks, ==, 2);
		karena_heap_destroy(heap);
	}
}

TEST(reset_forgets_cached_blocks)
{
	struct fixture fixture = create_fixture();

	karena_heap_reset(fixture.heap);
	for (int i = 0; i < BLOCK_COUNT; i++)
		memset(karena_heap_alloc(fixture.heap, BLOCK_BYTES), i, BLOCK_BYTES);
	CHECK_WHOLE(fixture.heap);
	EXPECT_EQ(BLOCK_COUNT, usage_of(fixture.heap).live_blocks);
}

static void free_cached_block(void *argument)
{
	struct fixture *fixture = argument;

	karena_heap_free(fixture->heap, fixture->blocks[1]);
}

TEST(double_free_of_a_cached_block)
{
	struct fixture fixture = create_fixture();

	check_aborts(free_cached_block, &fixture, "karena: double free");
}

static void write_and_allocate(void *argument)
{
	struct fixture *fixture = argument;

	*fixture->word = fixture->value;
	CHECK(karena_heap_check(fixture->heap));
	karena_heap_alloc(fixture->heap, BLOCK_BYTES);
}

/* The tag, both encoded words and the footer. */
TEST(stray_write_to_a_cached_block)
{
	static const int indexes[] = { -1, 0, 1, BLOCK_BYTES / 8 - 1 };
	struct fixture fixture = create_fixture();

	for (size_t i = 0; i < ARRAY_SIZE(indexes); i++) {
		uint64_t *word = (uint64_t *)fixture.blocks[2] + indexes[i];

		/* Changes of these sizes are detected at any address. */
		for (uint64_t change = 1; change <= 256; change *= 16) {
			fixture.word = word;
			fixture.value = *word + change;
			check_aborts(write_and_allocate, &fixture, "karena: corrupted");
		}
	}
}

TEST_HARNESS_MAIN
