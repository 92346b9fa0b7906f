/* SPDX-License-Identifier: MIT */
/* Connecting to the collector. Any call may come first, even before this library's constructors. */
#ifndef KARENA_GC_LIBGC_INIT_H
#define KARENA_GC_LIBGC_INIT_H

#include "gc/libgc/variables.h"

/* What follows from GC_all_interior_pointers. */
struct alloc_mode {
	/* A block whose last byte has an offset below this takes the inline path. 0 at first. */
	size_t inline_limit;
	size_t pad_bytes;
	ptrdiff_t normal_lists_offset, leaf_lists_offset;
	enum collected normal_kind;
};

extern HIDDEN struct alloc_mode alloc_mode;

void init_collector(void);

static inline const struct gc_interface *get_collector(void)
{
	if (unlikely(!load_acquire(&alloc_mode.inline_limit)))
		init_collector();
	return collector;
}

#endif /* KARENA_GC_LIBGC_INIT_H */
