/* SPDX-License-Identifier: MIT */
/* libgc's allocation calls, and its built-in kinds. */
#ifndef KARENA_GC_LIBGC_ALLOC_H
#define KARENA_GC_LIBGC_ALLOC_H

#include "gc/libgc/init.h"

/* Adds the padding to @size. Returns NULL without calling GC_oom_fn. */
void *alloc_try_kind(size_t size, enum collected kind);

/* Returns what GC_oom_fn does. */
void *alloc_report_failure(size_t size);

#endif /* KARENA_GC_LIBGC_ALLOC_H */
