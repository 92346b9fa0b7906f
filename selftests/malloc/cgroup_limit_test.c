// SPDX-License-Identifier: MIT
/* cgroup_get_memory_limit(), linked against a table of files. */
#include <sys/sysinfo.h>

#include "lib/harness.h"

size_t cgroup_get_memory_limit(void);
bool os_read_text(const char *path, char *text, size_t size);

/* Pairs of a path and its contents, and then a null pointer. */
static const char *const *files;

bool os_read_text(const char *path, char *text, size_t size)
{
	for (const char *const *file = files; *file; file += 2)
		if (!strcmp(file[0], path))
			return snprintf(text, size, "%s", file[1]) > 0;
	return false;
}

static size_t read_limit(const char *const *table)
{
	files = table;
	return cgroup_get_memory_limit();
}

#define READ_LIMIT(cgroups, ...)                                   \
	read_limit((const char *[]){ "/proc/self/cgroup", cgroups, \
				     __VA_ARGS__ __VA_OPT__(, ) nullptr })

static size_t get_machine_bytes()
{
	struct sysinfo machine;

	CHECK(!sysinfo(&machine));
	return machine.totalram * machine.mem_unit;
}

TEST(the_lowest_limit_of_the_cgroup_and_its_ancestors_applies)
{
	EXPECT_EQ(4096, READ_LIMIT("0::/a/b\n", "/sys/fs/cgroup/a/b/memory.max", "4096\n",
				   "/sys/fs/cgroup/a/memory.max", "8192\n"));
	EXPECT_EQ(4096, READ_LIMIT("0::/a/b/c\n", "/sys/fs/cgroup/a/b/c/memory.max", "8192\n",
				   "/sys/fs/cgroup/a/b/memory.max", "max\n",
				   "/sys/fs/cgroup/a/memory.max", "4096\n"));
}

TEST(siblings_and_descendants_do_not_apply)
{
	EXPECT_EQ(get_machine_bytes(),
		  READ_LIMIT("0::/ab\n", "/sys/fs/cgroup/a/memory.max", "4096\n",
			     "/sys/fs/cgroup/ab/c/memory.max", "4096\n"));
}

TEST(a_container_has_its_limit_at_the_mount_point)
{
	EXPECT_EQ(4096, READ_LIMIT("0::/\n", "/sys/fs/cgroup/memory.max", "4096\n"));
	EXPECT_EQ(4096, READ_LIMIT("0::/host/path\n", "/sys/fs/cgroup/memory.max", "4096\n"));
}

TEST(version_1_has_priority_where_it_has_the_memory_controller)
{
	EXPECT_EQ(8192, READ_LIMIT("5:cpu:/c\n4:memory:/a/b\n0::/c\n",
				   "/sys/fs/cgroup/memory/a/b/memory.limit_in_bytes",
				   "9223372036854771712\n",
				   "/sys/fs/cgroup/memory/a/memory.limit_in_bytes", "8192\n",
				   "/sys/fs/cgroup/c/memory.max", "4096\n"));
	EXPECT_EQ(4096, READ_LIMIT("5:cpu:/a\n0::/c\n", "/sys/fs/cgroup/c/memory.max", "4096\n"));
}

TEST(without_a_lower_limit_the_machine_memory_applies)
{
	size_t expected = get_machine_bytes();

	EXPECT_EQ(expected, READ_LIMIT("0::/a\n", "/sys/fs/cgroup/a/memory.max", "max\n"));
	EXPECT_EQ(expected,
		  READ_LIMIT("0::/a\n", "/sys/fs/cgroup/a/memory.max", "9223372036854771712\n"));
	EXPECT_EQ(expected, READ_LIMIT("0::/a\n", "/sys/fs/cgroup/a/memory.max", ""));
	EXPECT_EQ(expected, READ_LIMIT("0::/a\n"));
	EXPECT_EQ(expected, READ_LIMIT("5:cpu:/a\n"));
	EXPECT_EQ(expected, read_limit((const char *[]){ nullptr }));
}

TEST(a_truncated_path_still_has_its_ancestors)
{
	char text[8192] = "0::/a/";

	memset(text + strlen(text), 'b', sizeof(text) - strlen(text) - 1);
	EXPECT_EQ(4096, READ_LIMIT(text, "/sys/fs/cgroup/a/memory.max", "4096\n"));
}

TEST_HARNESS_MAIN
