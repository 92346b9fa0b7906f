// SPDX-License-Identifier: MIT
/* Scratch space: nesting, growth, threads and misuse. */
#include <karena/scratch.h>

#include "heap/heaps.h"

#define KEPT_BYTES (MIB + 128 * KIB)

static void descend(struct rng *rng, int depth)
{
	KARENA_SCRATCH_SCOPE;
	size_t bytes = rng_size(rng, 0, rng_below(rng, 50) ? 15 : 22) - 1;
	char *block = karena_scratch_alloc(bytes);

	CHECK(block && (uintptr_t)block % KARENA_SCRATCH_ALIGN == 0);
	memset(block, depth, bytes);
	for (int i = 0; i < 2 && depth; i++) {
		void *mark = karena_scratch_mark();

		descend(rng, depth - 1);
		CHECK(karena_scratch_mark() == mark);
	}
	CHECK(is_filled(block, depth, bytes));
}

static void *descend_in_thread(void *seed)
{
	descend(&(struct rng){ (uintptr_t)seed }, 5);
	return karena_scratch_alloc(2 * MIB);
}

TEST(scopes_nest)
{
	long live = process_live_bytes();

	descend(&(struct rng){ 1 }, 12);
	EXPECT_LE(process_live_bytes() - live, KEPT_BYTES);
}

TEST(more_than_any_stack)
{
	void *mark = karena_scratch_mark();
	long live = process_live_bytes();

	for (int i = 0; i < 100000; i++)
		touch(karena_scratch_alloc(500), 500);
	touch(karena_scratch_alloc(64 * MIB), 64 * MIB);
	karena_scratch_release(mark);
	EXPECT_LE(process_live_bytes() - live, KEPT_BYTES);
}

TEST(edge_sizes)
{
	void *mark;

	EXPECT_NE(NULL, karena_scratch_alloc(0));
	mark = karena_scratch_mark();
	CHECK_FAILS(karena_scratch_alloc(opaque_size(SIZE_MAX)), NULL, ENOMEM);
	CHECK_FAILS(karena_scratch_alloc(opaque_size(SIZE_MAX - 4096)), NULL, ENOMEM);
	CHECK_FAILS(karena_scratch_alloc(opaque_size(SIZE_MAX / 2)), NULL, ENOMEM);
	CHECK_FAILS(karena_scratch_alloc(opaque_size(1UL << 47)), NULL, ENOMEM);
	EXPECT_EQ(mark, karena_scratch_mark());
}

TEST(a_thread_leaves_nothing)
{
	long live;

	join_thread(start_thread(descend_in_thread, NULL));
	live = process_live_bytes();
	for (uintptr_t i = 0; i < 50; i++)
		ASSERT_NE(NULL, join_thread(start_thread(descend_in_thread, (void *)i)));
	EXPECT_EQ(live, process_live_bytes());
}

static void release_out_of_order(void *unused)
{
	void *outer = karena_scratch_mark(), *inner;

	(void)unused;
	opaque(karena_scratch_alloc(100));
	inner = karena_scratch_mark();
	karena_scratch_release(outer);
	karena_scratch_release(inner);
}

static void release_foreign(void *mark)
{
	karena_scratch_release(mark);
}

TEST(bad_marks)
{
	check_aborts(release_out_of_order, NULL, "karena: invalid free");
	check_aborts(release_foreign, _metadata, "karena: invalid free");
}

TEST_HARNESS_MAIN
