// SPDX-License-Identifier: MIT
/* The heap checker, which only `make DEBUG=1` builds. */
#ifndef KARENA_CORE_CHECK_H
#define KARENA_CORE_CHECK_H

#include "base/util.h"

/*
 * Checks every invariant of the heap and of the caller's cache, and aborts with a line that names
 * the first to be broken. Other threads may go on calling meanwhile.
 */
EXPORT void karena_debug_check_heap(void);

#endif /* KARENA_CORE_CHECK_H */
