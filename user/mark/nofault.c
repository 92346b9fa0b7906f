// SPDX-License-Identifier: MIT
#include "mark/nofault.h"

#include <ucontext.h>

#define KERNEL_SA_RESTORER 0x04000000
/* A longer list is a cycle that a concurrent change has led into. */
#define MAX_LIST_NODES (1 << 20)
#define MAX_LIST_PASSES 64

/* Each field is relative to its own address. */
struct fixup {
	s32 instruction, target;
};

struct list_summary {
	size_t node_count;
	uintptr_t checksum;
};

extern HIDDEN const struct fixup __start_karena_fixups[], __stop_karena_fixups[];

static struct kernel_sigaction segv_action, bus_action; /* the program's */
static bool is_enabled;

#ifdef __x86_64__
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.gregs[REG_RIP])

/* Unwinders recognize a signal frame by these instructions. */
[[gnu::naked]] static void return_from_signal(void)
{
	__asm__("movq $15, %rax; syscall");
}
static_assert(SYS_rt_sigreturn == 15);

static void set_restorer(struct kernel_sigaction *action)
{
	if (action->flags & KERNEL_SA_RESTORER)
		return;
	action->flags |= KERNEL_SA_RESTORER;
	action->restorer = return_from_signal;
}
#else
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.pc)

/* The vDSO has one. */
static void set_restorer(struct kernel_sigaction *)
{
}
#endif

static struct kernel_sigaction *get_program_action(int signal)
{
	return signal == SIGSEGV ? &segv_action : &bus_action;
}

static bool apply_fixup(ucontext_t *context)
{
	for (const struct fixup *fixup = __start_karena_fixups; fixup < __stop_karena_fixups;
	     fixup++) {
		if ((uintptr_t)&fixup->instruction + fixup->instruction !=
		    (uintptr_t)PROGRAM_COUNTER(context))
			continue;
		PROGRAM_COUNTER(context) = (intptr_t)&fixup->target + fixup->target;
		return true;
	}
	return false;
}

static void handle_fault(int signal, siginfo_t *info, void *context)
{
	const struct kernel_sigaction *action = get_program_action(signal);
	bool is_synchronous = info->si_code > 0;

	if (is_synchronous && apply_fixup(context))
		return;
	if ((uintptr_t)action->handler > (uintptr_t)SIG_IGN && !(action->flags & SA_RESETHAND))
		return action->handler(signal, info, context);
	if (!is_synchronous && (uintptr_t)action->handler == (uintptr_t)SIG_IGN)
		return;
	/* The kernel applies the program's action when the instruction faults again. */
	signal_swap_action(signal, action, NULL);
	if (!is_synchronous)
		(void)raise(signal);
}

/* The mask and flags stay the program's, since its handler may be called. */
static void install_handler(int signal)
{
	struct kernel_sigaction action;

	if (!signal_swap_action(signal, NULL, &action) || action.handler == handle_fault)
		return;
	*get_program_action(signal) = action;
	action.handler = handle_fault;
	action.flags = (action.flags | SA_SIGINFO) & ~(unsigned long)(u32)SA_RESETHAND;
	set_restorer(&action);
	signal_swap_action(signal, &action, NULL);
}

static void remove_handler(int signal)
{
	struct kernel_sigaction current;

	/* A thread that was not stopped may have installed a handler meanwhile. */
	if (signal_swap_action(signal, NULL, &current) && current.handler == handle_fault)
		signal_swap_action(signal, get_program_action(signal), NULL);
}

void nofault_enable(void)
{
	if (exchange(&is_enabled, true))
		return;
	install_handler(SIGSEGV);
	install_handler(SIGBUS);
}

void nofault_disable(void)
{
	if (!exchange(&is_enabled, false))
		return;
	remove_handler(SIGSEGV);
	remove_handler(SIGBUS);
}

bool copy_nofault(void *destination, const void *source, size_t bytes)
{
	for (size_t i = 0; i < bytes / sizeof(word); i++)
		if (!load_nofault((const word *)source + i, (word *)destination + i))
			return false;
	return true;
}

/* Returns false at an unreadable node, or after @max_node_count nodes. @visit may be NULL. */
static bool walk_list(struct foreign_list list, size_t max_node_count, struct list_summary *summary,
		      void (*visit)(const char *node, void *context), void *context)
{
	word node;

	*summary = (struct list_summary){};
	for (const void *link = list.head; load_nofault(link, &node);
	     link = node + list.next_offset) {
		if (node == list.end)
			return true;
		if (summary->node_count++ == max_node_count)
			break;
		summary->checksum = summary->checksum * 31 + (uintptr_t)node;
		if (visit)
			visit(node, context);
	}
	return false;
}

bool foreign_list_for_each(struct foreign_list list, void (*visit)(const char *node, void *context),
			   void *context)
{
	struct list_summary first, second;

	for (int pass = 0; pass < MAX_LIST_PASSES; pass++)
		if (walk_list(list, MAX_LIST_NODES, &first, NULL, NULL) &&
		    walk_list(list, first.node_count, &second, visit, context) &&
		    first.checksum == second.checksum)
			return true;
	return false;
}
