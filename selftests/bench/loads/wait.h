/* SPDX-License-Identifier: MIT */
/* Waiting between the two threads of a single-producer, single-consumer ring. */
#ifndef BENCH_WAIT_H
#define BENCH_WAIT_H

#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>

/* Yields until *@counter reaches @value. The acquire pairs with the writer's release. */
static inline void wait_for_counter(atomic_size_t *counter, size_t value)
{
	while (atomic_load_explicit(counter, memory_order_acquire) < value)
		sched_yield();
}

#endif /* BENCH_WAIT_H */
