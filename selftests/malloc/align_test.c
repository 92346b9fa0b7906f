// SPDX-License-Identifier: MIT
/* Aligned allocation, with glibc's edge cases. */
#include <malloc.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

static void *by_posix_memalign(size_t alignment, size_t bytes)
{
	void *block = NULL;

	CHECK_OP(posix_memalign(&block, alignment < sizeof(void *) ? sizeof(void *) : alignment,
				bytes),
		 ==, 0);
	return block;
}

FIXTURE(call){};
FIXTURE_VARIANT(call)
{
	void *(*allocate)(size_t alignment, size_t bytes);
};
FIXTURE_VARIANT_ADD(call, memalign){ memalign };
FIXTURE_VARIANT_ADD(call, aligned_alloc){ aligned_alloc };
FIXTURE_VARIANT_ADD(call, posix_memalign){ by_posix_memalign };
FIXTURE_SETUP(call)
{
}
FIXTURE_TEARDOWN(call)
{
}

TEST_F(call, every_alignment_up_to_1_gib)
{
	long before = live_bytes();

	for (size_t alignment = 1; alignment <= GIB; alignment *= 2) {
		const size_t sizes[] = {
			0, 1, alignment / 2, alignment - 1, alignment, alignment + 1
		};
		char *blocks[ARRAY_SIZE(sizes)];

		/* All are held at once, so that none is aligned by luck. */
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			blocks[i] = variant->allocate(alignment, sizes[i]);
			ASSERT_TRUE(is_aligned(blocks[i], alignment < 16 ? 16 : alignment))
			TH_LOG("alignment %zu, size %zu: %p", alignment, sizes[i], blocks[i]);
			ASSERT_GE(malloc_usable_size(blocks[i]), sizes[i]);
			if (sizes[i])
				blocks[i][0] = blocks[i][sizes[i] - 1] = (char)i;
		}
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			if (sizes[i])
				ASSERT_EQ(2 * (int)i, blocks[i][0] + blocks[i][sizes[i] - 1]);
			free(blocks[i]);
		}
	}
	EXPECT_EQ(before, live_bytes());
}

TEST_F(call, every_block_of_a_run_is_aligned)
{
	struct blocks blocks = blocks_make(64);

	for (size_t alignment = 32; alignment <= SMALL_MAX_BYTES; alignment *= 2)
		for (size_t bytes = 24; bytes < 2 * SMALL_MAX_BYTES; bytes += bytes / 2) {
			while (blocks.count < 9) {
				blocks.items[blocks.count] = variant->allocate(alignment, bytes);
				ASSERT_TRUE(is_aligned(blocks.items[blocks.count++], alignment));
			}
			blocks_free(&blocks);
		}
}

TEST_F(call, aligned_blocks_can_be_resized)
{
	for (size_t alignment = 64; alignment <= 64 * MIB; alignment *= 16) {
		void *block = memset(variant->allocate(alignment, 100), 3, 100);

		block = realloc(block, HUGE_BYTES);
		ASSERT_TRUE(is_filled(block, 3, 100));
		block = realloc(block, 50);
		ASSERT_TRUE(is_filled(block, 3, 50));
		free(block);
	}
}

TEST(posix_memalign_refuses_and_leaves_the_output_alone)
{
	static const size_t bad[] = { 0, 1, 2, 4, 12, 24, 4097, 3 * MIB, SIZE_MAX };
	void *block = &block;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_EQ(EINVAL, posix_memalign(&block, bad[i], 8));
	EXPECT_EQ(ENOMEM, posix_memalign(&block, 64, opaque_size(SIZE_MAX - 8)));
	EXPECT_EQ(ENOMEM, posix_memalign(&block, (size_t)1 << 63, 8));
	EXPECT_EQ((void *)&block, block);
}

/* As in C17 and glibc 2.38. Older glibc treats this call as memalign(). */
TEST(aligned_alloc_refuses_an_odd_alignment)
{
	for (size_t alignment = 0; alignment < 100; alignment += 24) {
		errno = 0;
		EXPECT_EQ(NULL, aligned_alloc(opaque_size(alignment), 96));
		EXPECT_EQ(EINVAL, errno);
	}
}

TEST(memalign_rounds_an_odd_alignment_up)
{
	static const size_t cases[][2] = {
		{ 0, 16 }, { 3, 16 }, { 24, 32 }, { 1000, 1024 }, { 3 * MIB, 4 * MIB }
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		for (int turn = 0; turn < 4; turn++)
			EXPECT_TRUE(is_aligned(memalign(cases[i][0], 10), cases[i][1]));
}

TEST(alignments_beyond_any_address_fail)
{
	EXPECT_EQ(NULL, memalign(opaque_size(SIZE_MAX / 2 + 2), 8));
	EXPECT_EQ(EINVAL, errno);
	errno = 0;
	EXPECT_EQ(NULL, aligned_alloc(opaque_size(SIZE_MAX), 8));
	EXPECT_EQ(EINVAL, errno);
	EXPECT_EQ(NULL, memalign(opaque_size(SIZE_MAX / 2 + 1), 8));
	EXPECT_EQ(ENOMEM, errno);
}

TEST(valloc_and_pvalloc_give_pages)
{
	size_t page = getpagesize();
	const size_t sizes[] = { 0, 1, page - 1, page, page + 1, LARGE_BYTES + 1, HUGE_BYTES + 1 };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		void *block = valloc(sizes[i]), *whole = pvalloc(sizes[i]);

		EXPECT_TRUE(is_aligned(block, page));
		EXPECT_TRUE(is_aligned(whole, page));
		EXPECT_GE(malloc_usable_size(whole), (sizes[i] + page - 1) / page * page);
		free(block);
		free(whole);
	}
}

TEST_HARNESS_MAIN
