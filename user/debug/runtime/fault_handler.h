/* SPDX-License-Identifier: MIT */
/*
 * The handler for SIGSEGV and SIGBUS. It offers each fault to the modes' filters, and passes the
 * rest to the program's own action.
 *
 * libc/signals.c interposes the calls that change an action, so the handler stays installed and the
 * program sees only its own actions.
 */
#ifndef KARENA_DEBUG_RUNTIME_FAULT_HANDLER_H
#define KARENA_DEBUG_RUNTIME_FAULT_HANDLER_H

#include <signal.h>
#include <ucontext.h>

#include "base/util.h"

enum fault_action {
	FAULT_FORWARD, /* to the next filter, and then to the program's action */
	FAULT_RETRY, /* the faulting instruction can now succeed */
	FAULT_FATAL, /* the process dies of the signal, whatever its action */
};

/* Runs in the handler, for signals that the kernel raised. It may change errno. */
typedef enum fault_action fault_filter(const siginfo_t *info, const ucontext_t *context,
				       bool has_program_handler);

/* libc's sigaction(), under a name that libc/signals.c does not interpose. */
int libc_sigaction(int signal, const struct sigaction *action,
		   struct sigaction *old_action) __asm__("__sigaction");

/* Installs the handler for @signal, which takes up to two filters. Idempotent. */
void fault_handler_add_filter(int signal, fault_filter *filter);
void fault_handler_reinit_child(void);

/*
 * For libc/signals.c, after libc has read or changed the action of any @signal. The first replaces
 * the handler in *@action with the program's action. The second adopts the action that the program
 * has just set, and reinstalls the handler. Both are async-signal-safe and preserve errno.
 */
void fault_handler_hide(int signal, struct sigaction *action);
void fault_handler_reinstall(int signal);

#endif /* KARENA_DEBUG_RUNTIME_FAULT_HANDLER_H */
