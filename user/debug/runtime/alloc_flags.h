/* SPDX-License-Identifier: MIT */
/* The parameters that an entry point passes to the debug modes. */
#ifndef KARENA_DEBUG_RUNTIME_ALLOC_FLAGS_H
#define KARENA_DEBUG_RUNTIME_ALLOC_FLAGS_H

#include <stdint.h>

/* The family of the allocation or deallocation function, ORed with flags. */
enum alloc_flags {
	FAMILY_MALLOC,
	FAMILY_NEW,
	FAMILY_NEW_ARRAY,
	FAMILY_MASK = 3,
	ALLOC_ZEROED = 4,
};

/* The size argument of an unsized free. */
#define SIZE_UNSTATED SIZE_MAX

#endif /* KARENA_DEBUG_RUNTIME_ALLOC_FLAGS_H */
