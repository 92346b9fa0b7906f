// SPDX-License-Identifier: MIT
/* The calls of <karena/heap.h>, one promise at a time. */
#include <sys/resource.h>

#include "heap/heaps.h"

#define HOLES 4

static const size_t hole_bytes[HOLES] = { 600, 200, 400, 300 };

/* Frees the holes in the order 1, 0, 2, 3. Live blocks keep them apart. */
static void make_holes(struct karena_heap *heap, char *holes[HOLES])
{
	for (int i = 0; i < HOLES; i++) {
		holes[i] = karena_heap_alloc(heap, hole_bytes[i]);
		CHECK(karena_heap_alloc(heap, 1));
	}
	for (int i = 0; i < HOLES; i++)
		karena_heap_free(heap, holes[i < 2 ? 1 - i : i]);
}

TEST(each_policy_picks_its_hole)
{
	/* Which hole serves 380 bytes, and then which serves 150. */
	static const int expected[][2] = {
		[KARENA_POLICY_SEGREGATED] = { 2, 1 },	  [KARENA_POLICY_LIFO_FIRST] = { 2, 3 },
		[KARENA_POLICY_LIFO_NEXT] = { 2, 0 },	  [KARENA_POLICY_LIFO_BEST] = { 2, 1 },
		[KARENA_POLICY_ADDRESS_FIRST] = { 0, 0 }, [KARENA_POLICY_ADDRESS_NEXT] = { 0, 0 },
		[KARENA_POLICY_ADDRESS_BEST] = { 2, 1 },  [KARENA_POLICY_IMPLICIT] = { 0, 0 },
	};

	for_each_policy(policy) {
		struct karena_heap *heap = create_heap(.policy = policy);
		char *holes[HOLES];

		make_holes(heap, holes);
		for (int i = 0; i < 2; i++) {
			char *block = karena_heap_alloc(heap, i ? 150 : 380);
			int hole = expected[policy][i];

			EXPECT_LT((size_t)(block - holes[hole]), hole_bytes[hole])
			TH_LOG("%s, request %d", karena_policy_name(policy), i);
		}
		karena_heap_destroy(heap);
	}
}

TEST(next_fit_goes_on_and_wraps)
{
	struct karena_heap *heap = create_heap(.policy = KARENA_POLICY_ADDRESS_NEXT);
	char *holes[HOLES];

	make_holes(heap, holes);
	EXPECT_EQ(holes[0], (char *)karena_heap_alloc(heap, 600));
	EXPECT_EQ(holes[2], (char *)karena_heap_alloc(heap, 400));
	EXPECT_EQ(holes[3], (char *)karena_heap_alloc(heap, 180));
	EXPECT_EQ(holes[1], (char *)karena_heap_alloc(heap, 180));
}

TEST(deferred_merges_when_a_search_fails)
{
	for_each_policy(policy) {
		struct karena_heap *heap =
			create_heap(.policy = policy, .flags = KARENA_HEAP_DEFERRED);
		void *blocks[4];

		for (int i = 0; i < 4; i++)
			blocks[i] = karena_heap_alloc(heap, 100);
		for (int i = 0; i < 3; i++)
			karena_heap_free(heap, blocks[i]);
		CHECK_OP(usage_of(heap).free_blocks, ==, 3);
		CHECK(karena_heap_alloc(heap, 320) == blocks[0]);
		CHECK_OP(usage_of(heap).free_blocks, ==, 0);
		karena_heap_destroy(heap);
	}
}

TEST(policy_names)
{
	for_each_policy(policy)
		EXPECT_EQ(policy, karena_policy_parse(karena_policy_name(policy)));
	EXPECT_EQ(KARENA_POLICY_LIFO_FIRST, karena_policy_parse(" LIFO_First\r\n"));
	EXPECT_EQ(NULL, karena_policy_name(-1));
	EXPECT_EQ(NULL, karena_policy_name(KARENA_POLICY_IMPLICIT + 1));
	CHECK_FAILS(karena_policy_parse("lifo"), -1, EINVAL);
	CHECK_FAILS(karena_policy_parse("implicitly"), -1, EINVAL);
	CHECK_FAILS(karena_policy_parse(""), -1, EINVAL);
	CHECK_FAILS(karena_policy_parse(NULL), -1, EINVAL);
}

TEST(bad_configurations)
{
	static char memory[KARENA_HEAP_MIN_BYTES];
	const struct karena_heap_config bad[] = {
		{ .policy = KARENA_POLICY_IMPLICIT + 1 },
		{ .flags = 1U << 31 },
		{ .reserved = { [4] = 1 } },
		{ .limit_bytes = KARENA_HEAP_MIN_BYTES - 1 },
		{ .memory = memory },
		{ .memory = memory, .limit_bytes = SIZE_MAX },
		{ .flags = KARENA_HEAP_REALTIME },
		{ .flags = KARENA_HEAP_REALTIME, .memory = memory, .limit_bytes = sizeof(memory) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		CHECK_FAILS(karena_heap_create(&bad[i]), NULL, EINVAL);
	EXPECT_NE(NULL,
		  karena_heap_alloc(create_heap(.memory = memory, .limit_bytes = sizeof(memory)),
				    3 * KIB));
}

TEST(impossible_requests)
{
	struct karena_heap *heap = created(karena_heap_create(NULL));
	char *block = memset(karena_heap_alloc(heap, 100), 7, 100);

	for (int shift = 0; shift <= 26; shift++) {
		size_t bytes = SIZE_MAX >> shift;

		CHECK_FAILS(karena_heap_alloc(heap, bytes), NULL, ENOMEM);
		CHECK_FAILS(karena_heap_realloc(heap, block, bytes), NULL, ENOMEM);
		CHECK_FAILS(karena_heap_aligned_alloc(heap, bytes / 2 + 1, 1), NULL, ENOMEM);
	}
	CHECK_FAILS(karena_heap_calloc(heap, SIZE_MAX / 2 + 2, 2), NULL, ENOMEM);
	CHECK_FAILS(karena_heap_aligned_alloc(heap, 48, 1), NULL, EINVAL);
	CHECK_FAILS(karena_heap_aligned_alloc(heap, 0, 1), NULL, EINVAL);
	EXPECT_TRUE(is_filled(block, 7, 100));
	CHECK_WHOLE(heap);
}

TEST(nothing_is_a_size)
{
	struct karena_heap *heap = create_heap(0);
	void *first = karena_heap_alloc(heap, 0), *second = karena_heap_realloc(heap, NULL, 0);

	EXPECT_TRUE(first && second && first != second);
	EXPECT_EQ(first, karena_heap_realloc(heap, first, 0));
	karena_heap_free(heap, NULL);
	karena_heap_destroy(NULL);
	EXPECT_EQ(2, usage_of(heap).live_blocks);
}

TEST(every_alignment)
{
	struct karena_heap *heap = create_heap(0);

	for (size_t align = 1; align <= GIB; align *= 2) {
		char *block = touch(karena_heap_aligned_alloc(heap, align, 100), 100);

		EXPECT_EQ(0, (uintptr_t)block % align);
	}
	CHECK_WHOLE(heap);
	EXPECT_LT(rss_bytes(), 16 * MIB);
}

TEST(a_limit_can_be_used_up_and_used_again)
{
	struct karena_heap *heap = create_heap(.limit_bytes = 4 * MIB);
	long count = 0;

	while (karena_heap_alloc(heap, 1000))
		count++;
	EXPECT_EQ(ENOMEM, errno);
	EXPECT_GT(count * 1000, 4 * MIB * 98 / 100);
	EXPECT_LE(usage_of(heap).footprint_bytes, 4 * MIB);
	CHECK_WHOLE(heap);
	karena_heap_reset(heap);
	EXPECT_EQ(0, usage_of(heap).live_blocks);
	EXPECT_NE(NULL, karena_heap_alloc(heap, 4 * MIB * 98 / 100));
}

TEST(running_out_of_addresses)
{
	struct karena_heap *heap = create_heap(0);
	long bytes = 0;

	CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){ 128 * MIB, 128 * MIB }));
	while (karena_heap_alloc(heap, 10 * KIB))
		bytes += 10 * KIB;
	EXPECT_EQ(ENOMEM, errno);
	EXPECT_GT(bytes, 96 * MIB);
	CHECK_WHOLE(heap);
	karena_heap_reset(heap);
	EXPECT_NE(NULL, karena_heap_alloc(heap, 64 * MIB));
}

TEST(growing_by_steps_seldom_moves)
{
	struct karena_heap *heap = create_heap(0);
	char *block = NULL;
	int moves = 0;

	for (size_t bytes = 8; bytes <= 16 * MIB; bytes += 8) {
		char *old = block;

		block = karena_heap_realloc(heap, block, bytes);
		moves += block != old;
	}
	EXPECT_LT(moves, 25);
	CHECK_WHOLE(heap);
}

TEST(libc_keeps_a_block_in_its_heap)
{
	struct karena_heap *heap = create_heap(.limit_bytes = MIB);
	char *block = karena_heap_alloc(heap, 100), *other = malloc(100);

	EXPECT_EQ(104, malloc_usable_size(block));
	EXPECT_EQ(0, malloc_usable_size(block + 16));
	EXPECT_EQ(0, karena_heap_usable_size(heap, other));
	EXPECT_EQ(NULL, karena_heap_block_of(heap, other));
	EXPECT_EQ(NULL, karena_heap_block_of(heap, (void *)-1L));
	block = realloc(block, 500 * KIB);
	EXPECT_GE(karena_heap_usable_size(heap, block), 500 * KIB);
	CHECK_FAILS(realloc(opaque(block), 2 * MIB), NULL, ENOMEM);
	free(block);
	free(other);
	EXPECT_EQ(0, usage_of(heap).live_blocks);
}

static int stop_at_free(const struct karena_block *block, void *visits)
{
	++*(int *)visits;
	return block->is_live ? 0 : 42;
}

TEST(walk_and_usage)
{
	struct karena_heap *heap = create_heap(0);
	struct karena_heap_usage usage;
	char *holes[HOLES];
	int visits = 0;

	karena_heap_alloc(heap, 1);
	make_holes(heap, holes);
	EXPECT_EQ(42, karena_heap_walk(heap, stop_at_free, &visits));
	EXPECT_EQ(2, visits);
	usage = usage_of(heap);
	EXPECT_EQ(5, usage.live_blocks);
	EXPECT_EQ(5 * 24, usage.live_bytes);
	EXPECT_EQ(4, usage.free_blocks);
	EXPECT_EQ(600 + 200 + 408 + 312, usage.free_bytes);
	EXPECT_EQ(600, usage.largest_free_bytes);
	EXPECT_EQ(605, (int)(1000 * usage.fragmentation));
	karena_heap_reset(heap);
	EXPECT_LT(usage_of(heap).footprint_bytes, usage.footprint_bytes);
	EXPECT_EQ(usage.footprint_bytes, usage_of(heap).peak_footprint_bytes);
}

TEST(many_heaps_at_once)
{
	static struct karena_heap *heaps[10000];
	long before = process_live_bytes();

	for (size_t i = 0; i < ARRAY_SIZE(heaps); i++) {
		heaps[i] = create_heap(0);
		touch(karena_heap_alloc(heaps[i], 100), 100);
	}
	EXPECT_LT(rss_bytes(), (long)ARRAY_SIZE(heaps) * (8 * KIB + 2 * sysconf(_SC_PAGESIZE)));
	for (size_t i = 0; i < ARRAY_SIZE(heaps); i++)
		karena_heap_destroy(heaps[i]);
	EXPECT_EQ(before, process_live_bytes());
}

TEST_HARNESS_MAIN
