// SPDX-License-Identifier: MIT
#ifndef SELFTESTS_LIB_HEAP_CHECK_H
#define SELFTESTS_LIB_HEAP_CHECK_H

/* Only the library of `make DEBUG=1` has it. */
void karena_debug_check_heap(void);

/* Aborts if an invariant of malloc's heap is broken. Any other build checks nothing. */
static inline void check_heap(void)
{
	if (KARENA_DEBUG)
		karena_debug_check_heap();
}

#endif /* SELFTESTS_LIB_HEAP_CHECK_H */
