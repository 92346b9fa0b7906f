/* SPDX-License-Identifier: MIT */
/*
 * The library's side of /dev/karena. No descriptor outlives start-up: programs
 * close descriptors that they did not open. The doorbell page keeps the heap attached.
 */
#ifndef KARENA_ARENA_DEVICE_H
#define KARENA_ARENA_DEVICE_H

#include <linux/karena.h>

#include "base/util.h"

struct device {
	const volatile u8 *doorbell; /* NULL on the mmap backend */
	bool reclaims; /* the module releases idle pages */
	int fd; /* to map arenas from, between device_attach() and device_close(); else -1 */
};

extern HIDDEN struct device device;
/* What the module reads. The library keeps it up to date on both backends. */
extern HIDDEN struct karena_root control_block;

/* Chooses the backend. With backend=device and no module, says why and exits. */
void device_attach(void);
void device_close(void);

/* One ioctl on a descriptor of its own. False on the mmap backend, or if it fails. */
bool device_call(unsigned long request, void *argument);

/* Tells the module that there are idle pages. Faults once, then is a plain load. */
static inline void doorbell_notify(void)
{
	if (device.reclaims)
		(void)__atomic_load_n(device.doorbell, __ATOMIC_ACQUIRE);
}

#endif /* KARENA_ARENA_DEVICE_H */
