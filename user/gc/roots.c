// SPDX-License-Identifier: MIT
/* The public calls that change what is scanned. */
#include "mark/roots.h"

#include "core/shard.h"
#include "gc/init.h"
#include "mark/blocking.h"
#include "mark/stacks.h"

struct karena_gc_stack {
	struct registered_stack registered;
};

static bool is_valid_range(const void *start, size_t bytes)
{
	return start && bytes <= ~(uintptr_t)start;
}

EXPORT int karena_gc_add_roots(const void *start, size_t size)
{
	gc_init();
	if (!is_valid_range(start, size))
		return gc_return_status(EINVAL);
	return gc_return_status(roots_add(start, (const char *)start + size) ? 0 : ENOMEM);
}

EXPORT int karena_gc_remove_roots(const void *start)
{
	gc_init();
	return gc_return_status(roots_remove(start) ? 0 : ENOENT);
}

EXPORT void karena_gc_remove_roots_within(const void *start, size_t size)
{
	gc_init();
	roots_remove_within(start, (void *)((uintptr_t)start + min_size(size, ~(uintptr_t)start)));
}

EXPORT int karena_gc_exclude_roots(const void *start, size_t size)
{
	gc_init();
	if (!is_valid_range(start, size))
		return gc_return_status(EINVAL);
	return gc_return_status(roots_exclude(start, (const char *)start + size) ? 0 : ENOSPC);
}

EXPORT struct karena_gc_stack *karena_gc_add_stack(void *start, size_t size)
{
	bool is_valid = size && is_valid_range(start, size);
	struct karena_gc_stack *stack;

	gc_init();
	stack = is_valid ? meta_alloc(shards, sizeof(*stack)) : NULL;
	if (!stack) {
		errno = is_valid ? ENOMEM : EINVAL;
		return NULL;
	}
	stack->registered.stack = (struct stack){ .low = start, .high = (char *)start + size };
	lock_acquire(&roots_lock);
	stacks_add_locked(&stack->registered);
	lock_release(&roots_lock);
	return stack;
}

EXPORT void karena_gc_remove_stack(struct karena_gc_stack *stack)
{
	if (!stack)
		return;
	lock_acquire(&roots_lock);
	stacks_remove_locked(&stack->registered);
	lock_release(&roots_lock);
	meta_free(shards, stack);
}

EXPORT int karena_gc_switch_stack(struct karena_gc_stack *current, void (*function)(void *argument),
				  void *argument)
{
	if (!function ||
	    (current && !stack_contains(&current->registered.stack, __builtin_frame_address(0))))
		return gc_return_status(EINVAL);
	stacks_switch(current ? &current->registered.stack : &own_stack, function, argument);
	return 0;
}

EXPORT void *karena_gc_call_blocking(void *(*function)(void *argument), void *argument)
{
	gc_init();
	return blocking_call(function, argument);
}
