// SPDX-License-Identifier: MIT
/* rmmod is refused while the module is in use, and leaves nothing behind. */
#include "module/module.h"

#define BYTES MIB

/* The module may keep a process that has just exited for a moment longer. */
static void reload(void)
{
	WAIT_UNTIL(!module_unload());
	CHECK(access(KARENA_DEVICE, F_OK) && access("/proc/karena", F_OK));
	CHECK_OP(module_load(), ==, 0);
}

TEST(a_descriptor_pins_it)
{
	int fd;

	SKIP_UNLESS_GUEST();
	fd = device_open();
	EXPECT_EQ(EWOULDBLOCK, module_unload());
	close(fd);
	reload();
}

TEST(an_inherited_doorbell_pins_it)
{
	struct fake_client client;
	pid_t child;

	SKIP_UNLESS_GUEST();
	client = client_create(BYTES, NEVER_MS);
	client_mark_idle(&client, 0, client.pages);
	child = fork_child();
	if (!child)
		pause();
	client_destroy(&client);
	EXPECT_EQ(EWOULDBLOCK, module_unload());
	end_child(child);
	WAIT_UNTIL(!read_total("anchors"));
	reload();
}

TEST(a_resident_arena_pins_it)
{
	char *start;

	SKIP_UNLESS_GUEST();
	start = map_resident(BYTES);
	EXPECT_EQ(EWOULDBLOCK, module_unload());
	ASSERT_EQ(0, munmap(start, BYTES));
	reload();
}

TEST(an_arena_pins_it_only_through_a_file)
{
	uint64_t features = device_get_features();
	char *start;

	SKIP_UNLESS_GUEST();
	start = memset(map_arena(2 * BYTES), 1, BYTES);
	if (features & KARENA_FEATURE_ARENA && !(features & KARENA_FEATURE_ARENA_NO_FILE)) {
		EXPECT_EQ(EWOULDBLOCK, module_unload());
	} else {
		reload();
	}
	EXPECT_TRUE(is_filled(start, 1, BYTES) && is_filled(start + BYTES, 0, BYTES));
}

TEST(an_open_proc_file_outlives_it)
{
	char byte;
	int fd;

	SKIP_UNLESS_GUEST();
	fd = open(PROC_HEAPS, O_RDONLY);
	ASSERT_EQ(1, read(fd, &byte, 1));
	reload();
	EXPECT_ERRNO(EIO, read(fd, &byte, 1));
}

TEST_HARNESS_MAIN
