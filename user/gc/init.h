/* SPDX-License-Identifier: MIT */
#ifndef KARENA_GC_INIT_H
#define KARENA_GC_INIT_H

#include "gc/state.h"

/* Initializes the collector if need be. Call it with no lock held. */
void gc_init(void);

/* gc_init(), and then takes gc.lock. */
static inline void gc_lock(void)
{
	gc_init();
	lock_acquire(&gc.lock);
}

static inline void gc_unlock(void)
{
	lock_release(&gc.lock);
}

#endif /* KARENA_GC_INIT_H */
