/* SPDX-License-Identifier: MIT */
/* The events that counters.c counts, over all threads. */
#ifndef BENCH_COUNTERS_H
#define BENCH_COUNTERS_H

#include <stddef.h>
#include <stdint.h>

/* The CPU count that the library is told, so that each thread could have a CPU of its own. */
constexpr size_t SIMULATED_CPU_COUNT = 512;

enum event {
	EVENT_LOCK_ACQUISITION,
	EVENT_ATOMIC,
	EVENT_SHARED_ATOMIC, /* the previous atomic on its cache line was another thread's */
	EVENT_MMAP_WRITE_LOCK,
	EVENT_CPU_COUNT_QUERY,
	EVENT_COUNT
};

/* Returns the number of times that @event has occurred since the last call, and resets it. */
uint64_t reset_event_count(enum event event);

#endif /* BENCH_COUNTERS_H */
