// SPDX-License-Identifier: MIT
/* Resident memory stays near what the program wrote, with alignment gaps and with realloc. */
#include <malloc.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define LIVE_BYTES (48 * MIB)
/* With the module, freed pages stay until they are old. */
#define FIXED_OVERHEAD_BYTES ((in_guest() ? 6 : 4) * MIB)

static long start_measurement(void)
{
	reset_peak_rss();
	return peak_rss_bytes();
}

/* @glibc_bytes is what glibc's malloc makes resident for the same calls. */
static void check_peak(long baseline_bytes, size_t glibc_bytes)
{
	CHECK_OP(peak_rss_bytes() - baseline_bytes, <=, glibc_bytes * 5 / 4 + FIXED_OVERHEAD_BYTES);
}

#define EMPTY_FIXTURE(fixture)    \
	FIXTURE(fixture){};       \
	FIXTURE_SETUP(fixture)    \
	{                         \
	}                         \
	FIXTURE_TEARDOWN(fixture) \
	{                         \
	}

FIXTURE_VARIANT(aligned)
{
	size_t alignment, bytes, block_count;
};

EMPTY_FIXTURE(aligned)
FIXTURE_VARIANT_ADD(aligned, 100_to_32k){ 32 * KIB, 100, 4000 };
FIXTURE_VARIANT_ADD(aligned, 4k_to_64k){ 64 * KIB, 4 * KIB, 2000 };
FIXTURE_VARIANT_ADD(aligned, 72k_to_256k){ 256 * KIB, 72 * KIB, 400 };
FIXTURE_VARIANT_ADD(aligned, 72k_to_1m){ MIB, 72 * KIB, 200 };
FIXTURE_VARIANT_ADD(aligned, 200k_to_2m){ 2 * MIB, 200 * KIB, 100 };
FIXTURE_VARIANT_ADD(aligned, 4k_to_2m){ 2 * MIB, 4 * KIB, 100 };

TEST_F(aligned, gaps_stay_unpopulated)
{
	size_t page_bytes = getpagesize();
	/* glibc also writes a chunk header in the page before each block, and one after it. */
	size_t glibc_block_bytes = (variant->bytes / page_bytes + 2) * page_bytes;
	struct blocks filled = blocks_make(LIVE_BYTES / 1000);
	long baseline_bytes;

	/* Densely written blocks, which may make the allocator prefault. */
	blocks_fill(&filled, 1000, 12 * MIB);
	blocks_fill(&filled, variant->alignment, 12 * MIB);
	baseline_bytes = start_measurement();
	for (size_t i = 0; i < variant->block_count; i++)
		touch(aligned_alloc(variant->alignment, variant->bytes), variant->bytes);
	check_peak(baseline_bytes, variant->block_count * glibc_block_bytes);
}

FIXTURE_VARIANT(sparse)
{
	size_t old_bytes, new_bytes, block_count;
};

EMPTY_FIXTURE(sparse)
FIXTURE_VARIANT_ADD(sparse, 256k_to_1m){ 256 * KIB, MIB, 200 };
FIXTURE_VARIANT_ADD(sparse, 1m_to_4m){ MIB, 4 * MIB, 50 };
FIXTURE_VARIANT_ADD(sparse, 8m_to_24m){ 8 * MIB, 24 * MIB, 8 };
FIXTURE_VARIANT_ADD(sparse, 24m_to_48m){ 24 * MIB, 48 * MIB, 4 };
FIXTURE_VARIANT_ADD(sparse, 48m_to_16m){ 48 * MIB, 16 * MIB, 4 };

/* All blocks exist before the first is resized, so that few can grow in place. */
TEST_F(sparse, realloc_does_not_populate_untouched_pages)
{
	size_t kept_bytes =
		variant->old_bytes < variant->new_bytes ? variant->old_bytes : variant->new_bytes;
	const size_t offsets[] = { 0, kept_bytes / 3, kept_bytes - 1 };
	struct blocks blocks = blocks_make(variant->block_count);
	long baseline_bytes = start_measurement();

	while (blocks.count < blocks.capacity) {
		char *block = blocks.items[blocks.count++] = malloc(variant->old_bytes);

		for (size_t j = 0; j < ARRAY_SIZE(offsets); j++)
			block[offsets[j]] = 9;
	}
	for (size_t i = 0; i < blocks.count; i++) {
		char *block = realloc(blocks.items[i], variant->new_bytes);

		CHECK(block);
		for (size_t j = 0; j < ARRAY_SIZE(offsets); j++)
			CHECK_OP(block[offsets[j]], ==, 9);
	}
	check_peak(baseline_bytes, blocks.count * ARRAY_SIZE(offsets) * getpagesize());
}

static char *resize_block(char *block, size_t bytes)
{
	char *resized = realloc(block, bytes);

	CHECK(resized);
	return resized;
}

/* Copying it into the last block would alone take 8,192 faults of 4 KiB. */
TEST(doubling_a_barely_touched_block_takes_few_faults)
{
	char *block = touch(malloc(KIB), 1);
	long old_fault_count = page_faults();

	for (size_t bytes = 2 * KIB; bytes <= 64 * MIB; bytes *= 2)
		block = resize_block(block, bytes);
	EXPECT_LT(page_faults() - old_fault_count, 4096);
	EXPECT_EQ(1, *block);
	free(block);
}

FIXTURE_VARIANT(buffer)
{
	size_t bytes;
};

EMPTY_FIXTURE(buffer)
FIXTURE_VARIANT_ADD(buffer, 512){ 512 };
FIXTURE_VARIANT_ADD(buffer, 4k){ 4 * KIB };
FIXTURE_VARIANT_ADD(buffer, 64k){ 64 * KIB };
FIXTURE_VARIANT_ADD(buffer, 1m){ MIB };

/* Each buffer is filled, and then shrunk to a little over half. */
TEST_F(buffer, shrinking_to_fit_frees_the_rest)
{
	long baseline_bytes = start_measurement();
	struct rng rng = { 1 };

	for (size_t total_bytes = 0; total_bytes < LIVE_BYTES;) {
		size_t bytes = variant->bytes * rng_between(&rng, 51, 65) / 100;

		resize_block(touch(malloc(variant->bytes), variant->bytes), bytes);
		total_bytes += bytes;
	}
	check_peak(baseline_bytes, LIVE_BYTES);
}

/* As Redis parses an inline command: it doubles a string when full, and finally trims it. */
static void build_string_by_doubling(size_t length)
{
	char *string = malloc(16);

	for (size_t capacity; (capacity = malloc_usable_size(string)) < length;)
		string = resize_block(memset(string, 'x', capacity), 2 * capacity + 2);
	memset(string, 'x', length);
	if (malloc_usable_size(string) - length > length / 10)
		resize_block(string, length);
}

static void build_string_by_appending(size_t length)
{
	char *string = NULL;

	for (size_t bytes = length % 100 + 1; bytes <= length + 1; bytes += 100)
		string = memset(resize_block(string, bytes), 'x', bytes);
}

static void check_strings_keep_little_slack(void (*build_string)(size_t length))
{
	long baseline_bytes = start_measurement();
	struct rng rng = { 1 };

	for (size_t total_bytes = 0; total_bytes < LIVE_BYTES;) {
		size_t length = rng_between(&rng, 200, 2500);

		build_string(length);
		total_bytes += length;
	}
	check_peak(baseline_bytes, LIVE_BYTES);
}

TEST(strings_that_double_and_are_trimmed_keep_little_slack)
{
	check_strings_keep_little_slack(build_string_by_doubling);
}

TEST(strings_that_grow_by_appending_keep_little_slack)
{
	check_strings_keep_little_slack(build_string_by_appending);
}

TEST_HARNESS_MAIN
