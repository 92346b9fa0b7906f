/* SPDX-License-Identifier: MIT */
/* The parameters of one point of the sweep. */
#ifndef BENCH_SWEEP_POINT_H
#define BENCH_SWEEP_POINT_H

#include "../loads/block.h"

enum write_density {
	WRITE_ALL,
	WRITE_SPARSE,
	WRITE_BYTE,
	WRITE_NONE
};

enum allocation_call {
	CALL_MALLOC,
	CALL_CALLOC,
	CALL_ALIGNED
};

enum free_order {
	ORDER_FIFO,
	ORDER_LIFO,
	ORDER_RANDOM,
	ORDER_CHURN,
	ORDER_SURVIVORS
};

enum realloc_pattern {
	REALLOC_NONE,
	REALLOC_STEP,
	REALLOC_INTERLEAVE,
	REALLOC_DOUBLE,
	REALLOC_SHRINK,
	REALLOC_BOUNCE
};

enum freeing_thread {
	FREE_SELF,
	FREE_NEIGHBOUR,
	FREE_CONSUMER
};

struct point {
	struct sizes sizes;
	size_t live_bytes, block_count, round_count, drift_factor;
	size_t buffer_bytes, align_bytes, step_bytes, upper_bytes;
	size_t thread_count, sleeper_count;
	enum write_density density;
	enum allocation_call call;
	enum free_order order;
	enum realloc_pattern pattern;
	enum freeing_thread freeing_thread;
};

/* Constant once parse_point() has returned. */
extern struct point point;

/* Sets point from the KEY=VALUE words of @argv. Exits with status 2 if they are invalid. */
void parse_point(int argc, char **argv);

#endif /* BENCH_SWEEP_POINT_H */
