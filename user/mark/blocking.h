/* SPDX-License-Identifier: MIT */
/*
 * Blocking regions: calls in which a thread touches no collected block. The collector does not
 * signal such a thread, and scans the registers and frames that it had on entry. Entering and
 * leaving take the world lock, so neither happens while the world is stopped.
 */
#ifndef KARENA_MARK_BLOCKING_H
#define KARENA_MARK_BLOCKING_H

#include "mark/stopped.h"

/* Returns the result of @function, which may exit the thread but not longjmp or throw. */
void *blocking_call(void *(*function)(void *argument), void *argument);
/* Leaves the caller's blocking region, if it is in one, for the duration of @function. */
void *blocking_call_outside(void *(*function)(void *argument), void *argument);

/* Under the world lock: describes each other thread that is in a blocking region. */
void blocking_for_each(void (*visit)(const struct stopped *thread));

void blocking_reinit_child(void);

#endif /* KARENA_MARK_BLOCKING_H */
