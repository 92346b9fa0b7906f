// SPDX-License-Identifier: MIT
/* The pages of heaps and raw arenas go back as malloc's do, and count as malloc's do. */
#include <karena/arena.h>

#include "heap/heaps.h"

#define BLOCKS 64
#define BLOCK_BYTES (256 * KIB)
#define ALL_BYTES (BLOCKS * BLOCK_BYTES)
#define SLACK_BYTES (2 * MIB)
#define SOON "delay=50ms,background=1"

static void check_falls_to(long base)
{
	CHECK_OP(wait_for_rss_below(base + SLACK_BYTES, 10000), <, base + SLACK_BYTES);
}

static void fill(struct karena_heap *heap, char **blocks, char **survivors)
{
	for (int i = 0; i < BLOCKS; i++) {
		blocks[i] = touch(karena_heap_alloc(heap, BLOCK_BYTES), BLOCK_BYTES);
		survivors[i] = memset(karena_heap_alloc(heap, 100), i, 100);
	}
}

/* Nothing is called after the frees: the module, or else the background thread, does it. */
SCENARIO(idle_pages)
{
	struct karena_heap *heap = create_heap(0);
	long base = rss_bytes(), live = process_live_bytes();
	char *blocks[BLOCKS], *survivors[BLOCKS];

	fill(heap, blocks, survivors);
	CHECK_OP(labs(process_live_bytes() - live - ALL_BYTES), <, 128 * KIB);
	for (int i = 0; i < BLOCKS; i++)
		karena_heap_free(heap, blocks[i]);
	CHECK_OP(process_live_bytes() - live, <, 128 * KIB);
	/* Each survivor keeps a page, and the slack covers those of 4 KiB. */
	check_falls_to(base + BLOCKS * (getpagesize() - 4 * KIB));
	CHECK_WHOLE(heap);
	for (int i = 0; i < BLOCKS; i++)
		CHECK(is_filled(survivors[i], i, 100));
	fill(heap, blocks, survivors);
	karena_heap_reset(heap);
	check_falls_to(base);
	fill(heap, blocks, survivors);
	karena_heap_destroy(heap);
	check_falls_to(base);
	CHECK_OP(process_live_bytes(), ==, live);
}

TEST(idle_pages_go_back)
{
	EXPECT_SCENARIO(idle_pages, SOON);
}

SCENARIO(raw_pages)
{
	struct karena_raw_arena *arena = karena_arena_create(ALL_BYTES);
	long base = rss_bytes(), live = process_live_bytes();
	char *start = memset(karena_arena_sbrk(arena, ALL_BYTES), 1, ALL_BYTES);

	CHECK_OP(process_live_bytes() - live, ==, ALL_BYTES);
	CHECK(!karena_arena_give(arena, start + 1, ALL_BYTES - 2));
	check_falls_to(base);
	CHECK(start[1] == 1 && start[ALL_BYTES - 2] == 1);
	CHECK(!karena_arena_take(arena, start, ALL_BYTES));
	memset(start, 2, ALL_BYTES);
	malloc_trim(0);
	CHECK(is_filled(start, 2, ALL_BYTES));
	CHECK(!karena_arena_brk(arena, start));
	check_falls_to(base);
	CHECK_OP(process_live_bytes(), ==, live);
}

TEST(raw_pages_go_back)
{
	EXPECT_SCENARIO(raw_pages, SOON);
}

SCENARIO(limit)
{
	struct karena_raw_arena *arena = karena_arena_create(GIB);
	struct karena_heap *heap = create_heap(0);
	long bytes = 0;

	while (karena_heap_alloc(heap, 1000) && bytes < GIB)
		bytes += 1000;
	CHECK_OP(errno, ==, ENOMEM);
	CHECK_OP(bytes, <, 8 * MIB);
	CHECK_OP(bytes, >, 6 * MIB);
	CHECK_WHOLE(heap);
	CHECK(!opaque(malloc(MIB)));
	CHECK_FAILS(karena_arena_sbrk(arena, MIB), NULL, ENOMEM);
	CHECK_FAILS(karena_heap_create(&(struct karena_heap_config){ .flags = KARENA_HEAP_REALTIME,
								     .limit_bytes = MIB }),
		    NULL, ENOMEM);
	karena_heap_reset(heap);
	CHECK(karena_arena_sbrk(arena, 6 * MIB));
}

TEST(the_limit_option_covers_them)
{
	EXPECT_SCENARIO(limit, "limit=8M");
}

TEST(calloc_touches_no_fresh_page)
{
	struct karena_heap *heap = create_heap(0);
	long base = rss_bytes();

	ASSERT_NE(NULL, karena_heap_calloc(heap, 64, MIB));
	EXPECT_LT(rss_bytes(), base + SLACK_BYTES);
}

/* The bitmap above a lowered top is reused without clearing, but not after a reset. */
TEST(the_bitmap_is_clean_after_shrinking)
{
	struct karena_heap *heap = create_heap(0);

	karena_heap_free(heap, karena_heap_alloc(heap, 4 * MIB));
	for (int round = 0; round < 4; round++) {
		for (int i = 0; i < 1000; i++)
			CHECK(karena_heap_alloc(heap, 1000 + 48 * round));
		karena_heap_free(heap, karena_heap_alloc(heap, 2 * MIB));
		CHECK_WHOLE(heap);
		karena_heap_reset(heap);
		if (round % 2)
			malloc_trim(0);
	}
}

TEST(a_loop_with_reset_stops_faulting)
{
	struct karena_heap *heap = create_heap(0);
	long faults = 0;

	for (int turn = 0; turn < 50; turn++) {
		if (turn == 2)
			faults = page_faults();
		for (int i = 0; i < 1000; i++)
			touch(karena_heap_alloc(heap, 1000), 1000);
		karena_heap_reset(heap);
	}
	EXPECT_LT(page_faults() - faults, 300);
}

TEST_HARNESS_MAIN
