// SPDX-License-Identifier: MIT
/* Assertions, which `make DEBUG=1` enables. Any other build compiles them and emits nothing. */
#ifndef KARENA_BASE_ASSERT_H
#define KARENA_BASE_ASSERT_H

#include "base/report.h"

#define ASSERT(condition)                     \
	(!KARENA_DEBUG || likely(condition) ? \
		 (void)0 :                    \
		 die("%s:%d: assertion failed: %s", __FILE__, __LINE__, #condition))

#endif /* KARENA_BASE_ASSERT_H */
