/* SPDX-License-Identifier: MIT */
/* The live part of each thread's stack, and of each stack that the program has registered. */
#ifndef KARENA_MARK_STACKS_H
#define KARENA_MARK_STACKS_H

#include "base/list.h"
#include "mark/nptl.h"
#include "mark/stopped.h"

struct registered_stack {
	struct stack stack;
	struct link link;
};

void stacks_init(void);

/* The caller holds roots_lock, and owns the memory of @stack. */
void stacks_add_locked(struct registered_stack *stack);
void stacks_remove_locked(struct registered_stack *stack);

/*
 * Calls @function, which switches away from @current and returns once it has been resumed.
 * Meanwhile the frames below the caller's are no roots.
 */
void stacks_switch(struct stack *current, void (*function)(void *argument), void *argument);

/* Zeroes @bytes of dead frames, whose pointers would show through the padding of later ones. */
void stacks_clear_below(size_t bytes);

/* With the world stopped: fills in the bounds of each thread's own stack. */
void stacks_locate(void);

/* With the world stopped: visits the stacks and the registers. */
void stacks_visit(range_fn *visit);

#endif /* KARENA_MARK_STACKS_H */
