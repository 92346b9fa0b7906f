// SPDX-License-Identifier: MIT
/* Carrying the heap across fork(). */
#ifndef KARENA_CORE_FORK_H
#define KARENA_CORE_FORK_H

#include "base/list.h"

/* For a higher layer with locks that fork must take, and state that a child must repair. */
struct atfork_handler {
	void (*lock)(void);
	void (*unlock)(void);
	void (*reinit_child)(void); /* before @unlock */
	bool serves_malloc; /* the holder of any other handler's locks may wait for its locks */
	struct link link;
	bool is_added, is_locked;
};

/* It may allocate. */
void fork_init(void);

/* core/fork.c has the order of their locks. Adding one again does nothing. */
void fork_add_handler(struct atfork_handler *handler);

/*
 * Adds @handler, and keeps other threads from forking until fork_unblock(). Returns false, having
 * waited for nothing, if a fork is in progress or another thread is blocking them.
 */
bool fork_try_block(struct atfork_handler *handler);
void fork_unblock(void);

/* Takes every lock of the heap. Until it drops them, the caller alone can miss its cache. */
void heap_lock_all(void);
void heap_unlock_all(void);
/* Whether each of them was seen free. If so, the caller holds none. */
bool heap_is_unlocked(void);

#endif /* KARENA_CORE_FORK_H */
