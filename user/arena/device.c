// SPDX-License-Identifier: MIT
#include "arena/device.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arena/os.h"
#include "base/options.h"
#include "base/report.h"

/* The status with which the dynamic loader gives up on a program. */
#define EXIT_CANNOT_START 127

struct device device = { .fd = -1 };
struct karena_root control_block;

/* Returns 0 or an errno. */
static int attach(int fd)
{
	struct karena_attach request = { .root = (uintptr_t)&control_block,
					 .abi_version = KARENA_ABI_VERSION };
	struct karena_version version = { 0 };
	void *doorbell;

	if (syscall(SYS_ioctl, fd, KARENA_IOC_VERSION, &version) ||
	    syscall(SYS_ioctl, fd, KARENA_IOC_ATTACH, &request))
		return errno;
	doorbell = mmap(NULL, page_bytes, PROT_READ, MAP_SHARED, fd, KARENA_OFFSET_ANCHOR);
	if (doorbell == MAP_FAILED)
		return errno;
	device.doorbell = doorbell;
	device.reclaims = version.features & KARENA_FEATURE_RECLAIM;
	/* Or arenas are plain mappings: MADV_WIPEONFORK would fail on blocks in one with a file. */
	if (version.features & KARENA_FEATURE_ARENA_NO_FILE)
		device.fd = fd;
	return 0;
}

void device_attach(void)
{
	int saved_errno = errno, fd, error;

	if (options.backend == BACKEND_MMAP)
		return;
	fd = os_open(KARENA_DEVICE, O_RDONLY);
	error = fd < 0 ? -fd : attach(fd);
	errno = saved_errno;
	if (fd >= 0 && device.fd < 0)
		os_close(fd);
	if (error && options.backend == BACKEND_DEVICE) {
		report("backend=device, but cannot use %s: %s", KARENA_DEVICE,
		       strerrordesc_np(error));
		_exit(EXIT_CANNOT_START);
	}
}

void device_close(void)
{
	if (device.fd >= 0)
		os_close(device.fd);
	device.fd = -1;
}

bool device_call(unsigned long request, void *argument)
{
	int saved_errno = errno;
	int fd = device.doorbell ? os_open(KARENA_DEVICE, O_RDONLY) : -1;
	bool done = fd >= 0 && !syscall(SYS_ioctl, fd, request, argument);

	if (fd >= 0)
		os_close(fd);
	errno = saved_errno;
	return done;
}
