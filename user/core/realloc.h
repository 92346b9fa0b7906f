// SPDX-License-Identifier: MIT
/* Resizing blocks. Failure and misuse are as in core/alloc.h. */
#ifndef KARENA_CORE_REALLOC_H
#define KARENA_CORE_REALLOC_H

#include "base/util.h"

/* Keeps the contents, up to the smaller size, and an alignment of MIN_ALIGN. */
__attribute__((nonnull)) void *block_realloc(void *block, size_t bytes);
/* Resizes the block in place if it can. Returns the usable size either way. */
size_t block_resize(void *block, size_t bytes);

#endif /* KARENA_CORE_REALLOC_H */
