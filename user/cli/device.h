/* SPDX-License-Identifier: MIT */
/* The tool's way to /dev/karena. */
#ifndef KARENA_CLI_DEVICE_H
#define KARENA_CLI_DEVICE_H

#include <stdbool.h>

#define MODULE_NAME "karena"
#define PROC_DIRECTORY "/proc/karena"
#define NOT_LOADED "the module is not loaded (see `karena load`)"
#define NO_RECLAIM "the module was built for a kernel that exports no zap function"

struct device {
	int fd; /* or -1 */
	char *problem; /* why the device cannot be used, or null */
	bool reclaims;
};

/* Opens the device and checks that it speaks our version of the interface. */
struct device device_open(void);
void device_close(struct device *device);

#endif /* KARENA_CLI_DEVICE_H */
