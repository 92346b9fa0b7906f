// SPDX-License-Identifier: MIT
/*
 * How the tool finds a heap in another process and sends it requests, through /proc/PID/mem.
 *
 * An object that contains the library has an ELF note of INSPECT_NOTE_NAME, whose type is
 * INSPECT_VERSION and whose 32-bit descriptor is the offset from itself to a struct inspect_block.
 * The note is mapped, so the tool opens none of the process's files.
 *
 *	tool					process, in its next decay step
 *	store value				if posted != taken, swap taken to posted
 *	store posted = a new number		load value, and act on it
 *	store true at @is_due			store result
 *	wait for done == that number		store done = taken
 *
 * The numbers are bytes, because a write through /proc/PID/mem can tear anything larger.
 */
#ifndef KARENA_BASE_INSPECT_H
#define KARENA_BASE_INSPECT_H

#include "base/settings.h"

#define INSPECT_NOTE_NAME "karena"
#define INSPECT_VERSION 1

/* A request is an enum setting, or one of these. */
enum {
	REQUEST_TRIM = SETTING_COUNT,
	REQUEST_COUNT
};

struct inspect_request {
	u64 value;
	int64_t result; /* a setting's previous value, or the bytes released; or a negative errno */
	u8 posted, taken, done;
};

struct inspect_block {
	u64 self; /* its own address, or 0 until the heap has started */
	u64 control_block; /* struct karena_root */
	u64 is_due; /* a bool that makes the next slow path run a decay step */
	u64 profiler; /* for the profiler's own description of its samples; 0 if it has none */
	u8 is_on_device;
	u8 is_polled; /* the reclaimer thread will run a step soon, even if the program sleeps */
	struct inspect_request requests[REQUEST_COUNT];
};

#endif /* KARENA_BASE_INSPECT_H */
