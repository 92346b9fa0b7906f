// SPDX-License-Identifier: MIT
/*
 * A stack is live from its stack pointer up. That pointer is known while a thread runs on the
 * stack, or has left it through stacks_switch(). Otherwise all of the stack is visited.
 *
 * A thread can also run on an array within its own stack, with live frames below the array. That is
 * detected if the array is registered, is the alternate signal stack, or was given to
 * makecontext(), which stores a return address of its own at the top.
 */
#include "mark/stacks.h"

#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "arena/os.h"
#include "mark/blocks.h"
#include "mark/guard_regions.h"
#include "mark/nofault.h"
#include "mark/proc.h"

/* In a longer stack it pays to ask which pages have been touched. */
#define SPARSE_STACK_BYTES (512 * KIB)
/* arm64 can keep a signature in the upper bits of a saved return address. */
#define ADDRESS_MASK (((uintptr_t)1 << ADDRESS_BITS) - 1)

extern const char *libc_stack_end __asm__("__libc_stack_end");

struct mapping_search {
	const char *address, *end;
};

static struct list registered_stacks;
/* Inverted, so that this layer leaves no copy of it on a stack. */
static uintptr_t inverted_context_return;

void stacks_init(void)
{
	struct {
		ucontext_t context;
		uintptr_t stack[16];
	} probe = {};

	probe.context.uc_stack = (stack_t){ .ss_sp = probe.stack, .ss_size = sizeof(probe.stack) };
	makecontext(&probe.context, stacks_init, 0);
#ifdef __x86_64__
	store_relaxed(&inverted_context_return,
		      ~*(uintptr_t *)probe.context.uc_mcontext.gregs[REG_RSP]);
#else
	store_relaxed(&inverted_context_return, ~probe.context.uc_mcontext.regs[30]);
#endif
	explicit_bzero(&probe, sizeof(probe));
}

void stacks_add_locked(struct registered_stack *stack)
{
	list_append(&registered_stacks, &stack->link);
}

void stacks_remove_locked(struct registered_stack *stack)
{
	list_remove(&registered_stacks, &stack->link);
}

static NOINLINE void call_below_roots(struct stack *current, void (*function)(void *argument),
				      void *argument)
{
	store_release(&current->suspended_sp, __builtin_frame_address(0));
	function(argument);
	store_release(&current->suspended_sp, NULL);
}

NOINLINE void stacks_switch(struct stack *current, void (*function)(void *argument), void *argument)
{
	void *volatile root = argument;

	/* Saves in this frame every register that a caller may have a pointer in. */
	__builtin_unwind_init();
	call_below_roots(current, function, root);
	/* No tail call, which would pop that frame. */
	root = NULL;
}

NOINLINE void stacks_clear_below(size_t bytes)
{
	char frames[bytes];

	explicit_bzero(frames, bytes);
}

/* The kernel keeps a gap below the initial stack, so an unbroken range up to its end is in it. */
static bool is_on_initial_stack(const char *address)
{
	const char *low = ptr_align_down(address, page_bytes);

	return low < libc_stack_end && !syscall(SYS_msync, low, libc_stack_end - low, MS_ASYNC);
}

/* Returns the lowest address that the initial stack has grown to. @low is within it. */
static const char *find_initial_stack_limit(const char *low)
{
	size_t step = page_bytes;

	for (; step < (uintptr_t)low && is_on_initial_stack(low - step); step *= 2)
		low -= step;
	while ((step /= 2) >= page_bytes)
		if (step < (uintptr_t)low && is_on_initial_stack(low - step))
			low -= step;
	return low;
}

static void locate_own_stack(const struct stopped *thread)
{
	struct stack *home = thread->home;

	if (!home->high) {
		const char *limit = nptl_find_stack_limit(thread->thread);

		home->low = limit ? limit : ptr_align_down(libc_stack_end - 1, page_bytes);
		home->high = limit ? thread->thread : libc_stack_end;
	}
	if (home->high == libc_stack_end && thread->sp < home->low &&
	    is_on_initial_stack(thread->sp))
		home->low = ptr_align_down(thread->sp, page_bytes);
}

void stacks_locate(void)
{
	for (const struct stopped *thread = NULL; (thread = world_next(thread));)
		locate_own_stack(thread);
}

static void visit_whole_stack(const char *low, const char *high, range_fn *visit)
{
	if ((size_t)(high - low) > SPARSE_STACK_BYTES)
		proc_for_each_touched(low, high, (void (*)(const char *, const char *))visit);
	else
		visit(low, high);
}

static bool has_nested_context(const char *sp, const char *high)
{
	const uintptr_t inverted = load_relaxed(&inverted_context_return);

	for (const char *at = ptr_align_up(sp, sizeof(word)); at < high; at += sizeof(word)) {
		word value;

		if (!load_nofault(at, &value))
			at = ptr_align_up(at + 1, page_bytes) - sizeof(word);
		else if (optimizer_hide_var(((uintptr_t)value & ADDRESS_MASK) ^ inverted) == ~0UL)
			return true;
	}
	return false;
}

static void find_mapping_end(const struct mapping *mapping, void *context)
{
	struct mapping_search *search = context;

	if (mapping->start <= search->address && search->address < mapping->end)
		search->end = guard_regions_find_first(search->address, mapping->end);
}

/* Returns an upper bound for a stack that has not been registered. */
static const char *find_stack_end(const char *address)
{
	struct mapping_search search = { .address = address };
	struct block block;
	word unused;

	if (block_find(SPACE_COLLECTOR, address, &block) ||
	    block_find(SPACE_MALLOC, address, &block))
		return block.start + block.bytes;
	if (proc_for_each_mapping(find_mapping_end, &search) && search.end)
		return search.end;
	for (address = ptr_align_down(address, page_bytes); load_nofault(address, &unused);)
		address += page_bytes;
	return address;
}

static void visit_thread(const struct stopped *thread, range_fn *visit)
{
	const struct stack *home = thread->home;
	const char *sp = thread->sp;

	visit(thread->registers, thread->registers_end);
	if (thread->signal_stack_end || thread->is_on_registered_stack ||
	    !stack_contains(home, sp)) {
		if (!thread->is_on_registered_stack)
			visit(sp, thread->signal_stack_end ?: find_stack_end(sp + RED_ZONE_BYTES));
		sp = home->suspended_sp;
	}
	if (stack_contains(home, sp) && !has_nested_context(sp, home->high))
		visit(sp, home->high);
	else if (home->high == libc_stack_end)
		visit(find_initial_stack_limit(home->low), home->high);
	else
		visit_whole_stack(home->low, home->high, visit);
}

static void visit_registered_stack(const struct stack *stack, range_fn *visit)
{
	const char *sp = stack->suspended_sp;

	for (struct stopped *thread = NULL; (thread = world_next(thread));) {
		if (!stack_contains(stack, thread->sp))
			continue;
		thread->is_on_registered_stack = true;
		sp = thread->sp;
	}
	/* The stack may itself be a block. */
	visit(&stack->low, &stack->low + 1);
	if (sp)
		visit(sp, stack->high);
	else
		visit_whole_stack(stack->low, stack->high, visit);
}

void stacks_visit(range_fn *visit)
{
	list_for_each_entry(registered, &registered_stacks, struct registered_stack, link)
		visit_registered_stack(&registered->stack, visit);
	for (const struct stopped *thread = NULL; (thread = world_next(thread));)
		if (!thread->is_reclaimer)
			visit_thread(thread, visit);
}
