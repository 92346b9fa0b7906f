// SPDX-License-Identifier: MIT
/*
 * The calls that change a signal's action. Each is passed on to the next definition; see
 * debug/runtime/fault_handler.h for what follows. A static program has no next definition, so each
 * also has a fallback there. They are weak, so that a program with a definition of its own links.
 */
#include <errno.h>

#include "debug/runtime/fault_handler.h"
#include "libc/interpose.h"

typedef sighandler_t set_handler_fn(int signal, sighandler_t handler);

DECLARE_NEXT(sigaction)

EXPORT __attribute__((weak)) int sigaction(int sig, const struct sigaction *restrict act,
					   struct sigaction *restrict oact)
{
	typeof(&sigaction) next = GET_NEXT(sigaction);
	int result = (next ? next : libc_sigaction)(sig, act, oact);

	if (!result && oact)
		fault_handler_hide(sig, oact);
	if (!result && act)
		fault_handler_reinstall(sig);
	return result;
}

static sighandler_t static_sysv_signal(int signal, sighandler_t handler)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESETHAND | SA_NODEFER },
			 old_action;

	if (handler == SIG_ERR) {
		errno = EINVAL;
		return SIG_ERR;
	}
	return libc_sigaction(signal, &action, &old_action) ? SIG_ERR : old_action.sa_handler;
}

static sighandler_t static_sigset(int signal, sighandler_t handler)
{
	struct sigaction action = { .sa_handler = handler }, old_action;
	sigset_t mask, old_mask;

	sigemptyset(&mask);
	if (sigaddset(&mask, signal) ||
	    libc_sigaction(signal, handler == SIG_HOLD ? NULL : &action, &old_action) ||
	    sigprocmask(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &mask, &old_mask))
		return SIG_ERR;
	return sigismember(&old_mask, signal) ? SIG_HOLD : old_action.sa_handler;
}

static sighandler_t set_handler(set_handler_fn *next, set_handler_fn *fallback, int signal,
				sighandler_t handler)
{
	struct sigaction old_action = { .sa_handler = (next ? next : fallback)(signal, handler) };

	fault_handler_hide(signal, &old_action);
	fault_handler_reinstall(signal);
	return old_action.sa_handler;
}

#define FORWARD(name, fallback)                                                    \
	DECLARE_NEXT(name)                                                         \
	EXPORT __attribute__((weak)) set_handler_fn forward_##name __asm__(#name); \
	sighandler_t forward_##name(int signal, sighandler_t handler)              \
	{                                                                          \
		return set_handler(GET_NEXT(name), fallback, signal, handler);     \
	}

#define WEAK_ALIAS(name, target) __asm__(".weak " #name "\n.set " #name ", " #target)

/* ssignal() is glibc's signal() under a name that is not interposed. */
FORWARD(signal, ssignal)
FORWARD(sigset, static_sigset)
/* <signal.h> redirects signal() to this one in strict ISO C. */
FORWARD(__sysv_signal, static_sysv_signal)
WEAK_ALIAS(sysv_signal, __sysv_signal);
WEAK_ALIAS(bsd_signal, signal);
