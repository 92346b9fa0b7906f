// SPDX-License-Identifier: MIT
/* Equal blocks start in different sets of an L1 cache, so that a walk in lockstep does not thrash.
 */
#include <karena/mallocx.h>
#include <malloc.h>
#include <sys/param.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

constexpr size_t LINE_BYTES = 64;
constexpr size_t SET_COUNT = 64;
constexpr size_t WAY_COUNT = 8;
constexpr size_t ARRAY_COUNT = 24;

static void check_sets(size_t bytes, size_t alignment)
{
	size_t counts[SET_COUNT] = {}, fullest = 0;

	for (size_t i = 0; i < ARRAY_COUNT; i++) {
		void *block = memalign(alignment, bytes);
		size_t count = ++counts[(uintptr_t)block / LINE_BYTES % SET_COUNT];

		CHECK(is_aligned(block, alignment));
		CHECK_OP(malloc_usable_size(block), ==, nallocx(bytes, MALLOCX_ALIGN(alignment)));
		fullest = MAX(fullest, count);
	}
	if (fullest > WAY_COUNT)
		check_failed(__FILE__, __LINE__,
			     "%zu blocks of %zu bytes, aligned to %zu, share a set", fullest, bytes,
			     alignment);
}

TEST(equal_arrays_fit_in_the_ways_of_each_set)
{
	for (size_t alignment = 16; alignment <= LINE_BYTES; alignment *= 4)
		for (size_t bytes = KIB; bytes <= 8 * MIB; bytes *= 2)
			for (size_t quarters = 4; quarters < 8; quarters++)
				check_sets(bytes / 4 * quarters, alignment);
}

TEST(equal_arrays_are_staggered_among_other_sizes)
{
	size_t counts[SET_COUNT] = {};

	for (size_t i = 0; i < ARRAY_COUNT; i++) {
		EXPECT_LE(++counts[(uintptr_t)malloc(MIB) / LINE_BYTES % SET_COUNT], WAY_COUNT);
		opaque(malloc(MIB / 2));
		opaque(malloc(LARGE_BYTES + i * KIB));
	}
}

TEST(an_aligned_power_of_two_is_not_padded)
{
	for (size_t bytes = 2 * KIB; bytes <= 8 * MIB; bytes *= 2) {
		void *block = memalign(2 * KIB, bytes);

		EXPECT_EQ(bytes, malloc_usable_size(block));
		free(block);
	}
}

TEST(a_power_of_two_and_a_header_share_its_size_class)
{
	for (size_t bytes = 2 * KIB; bytes <= 64 * KIB; bytes *= 2)
		EXPECT_EQ(bytes + LINE_BYTES, nallocx(bytes + 8, 0));
}

TEST_HARNESS_MAIN
