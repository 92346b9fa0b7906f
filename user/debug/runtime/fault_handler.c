// SPDX-License-Identifier: MIT
/*
 * The kernel's action has the program's mask and flags, so the program's handler runs on the stack
 * and with the mask that it asked for. Only the handler's address and flags are stored here.
 */
#include "debug/runtime/fault_handler.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.h"

#define MAX_FILTERS 2

typedef void signal_handler(int signal, siginfo_t *info, void *context);

struct fault_chain {
	fault_filter *filters[MAX_FILTERS];
	signal_handler *program_handler; /* or SIG_DFL or SIG_IGN */
	int program_flags;
};

static struct fault_chain segv_chain, bus_chain;
/* A child of vfork() has actions of its own, and must not change the chains that it shares. */
static pid_t owner_pid;

static struct fault_chain *get_chain(int signal)
{
	return signal == SIGSEGV ? &segv_chain : &bus_chain;
}

static bool is_installed(int signal)
{
	return (signal == SIGSEGV || signal == SIGBUS) &&
	       load_acquire(&get_chain(signal)->filters[0]);
}

static bool is_function(signal_handler *handler)
{
	return (uintptr_t)handler != (uintptr_t)SIG_DFL && (uintptr_t)handler != (uintptr_t)SIG_IGN;
}

static enum fault_action run_filters(const struct fault_chain *chain, const siginfo_t *info,
				     const ucontext_t *context, bool has_program_handler)
{
	PRESERVE_ERRNO;
	enum fault_action action = FAULT_FORWARD;

	for (size_t i = 0; i < MAX_FILTERS && action == FAULT_FORWARD; i++) {
		fault_filter *filter = load_acquire(&chain->filters[i]);

		if (filter)
			action = filter(info, context, has_program_handler);
	}
	return action;
}

/*
 * Queues @signal again, so that its default action runs on return. That action is restored only
 * now, or a fault in a second thread would truncate a filter's report.
 */
static void apply_default_action(int signal, siginfo_t *info)
{
	libc_sigaction(signal, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), signal, info);
}

/* A handler without SA_SIGINFO ignores the further arguments, which the kernel passes too. */
static void handle_fault(int signal, siginfo_t *info, void *context)
{
	struct fault_chain *chain = get_chain(signal);
	signal_handler *handler = load_acquire(&chain->program_handler);
	bool is_fault = info->si_code > 0;
	enum fault_action action =
		is_fault ? run_filters(chain, info, context, is_function(handler)) : FAULT_FORWARD;

	if (action == FAULT_RETRY || (!is_fault && (uintptr_t)handler == (uintptr_t)SIG_IGN))
		return;
	if (action == FAULT_FATAL || !is_function(handler))
		return apply_default_action(signal, info);
	if (load_relaxed(&chain->program_flags) & SA_RESETHAND)
		store_release(&chain->program_handler, (signal_handler *)(uintptr_t)SIG_DFL);
	handler(signal, info, context);
}

void fault_handler_hide(int signal, struct sigaction *action)
{
	if (!is_installed(signal) || action->sa_sigaction != handle_fault)
		return;
	action->sa_sigaction = load_acquire(&get_chain(signal)->program_handler);
	action->sa_flags = load_relaxed(&get_chain(signal)->program_flags);
}

void fault_handler_reinstall(int signal)
{
	struct fault_chain *chain = get_chain(signal);
	struct sigaction action;

	if (!is_installed(signal) || getpid() != load_relaxed(&owner_pid) ||
	    libc_sigaction(signal, NULL, &action) || action.sa_sigaction == handle_fault)
		return;
	store_relaxed(&chain->program_flags, action.sa_flags);
	store_release(&chain->program_handler, action.sa_sigaction);
	if (!is_function(action.sa_sigaction))
		action.sa_flags = SA_ONSTACK | SA_RESTART;
	action.sa_flags = (action.sa_flags & ~SA_RESETHAND) | SA_SIGINFO;
	action.sa_sigaction = handle_fault;
	libc_sigaction(signal, &action, NULL);
}

void fault_handler_add_filter(int signal, fault_filter *filter)
{
	fault_filter **filters = get_chain(signal)->filters;

	for (size_t i = 0; i < MAX_FILTERS; i++) {
		fault_filter *current = NULL;

		if (try_cmpxchg(&filters[i], &current, filter) || current == filter)
			break;
	}
	store_relaxed(&owner_pid, getpid());
	fault_handler_reinstall(signal);
}

void fault_handler_reinit_child(void)
{
	if (owner_pid)
		owner_pid = getpid();
}
