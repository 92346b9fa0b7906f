// SPDX-License-Identifier: MIT
#include "base/cgroup.h"

#include <limits.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "base/system.h"

#define CGROUP_FILE_BYTES 4096

struct hierarchy {
	const char *line_start; /* in /proc/self/cgroup, after the hierarchy's number */
	const char *mount_point, *limit_file;
};

/* Version 1 first: where it has the memory controller, version 2 does not. */
static const struct hierarchy hierarchies[] = {
	{ ":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes" },
	{ "::", "/sys/fs/cgroup", "/memory.max" },
};

/* SIZE_MAX for "max", and for a file that is missing. */
static size_t read_limit(const char *path)
{
	char text[32];
	size_t bytes = 0;

	if (!os_read_text(path, text, sizeof(text)) || *text < '0' || *text > '9')
		return SIZE_MAX;
	for (const char *digit = text; *digit >= '0' && *digit <= '9'; digit++)
		bytes = bytes * 10 + (*digit - '0');
	return bytes;
}

/* A container may see only its own part of the path, at the mount point: that is an ancestor. */
static size_t read_ancestor_limits(const struct hierarchy *hierarchy, const char *cgroup)
{
	char path[CGROUP_FILE_BYTES + NAME_MAX];
	char *start = stpcpy(path, hierarchy->mount_point);
	char *end = mempcpy(start, cgroup, strcspn(cgroup, "\n"));
	size_t bytes = SIZE_MAX;

	for (end -= end > start && end[-1] == '/'; end; end = memrchr(start, '/', end - start)) {
		memcpy(end, hierarchy->limit_file, strlen(hierarchy->limit_file) + 1);
		bytes = min_size(bytes, read_limit(path));
	}
	return bytes;
}

size_t cgroup_get_memory_limit(void)
{
	PRESERVE_ERRNO;
	char text[CGROUP_FILE_BYTES];
	struct sysinfo machine;
	size_t bytes = sysinfo(&machine) ? SIZE_MAX : machine.totalram * machine.mem_unit;

	if (!os_read_text("/proc/self/cgroup", text, sizeof(text)))
		return bytes;
	for (size_t i = 0; i < ARRAY_SIZE(hierarchies); i++) {
		const char *line = strstr(text, hierarchies[i].line_start);

		if (line)
			return min_size(bytes, read_ancestor_limits(
						       &hierarchies[i],
						       line + strlen(hierarchies[i].line_start)));
	}
	return bytes;
}
