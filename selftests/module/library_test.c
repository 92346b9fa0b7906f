// SPDX-License-Identifier: MIT
/* How the library uses the device. */
#include <karena/karena.h>
#include <malloc.h>

#include "module/module.h"

#define BLOCK_COUNT 256
#define BLOCK_BYTES (128 * KIB)
#define IDLE_BYTES (BLOCK_COUNT / 2 * BLOCK_BYTES)
#define OPTIONS "backend=device,delay=60min"

/* Every other block stays, so that no arena is unmapped and each chunk has several runs. */
SCENARIO(trim_scattered_blocks)
{
	static char *blocks[BLOCK_COUNT];
	long module_bytes, process_bytes, old_rss_bytes;

	for (int i = 0; i < BLOCK_COUNT; i++)
		blocks[i] = memset(malloc(BLOCK_BYTES), FILL_BYTE, BLOCK_BYTES);
	malloc_trim(0);
	for (int i = 0; i < BLOCK_COUNT; i += 2)
		free(blocks[i]);
	module_bytes = read_total("released_bytes");
	process_bytes = get_row(getpid()).stats.released_bytes;
	old_rss_bytes = rss_bytes();
	CHECK(malloc_trim(0));

	CHECK_OP(old_rss_bytes - rss_bytes(), >, IDLE_BYTES / 2);
	CHECK_OP(read_total("released_bytes") - module_bytes, >, IDLE_BYTES / 2);
	/* The library and the module must not both count these pages. */
	CHECK_OP(get_row(getpid()).stats.released_bytes - process_bytes, <, IDLE_BYTES * 3 / 2);
	for (int i = 1; i < BLOCK_COUNT; i += 2)
		CHECK(is_filled(blocks[i], FILL_BYTE, BLOCK_BYTES));
}

TEST(malloc_trim_releases_through_the_module)
{
	EXPECT_SCENARIO(trim_scattered_blocks, OPTIONS);
}

SCENARIO(advise_the_first_block)
{
	CHECK(!madvise(aligned_alloc(PAGE_BYTES, PAGE_BYTES), PAGE_BYTES, MADV_WIPEONFORK));
}

TEST(no_block_is_in_a_mapping_with_a_file)
{
	EXPECT_SCENARIO(advise_the_first_block, OPTIONS);
}

SCENARIO(compare_live_bytes)
{
	struct karena_heap_stats module_stats;
	struct karena_stats stats;

	for (int i = 0; i < BLOCK_COUNT; i++)
		free(opaque(malloc(100)));
	CHECK(opaque(malloc(BLOCK_BYTES)) && !karena_stats(&stats));
	CHECK(!ioctl(device_open(), KARENA_IOC_STATS, &module_stats));
	CHECK_OP(stats.cached_bytes, >, 0);
	CHECK_OP(module_stats.live_bytes, ==, stats.live_bytes);
}

TEST(the_module_and_the_library_agree_on_live_bytes)
{
	EXPECT_SCENARIO(compare_live_bytes, OPTIONS);
}

TEST_HARNESS_MAIN
