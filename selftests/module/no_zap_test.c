// SPDX-License-Identifier: MIT
/*
 * Built for a kernel that exports no zap function and bars drivers from anonymous mappings, the
 * module shows heaps and releases nothing.
 */
#include "module/module.h"

#include <malloc.h>

#define BLOCKS 256
#define BLOCK_BYTES (256 * KIB)

TEST(it_says_so_and_refuses_to_release)
{
	struct fake_client client = client_create(MIB, 0);
	struct karena_range range = { (uintptr_t)client.start, MIB };
	struct karena_release release = { (uintptr_t)&range, 1, 0 };
	struct karena_version version;
	int fd = device_open();

	ASSERT_EQ(0, ioctl(fd, KARENA_IOC_VERSION, &version));
	EXPECT_FALSE(version.features & KARENA_FEATURE_RECLAIM);
	client_mark_idle(&client, 0, client.pages);
	EXPECT_ERRNO(EOPNOTSUPP, ioctl(fd, KARENA_IOC_RELEASE, &release));
	EXPECT_ERRNO(EOPNOTSUPP, trim_process(0));
	write_text("/proc/sys/vm/drop_caches", "2");
	wait_for_idle_worker();
	EXPECT_EQ(0, read_total("worker_visits"));
	EXPECT_TRUE(client_is_filled(&client, 0, client.pages, FILL_BYTE));
}

TEST(it_maps_no_arena)
{
	EXPECT_EQ(KARENA_FEATURE_RESIDENT, device_get_features());
	EXPECT_ERRNO(ENODEV, mmap(nullptr, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE, device_open(),
				  KARENA_OFFSET_ARENA));
}

SCENARIO(burst)
{
	static void *blocks[BLOCKS];

	for (int i = 0; i < BLOCKS; i++)
		blocks[i] = touch(malloc(BLOCK_BYTES), BLOCK_BYTES);
	CHECK_OP(get_row(getpid()).stats.live_bytes, >=, BLOCKS * BLOCK_BYTES);
	for (int i = 0; i < BLOCKS; i++)
		free(blocks[i]);
	CHECK_OP(rss_bytes(), <, 32 * MIB);
	malloc_trim(0);
	CHECK_OP(rss_bytes(), <, 4 * MIB);
	CHECK_OP(get_row(getpid()).stats.released_bytes, >, BLOCKS * BLOCK_BYTES / 2);
}

TEST(the_library_purges_by_itself_and_its_heap_is_shown)
{
	EXPECT_SCENARIO(burst, "backend=device,cache=16M");
}

TEST_HARNESS_MAIN
