// SPDX-License-Identifier: MIT
/* Blocks of 1 to 64 KiB share mixed slabs: their holes merge, and serve any size that fits. */
#include <malloc.h>
#include <sys/param.h>

#include "lib/harness.h"
#include "lib/heap_check.h"
#include "malloc/blocks.h"

constexpr size_t LINE_BYTES = 64;
constexpr size_t PHASE_BYTES = 16 * MIB;
constexpr size_t RUN_LENGTH = 16;

/*
 * Holes of 15 blocks of 1.5 KiB serve blocks of 20 KiB, which no slab of equal slots could place.
 * Addresses show it, whatever the release policy does with the pages.
 */
SCENARIO(fill_merged_holes)
{
	constexpr size_t FIRST_BYTES = 1536;
	constexpr size_t SECOND_BYTES = 20 * KIB;
	struct blocks blocks = blocks_make(PHASE_BYTES / FIRST_BYTES + 1);
	uintptr_t end = 0;
	size_t hole_count, inside_count = 0;

	blocks_fill(&blocks, FIRST_BYTES, PHASE_BYTES);
	hole_count = blocks.count / RUN_LENGTH;
	for (size_t i = 0; i < blocks.count; i++) {
		end = MAX(end, (uintptr_t)blocks.items[i]);
		if (i % RUN_LENGTH)
			free(blocks.items[i]);
	}
	check_heap();
	for (size_t i = 0; i < hole_count; i++)
		inside_count += (uintptr_t)touch(malloc(SECOND_BYTES), SECOND_BYTES) < end;
	check_heap();
	CHECK_OP(inside_count, >=, hole_count * 3 / 4);
}

TEST(freed_neighbours_merge_into_a_hole_for_a_larger_size)
{
	EXPECT_SCENARIO(fill_merged_holes, nullptr);
}

SCENARIO(resize_in_place)
{
	char *block = memset(malloc(60 * KIB), 'x', 60 * KIB);
	uintptr_t address = (uintptr_t)block;

	block = realloc(block, 20 * KIB);
	CHECK_OP((uintptr_t)block, ==, address);
	CHECK_OP(malloc_usable_size(block), <, 23 * KIB);
	check_heap();
	block = realloc(block, 50 * KIB);
	CHECK_OP((uintptr_t)block, ==, address);
	CHECK_OP(malloc_usable_size(block), >=, 50 * KIB);
	CHECK(is_filled(block, 'x', 20 * KIB));
	check_heap();
	free(block);
}

TEST(realloc_shrinks_in_place_and_grows_into_the_gap)
{
	EXPECT_SCENARIO(resize_in_place, nullptr);
}

/* The bins then hold blocks of the class that are aligned to a cache line only. */
TEST(an_aligned_request_passes_over_a_misaligned_cached_block)
{
	for (size_t alignment = 2 * LINE_BYTES; alignment <= KIB; alignment *= 2)
		for (size_t bytes = KIB + alignment; bytes <= 16 * KIB; bytes += alignment) {
			void *spacer = malloc(2 * KIB + LINE_BYTES), *block;

			free(opaque(malloc(bytes)));
			block = aligned_alloc(alignment, bytes);
			CHECK(is_aligned(block, alignment));
			free(block);
			if (bytes % (3 * alignment))
				free(spacer);
		}
	check_heap();
}

SCENARIO(free_twice_after_merging)
{
	void *survivor = malloc(3000), *block = malloc(5000);

	free(opaque(block));
	malloc_trim(0);
	free(opaque(block));
	free(survivor);
}

SCENARIO(free_the_next_line)
{
	char *block = malloc(5000);

	free(opaque(block + LINE_BYTES));
}

/* A cell that no block has started in is zeroed, and so names the first line of each 16 KiB. */
SCENARIO(free_an_unused_cell)
{
	char *block = malloc(60 * KIB);

	free(opaque(block + 32 * KIB - (uintptr_t)block % (16 * KIB)));
}

static void check_abort(const char *scenario, const char *message)
{
	struct outcome child;

	run_scenario(&child, scenario, nullptr);
	CHECK_OP(child.signal, ==, SIGABRT);
	CHECK(strstr(child.err, message));
}

TEST(misuse_aborts_with_its_name)
{
	check_abort("free_twice_after_merging", "karena: double free");
	check_abort("free_the_next_line", "karena: invalid free");
	check_abort("free_an_unused_cell", "karena: invalid free");
}

SCENARIO(keep_interior_pointers)
{
	static char *volatile last_bytes[64];

	for (size_t i = 0; i < ARRAY_SIZE(last_bytes); i++) {
		size_t bytes = (i + 1) * KIB + LINE_BYTES;
		char *block = malloc(bytes);

		last_bytes[i] = block + bytes - 1;
	}
}

TEST(the_leak_finder_follows_a_pointer_to_the_last_byte)
{
	struct outcome child;

	run_scenario(&child, "keep_interior_pointers", "leaks=1,frames=1");
	EXPECT_SUCCESS(&child);
	EXPECT_STREQ("", child.err);
}

TEST_HARNESS_MAIN
