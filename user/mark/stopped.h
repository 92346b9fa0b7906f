/* SPDX-License-Identifier: MIT */
/* The world lock, and what is known of each thread while the world is stopped. */
#ifndef KARENA_MARK_STOPPED_H
#define KARENA_MARK_STOPPED_H

#include <sys/types.h>

#include "base/lock.h"

#define WORLD_MAX_THREADS 65536
#define WORLD_TIMEOUT_MS 2000
/* A function may keep data this far below the stack pointer. */
#define RED_ZONE_BYTES 128

struct stack {
	const char *low, *high;
	const char *suspended_sp; /* the start of its live frames during stacks_switch(), or NULL */
};

/* A thread that is stopped, is in a blocking region, or has stopped the others. */
struct stopped {
	const char *thread; /* its pthread_t; NULL if it has not stopped */
	const char *sp;
	const char *registers, *registers_end; /* where they were saved */
	struct stack *home; /* its own_stack */
	const char *signal_stack_end; /* NULL unless @sp is on its alternate signal stack */
	bool is_on_registered_stack;
	bool is_reclaimer; /* its frames hold addresses of blocks, but keep none alive */
	pid_t tid;
	u32 awaited_tid; /* 0 once the thread has stopped or timed out */
};

/* Under the world lock, but for the entry that a signal handler fills. */
struct stopped_threads {
	struct stopped self;
	struct stopped *others; /* never unmapped, since a signal may arrive at any time */
	size_t other_count;
};

extern HIDDEN struct stopped_threads stopped_threads;

/* The stack that the thread was started on. Its bounds are 0 until a stop has found them. */
extern HIDDEN THREAD_LOCAL struct stack own_stack;

/* Its holder alone can stop the world. It is recursive, and held across fork. */
void world_lock_acquire(void);
bool world_lock_acquire_within(u64 timeout_ns);
void world_lock_release(void);
bool world_lock_is_owned(void);

/* While the world is stopped: each thread in turn, from NULL to NULL. The caller is first. */
struct stopped *world_next(const struct stopped *previous);

static inline bool stack_contains(const struct stack *stack, const char *address)
{
	return stack->low <= address && address < stack->high;
}

#endif /* KARENA_MARK_STOPPED_H */
