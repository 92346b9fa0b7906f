// SPDX-License-Identifier: MIT
/*
 * The reclaimer: a thread that runs the steps of core/trim.c while the program sleeps, where no
 * module does. It blocks every signal, and makes only the system calls that free() makes.
 *
 * With background=auto it runs only while the program has two or more counted threads, and with
 * background=1 while it has any. The thread whose exit ends that joins it first, so it never keeps
 * a process alive or multi-threaded. libc/threads.c counts the threads.
 */
#ifndef KARENA_RECLAIMER_RECLAIMER_H
#define KARENA_RECLAIMER_RECLAIMER_H

#include "base/util.h"

extern HIDDEN THREAD_LOCAL_BOOL is_reclaimer_thread;

/* Counts the caller, and a thread that it is about to create. False if there is no need to. */
bool reclaimer_add_thread(void);
/* In that new thread, so that its exit is noticed. */
void reclaimer_adopt_thread(void);
/* Instead of that, if it could not be created. */
void reclaimer_remove_thread(void);

/* Starts the reclaimer if the count calls for it. */
void reclaimer_start(void);

/*
 * The program's own choice under background=auto: whether the reclaimer runs, even with one thread,
 * or not at all. Any other value of that option overrides it, and a forked child forgets it.
 */
void reclaimer_set_enabled(bool is_enabled);
bool reclaimer_is_running(void);

/*
 * Ends a reclaimer of background=auto before the caller changes what its thread may do. It starts
 * again only if it would inherit that change, that is, if the process has had no other thread.
 * Returns whether one was running.
 */
bool reclaimer_withdraw(void);

#endif /* KARENA_RECLAIMER_RECLAIMER_H */
