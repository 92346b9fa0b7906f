// SPDX-License-Identifier: MIT
/* Garbage goes back to the system: by the module where it is loaded, and else by the library. */
#include <karena/karena.h>
#include <malloc.h>

#include "gc/probes.h"
#include "lib/harness.h"

/* What the library may keep at hand without the module, and a little. */
#define KEPT_BYTES (24 * MIB)
#define TIMEOUT_MS 90000

static void *volatile all, *volatile survivors;
static long all_bytes, survivor_step;

/* Half in small blocks, and half in large ones. */
static void fill(void)
{
	for (long total = 0, i = 0; total < all_bytes; i++) {
		size_t bytes = (total < all_bytes / 2 ? 2 * KIB : 512 * KIB) - 1;
		void *volatile *list = survivor_step && bytes < 2 * KIB && i % survivor_step == 0 ?
					       &survivors :
					       &all;
		void **block = touch(karena_gc_alloc(bytes), bytes);

		block[0] = *list;
		block[1] = (void *)i;
		*list = block;
		total += bytes + 1;
	}
}

static long fill_and_drop(long bytes)
{
	long base = rss_bytes();

	all_bytes = bytes;
	apart(fill);
	CHECK_OP(rss_bytes() - base, >, all_bytes - MIB);
	all = NULL;
	return base;
}

/* The process only sleeps and looks at its size. */
static void check_falls_to(long base)
{
	long bound = base + (strcmp(karena_backend(), "device") ? KEPT_BYTES : KEPT_BYTES / 3);

	CHECK_OP(wait_for_rss_below(bound, TIMEOUT_MS), <, bound);
}

TEST(the_process_shrinks)
{
	long base = fill_and_drop(256 * MIB);

	ASSERT_EQ(0, karena_gc_collect());
	check_falls_to(base);
	EXPECT_LT(gc_stats().heap_bytes, MIB);
}

TEST(pages_between_survivors_go_too)
{
	long base, last = 16 * MIB / (2 * KIB);

	/* One in each slab. */
	survivor_step = 32;
	base = fill_and_drop(32 * MIB);
	ASSERT_EQ(0, karena_gc_collect());
	ASSERT_GT(gc_stats().heap_bytes, 15 * MIB);
	malloc_trim(0);
	EXPECT_LT(rss_bytes(), base + last / survivor_step * sysconf(_SC_PAGESIZE) + 2 * MIB);
	for (void **block = survivors; block; block = block[0])
		ASSERT_EQ(last -= survivor_step, (long)block[1]);
	EXPECT_EQ(0, last);
}

TEST(it_shrinks_with_no_call_to_collect)
{
	long base = fill_and_drop(64 * MIB);
	uint64_t collections = gc_stats().collections;

	while (gc_stats().collections == collections)
		ASSERT_NE(NULL, karena_gc_alloc_noscan(60 * KIB));
	check_falls_to(base + 16 * MIB);
}

TEST_HARNESS_MAIN
