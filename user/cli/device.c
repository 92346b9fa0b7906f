// SPDX-License-Identifier: MIT
/* Opens the device, or puts into words why that failed. */
#include "cli/device.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/karena.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/text.h"

static char *explain_open_failure(int error)
{
	bool absent = error == ENOENT || error == ENODEV || error == ENXIO;

	if (absent && access(PROC_DIRECTORY, F_OK))
		return format_text(NOT_LOADED);
	return format_text("cannot open " KARENA_DEVICE ": %s", strerror(error));
}

struct device device_open(void)
{
	struct device device = { .fd = open(KARENA_DEVICE, O_RDONLY | O_CLOEXEC) };
	struct karena_version version = { 0 };

	if (device.fd < 0)
		device.problem = explain_open_failure(errno);
	else if (ioctl(device.fd, KARENA_IOC_VERSION, &version))
		device.problem = format_text(KARENA_DEVICE " does not tell its version: %s",
					     strerror(errno));
	else if (version.abi_version != KARENA_ABI_VERSION)
		device.problem = format_text("the module has interface version %u, not %u",
					     version.abi_version, KARENA_ABI_VERSION);
	else
		device.reclaims = version.features & KARENA_FEATURE_RECLAIM;
	return device;
}

void device_close(struct device *device)
{
	if (device->fd >= 0)
		close(device->fd);
	free(device->problem);
}
