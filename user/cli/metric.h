// SPDX-License-Identifier: MIT
/* The statistics of a process, whether the module or the tool has read them. */
#ifndef KARENA_CLI_METRIC_H
#define KARENA_CLI_METRIC_H

#include <stdint.h>

enum metric {
	METRIC_LIVE,
	METRIC_FREE,
	METRIC_RESIDENT,
	METRIC_RELEASED,
	METRIC_PEAK,
	METRIC_MAPPED,
	METRIC_ARENAS,
	/* The parts of METRIC_FREE, which /proc/karena does not have. */
	METRIC_RELEASABLE,
	METRIC_CACHED,
	METRIC_PINNED,
	METRIC_COUNT,
};

#define MODULE_METRIC_COUNT METRIC_RELEASABLE

struct size_class {
	uint64_t class_bytes; /* 0 for huge blocks */
	uint64_t live_bytes;
	uint64_t held_bytes;
};

#endif /* KARENA_CLI_METRIC_H */
