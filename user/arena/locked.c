// SPDX-License-Identifier: MIT
#include "arena/locked.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "arena/device.h"
#include "arena/os.h"

static void *map_locked(size_t bytes, size_t align)
{
	void *start = os_map(bytes, align, 0, -1);

	if (!start)
		return NULL;
	/* khugepaged would unmap the pages to gather them, and a fork would write-protect them. */
	os_advise(start, bytes, MADV_NOHUGEPAGE);
	if (!madvise(start, bytes, MADV_DONTFORK) && !mlock(start, bytes))
		return start;
	os_unmap(start, bytes);
	return NULL;
}

/* A resident arena cannot be trimmed, so an aligned gap is found first. */
static void *map_resident(size_t bytes, size_t align, int fd)
{
	void *start;

	do {
		start = os_map(bytes, align, MAP_NORESERVE, -1);
		if (!start)
			return NULL;
		os_unmap(start, bytes);
		start = mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE,
			     fd, KARENA_OFFSET_RESIDENT);
	} while (start == MAP_FAILED && errno == EEXIST);
	return start == MAP_FAILED ? NULL : start;
}

void *locked_map(size_t bytes, size_t align)
{
	struct karena_version version = { 0 };
	int fd = -1;
	void *start;

	if (device_call(KARENA_IOC_VERSION, &version) && version.features & KARENA_FEATURE_RESIDENT)
		fd = os_open(KARENA_DEVICE, O_RDWR);
	start = fd < 0 ? map_locked(bytes, align) : map_resident(bytes, align, fd);
	if (fd >= 0)
		os_close(fd);
	/* The kernel has three words for a lock limit that is too low. */
	if (!start)
		errno = ENOMEM;
	return start;
}
