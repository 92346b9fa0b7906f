/* SPDX-License-Identifier: MIT */
/* The debug runtime's lock order and atfork handler. */
#ifndef KARENA_DEBUG_FORK_H
#define KARENA_DEBUG_FORK_H

/* Idempotent. Call it before enabling a mode. */
void debug_register_atfork(void);

/* Whether no thread holds a lock of the debug runtime. Acquires no lock. */
bool debug_is_unlocked(void);

#endif /* KARENA_DEBUG_FORK_H */
