// SPDX-License-Identifier: MIT
/* Protection and advice that a program leaves on a freed block do not reach later blocks. */
#include <malloc.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

/* More rounds than an allocator needs to start recycling a size. */
#define ROUND_COUNT 8
#define PROBE_STRIDE_BYTES MIB
/* A multiple of every page size. */
#define PAGE_ALIGN_BYTES (64 * KIB)

static const size_t mmap_block_sizes[] = { HUGE_BYTES, 64 * MIB, 100 * MIB };

struct range {
	char *start;
	size_t bytes;
};

/* The whole pages of a block. */
static struct range get_interior(char *block, size_t bytes)
{
	size_t offset = -(uintptr_t)block % PAGE_ALIGN_BYTES;

	return (struct range){ block + offset,
			       (bytes - offset) / PAGE_ALIGN_BYTES * PAGE_ALIGN_BYTES };
}

/* Writes to the block, and checks that a forked child reads the same. */
static void check_block_is_ordinary(char *block, size_t bytes)
{
	pid_t pid;

	CHECK(block);
	for (size_t offset = bytes / 16; offset < bytes; offset += PROBE_STRIDE_BYTES)
		block[offset] = 7;
	pid = fork();
	if (!pid) {
		for (size_t offset = bytes / 16; offset < bytes; offset += PROBE_STRIDE_BYTES)
			CHECK_OP(block[offset], ==, 7);
		_exit(0);
	}
	CHECK_OP(wait_for(pid), ==, 0);
}

/* @set_attribute is mprotect or madvise. */
static void free_with_attribute(int (*set_attribute)(void *, size_t, int), int attribute)
{
	for (size_t i = 0; i < ARRAY_SIZE(mmap_block_sizes); i++) {
		size_t bytes = mmap_block_sizes[i];
		char *block;

		for (int round = 0; round < ROUND_COUNT; round++) {
			struct range interior;

			block = round % 4 == 3 ? calloc(1, bytes) : malloc(bytes);
			check_block_is_ordinary(block, bytes);
			interior = get_interior(block, bytes);
			/* In odd rounds only a part, so that the block's first page is no evidence.
			 */
			if (round % 2)
				interior = get_interior(block + bytes / 2, 4 * MIB);
			CHECK(!set_attribute(interior.start, interior.bytes, attribute));
			free(block);
		}
		block = malloc(24 * MIB);
		check_block_is_ordinary(block, 24 * MIB);
		free(block);
	}
}

TEST(a_block_over_32_mib_is_freed_under_prot_none)
{
	free_with_attribute(mprotect, PROT_NONE);
}

TEST(a_block_over_32_mib_is_freed_under_prot_read)
{
	free_with_attribute(mprotect, PROT_READ);
}

TEST(a_block_over_32_mib_is_freed_under_madv_dontfork)
{
	free_with_attribute(madvise, MADV_DONTFORK);
}

TEST(a_block_over_32_mib_is_freed_under_madv_wipeonfork)
{
	free_with_attribute(madvise, MADV_WIPEONFORK);
}

/* Whether a mapping that overlaps @range has MADV_HUGEPAGE. */
static bool has_hugepage_advice(struct range range)
{
	static char smaps[MIB];
	bool overlaps = false;
	char *position;

	read_text("/proc/self/smaps", smaps, sizeof(smaps));
	for (char *line = strtok_r(smaps, "\n", &position); line;
	     line = strtok_r(NULL, "\n", &position)) {
		char *separator;
		uintptr_t start = strtoul(line, &separator, 16);

		if (*separator == '-')
			overlaps = start < (uintptr_t)range.start + range.bytes &&
				   (uintptr_t)range.start < strtoul(separator + 1, NULL, 16);
		else if (overlaps && !strncmp(line, "VmFlags:", 8) && strstr(line, " hg"))
			return true;
	}
	return false;
}

/* No block here is written, so karena has no reason to give the advice itself. */
static char *allocate_with_advice(size_t bytes)
{
	char *block = malloc(bytes);
	struct range interior = get_interior(block, bytes);

	CHECK(!madvise(interior.start, interior.bytes, MADV_HUGEPAGE));
	CHECK(has_hugepage_advice(interior));
	return block;
}

static void check_advice_ends_with_the_block(size_t bytes)
{
	const size_t next_sizes[] = { bytes, bytes, bytes / 2, LARGE_BYTES };

	for (size_t i = 0; i < ARRAY_SIZE(next_sizes); i++) {
		struct blocks blocks = blocks_make(bytes / next_sizes[i]);
		char *block;

		malloc_trim(0);
		free(allocate_with_advice(bytes));
		while (blocks.count < blocks.capacity) {
			block = blocks.items[blocks.count++] = malloc(next_sizes[i]);
			CHECK(!has_hugepage_advice((struct range){ block, next_sizes[i] }));
		}
		blocks_free(&blocks);
	}
}

TEST(madv_hugepage_ends_with_a_block_of_2_mib_or_more)
{
	static const size_t sizes[] = { 2 * MIB, 5 * MIB, 16 * MIB, HUGE_BYTES };

	if (access("/sys/kernel/mm/transparent_hugepage", F_OK))
		SKIP(return, "the kernel has no THP");
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		check_advice_ends_with_the_block(sizes[i]);
}

/* Advice matters to a fault, so on pages that stay resident it may last until their release. */
SCENARIO(advise_recycled_pages)
{
	const size_t bytes = 8 * MIB;
	char *block, *neighbour = malloc(4 * bytes);

	/* The neighbour's arena has room for the block, and stays mapped. */
	neighbour = realloc(neighbour, LARGE_BYTES);
	for (int round = 0; round < 4; round++)
		free(touch(malloc(bytes), bytes));
	block = allocate_with_advice(bytes);
	free(opaque(block));
	malloc_trim(0);
	CHECK(!has_hugepage_advice((struct range){ block, bytes }));
	free(neighbour);
}

TEST(madv_hugepage_on_recycled_pages_ends_with_their_release)
{
	if (access("/sys/kernel/mm/transparent_hugepage", F_OK))
		SKIP(return, "the kernel has no THP");
	EXPECT_SCENARIO(advise_recycled_pages, NULL);
}

TEST_HARNESS_MAIN
