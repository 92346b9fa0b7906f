// SPDX-License-Identifier: MIT
/* What a single-threaded program keeps on the mmap backend, where no timer can release it later. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define TEARDOWN_BYTES (48 * MIB)
#define CYCLE_BYTES (12 * MIB)
#define MAX_CYCLE_COUNT 200

static long madvise_count;
static size_t huge_bytes; /* advised with MADV_HUGEPAGE */

/* Interposes on the library's calls. */
int madvise(void *start, size_t bytes, int advice)
{
	madvise_count++;
	huge_bytes += advice == MADV_HUGEPAGE ? bytes : 0;
	return (int)syscall(SYS_madvise, start, bytes, advice);
}

static void check_teardown(size_t block_bytes)
{
	struct blocks blocks = blocks_make(TEARDOWN_BYTES / block_bytes + 1);
	long base_bytes = rss_bytes();

	blocks_fill(&blocks, block_bytes, TEARDOWN_BYTES);
	madvise_count = 0;
	blocks_free(&blocks);
	CHECK_OP(rss_bytes() - base_bytes, <, 3 * MIB);
	CHECK_OP(madvise_count, >, 0);
	CHECK_OP(madvise_count, <=, TEARDOWN_BYTES / (256 * KIB));
}

SCENARIO(free_small_blocks)
{
	check_teardown(400);
}

SCENARIO(free_large_blocks)
{
	check_teardown(LARGE_BYTES);
}

TEST(a_teardown_leaves_little_resident_in_few_system_calls)
{
	EXPECT_SCENARIO(free_small_blocks, "backend=mmap");
	EXPECT_SCENARIO(free_large_blocks, "backend=mmap");
}

SCENARIO(cycle_blocks)
{
	struct blocks blocks = blocks_make(CYCLE_BYTES / LARGE_BYTES + 1);

	for (int cycle = 0, quiet_count = 0; quiet_count < 3; cycle++) {
		long old_fault_count = page_faults();

		CHECK_OP(cycle, <, MAX_CYCLE_COUNT);
		blocks_fill(&blocks, LARGE_BYTES, CYCLE_BYTES);
		blocks_free(&blocks);
		quiet_count = page_faults() == old_fault_count ? quiet_count + 1 : 0;
	}
}

/* The dirty limit rises only above a rate of refaults, which an emulated CPU may not reach. */
TEST(a_tight_cycle_stops_refaulting)
{
	EXPECT_SCENARIO(cycle_blocks, "backend=mmap");
}

/* The sizes fall in different arenas, so together they need twice the largest. */
SCENARIO(cycle_temporaries)
{
	for (int cycle = 0, quiet_count = 0; quiet_count < 3; cycle++) {
		long old_call_count = madvise_count;

		CHECK_OP(cycle, <, MAX_CYCLE_COUNT);
		for (size_t bytes = 16; bytes <= 16 * MIB; bytes += bytes / 2)
			free(touch(malloc(bytes), bytes));
		quiet_count = madvise_count == old_call_count ? quiet_count + 1 : 0;
	}
}

TEST(a_loop_over_temporaries_of_many_sizes_stops_releasing_them)
{
	EXPECT_SCENARIO(cycle_temporaries, "backend=mmap");
}

SCENARIO(refault_a_written_block)
{
	constexpr size_t BYTES = 30 * MIB;
	void *block = memset(opaque(malloc(BYTES)), 1, BYTES);

	free(opaque(block));
	huge_bytes = 0;
	opaque(malloc(BYTES));
	CHECK_OP(huge_bytes, >=, getpagesize() == 4 * KIB ? BYTES * 2 / 3 : 0);
}

TEST(written_chunks_that_were_released_early_return_as_huge_pages)
{
	EXPECT_SCENARIO(refault_a_written_block, "backend=mmap,delay=600s");
}

/* glibc unmaps such a block, so programs get away with it. */
SCENARIO(free_a_protected_block)
{
	constexpr size_t BYTES = 16 * MIB;
	void *block = memset(aligned_alloc(2 * MIB, BYTES), 1, BYTES);
	long old_rss_bytes = rss_bytes();

	CHECK(!mprotect(block, BYTES, PROT_NONE));
	free(block);
	CHECK_OP(rss_bytes(), <, old_rss_bytes - (long)BYTES / 2);
}

TEST(a_release_does_not_fault_on_pages_that_were_freed_while_protected)
{
	EXPECT_SCENARIO(free_a_protected_block, "backend=mmap");
}

TEST_HARNESS_MAIN
