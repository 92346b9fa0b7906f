// SPDX-License-Identifier: MIT
#ifndef KARENA_CORE_INIT_H
#define KARENA_CORE_INIT_H

#include "base/util.h"

extern HIDDEN bool heap_is_ready;

void heap_init_slow(void);

/* The constructor does this too, but other code may allocate before it runs. */
static inline void heap_init(void)
{
	if (unlikely(!load_acquire(&heap_is_ready)))
		heap_init_slow();
}

#endif /* KARENA_CORE_INIT_H */
