// SPDX-License-Identifier: MIT
/* The break of a raw arena, and its refusals. */
#include <karena/arena.h>

#include "heap/heaps.h"

#define MAX_BYTES (MIB + 100)

TEST(the_break_passes_zeros)
{
	struct karena_raw_arena *arena = karena_arena_create(MAX_BYTES);
	char *start = karena_arena_sbrk(arena, 0);
	long live = process_live_bytes();
	struct rng rng = { 1 };
	intptr_t now = 0;

	EXPECT_EQ(0, (uintptr_t)start % getpagesize());
	for (int i = 0; i < 500; i++) {
		intptr_t next = (intptr_t)rng_size(&rng, 0, 20);

		CHECK(karena_arena_sbrk(arena, next - now) == start + now);
		if (i % 16 == 0)
			malloc_trim(0);
		CHECK(is_filled(start, 9, next < now ? next : now));
		CHECK(next < now || is_filled(start + now, 0, next - now));
		memset(start, 9, next);
		now = next;
	}
	karena_arena_destroy(arena);
	EXPECT_EQ(live, process_live_bytes());
}

TEST(refusals_leave_the_break)
{
	struct karena_raw_arena *arena = karena_arena_create(MAX_BYTES);
	char *start = karena_arena_sbrk(arena, 100);

	CHECK_FAILS(karena_arena_create(0), NULL, EINVAL);
	CHECK_FAILS(karena_arena_create(KARENA_ARENA_MAX_BYTES + 1), NULL, EINVAL);
	CHECK_FAILS(karena_arena_sbrk(arena, MIB + 1), NULL, ENOMEM);
	CHECK_FAILS(karena_arena_sbrk(arena, INTPTR_MAX), NULL, ENOMEM);
	CHECK_FAILS(karena_arena_sbrk(arena, -101), NULL, EINVAL);
	CHECK_FAILS(karena_arena_sbrk(arena, INTPTR_MIN), NULL, EINVAL);
	CHECK_FAILS(karena_arena_brk(arena, NULL), -1, EINVAL);
	CHECK_FAILS(karena_arena_brk(arena, start + MAX_BYTES + 1), -1, ENOMEM);
	CHECK_FAILS(karena_arena_give(arena, start, 101), -1, EINVAL);
	CHECK_FAILS(karena_arena_give(arena, start - 1, 1), -1, EINVAL);
	CHECK_FAILS(karena_arena_take(arena, start + 1, SIZE_MAX), -1, EINVAL);
	EXPECT_EQ(start + 100, (char *)karena_arena_sbrk(arena, MIB));
	karena_arena_destroy(NULL);
}

TEST(giving_and_taking_twice_count_once)
{
	struct karena_raw_arena *arena = karena_arena_create(MIB);
	char *start = karena_arena_sbrk(arena, MIB);
	long live = process_live_bytes();

	for (int i = 0; i < 2; i++)
		EXPECT_EQ(0, karena_arena_give(arena, start, MIB / 2));
	EXPECT_EQ(live - MIB / 2, process_live_bytes());
	for (int i = 0; i < 2; i++)
		EXPECT_EQ(0, karena_arena_take(arena, start, MIB));
	EXPECT_EQ(live, process_live_bytes());
}

TEST(too_many_leave_room_for_malloc)
{
	struct karena_raw_arena *last = NULL;

	for (int i = 0; i < KARENA_ARENA_MAX_COUNT; i++) {
		last = karena_arena_create(1);
		ASSERT_NE(NULL, last);
	}
	CHECK_FAILS(karena_arena_create(1), NULL, ENOMEM);
	free(touch(malloc(20 * MIB), 1));
	karena_arena_destroy(last);
	EXPECT_NE(NULL, karena_arena_create(1));
}

TEST_HARNESS_MAIN
