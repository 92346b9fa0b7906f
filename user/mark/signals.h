/* SPDX-License-Identifier: MIT */
/* Signal system calls without glibc, which refuses its own signals and can be interposed. */
#ifndef KARENA_MARK_SIGNALS_H
#define KARENA_MARK_SIGNALS_H

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

#define SIGNAL_BIT(signal) (1ULL << ((signal) - 1))

struct kernel_sigaction {
	void (*handler)(int signal, siginfo_t *info, void *context);
	unsigned long flags;
	void (*restorer)(void);
	u64 mask;
};

static inline bool signal_swap_action(int signal, const struct kernel_sigaction *action,
				      struct kernel_sigaction *old_action)
{
	return !syscall(SYS_rt_sigaction, signal, action, old_action, sizeof(action->mask));
}

/* Returns the previous mask. */
static inline u64 signal_change_mask(int how, u64 mask)
{
	u64 old_mask = 0;

	syscall(SYS_rt_sigprocmask, how, &mask, &old_mask, sizeof(mask));
	return old_mask;
}

#endif /* KARENA_MARK_SIGNALS_H */
