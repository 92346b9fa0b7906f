// SPDX-License-Identifier: MIT
/* Weak references: pointer-free blocks that hold one weak link. */
#include <karena/gc.h>

#include "base/util.h"

struct karena_gc_weak {
	void *address;
};

EXPORT struct karena_gc_weak *karena_gc_weak_new(void *address)
{
	struct karena_gc_weak *weak = karena_gc_alloc_noscan(sizeof(*weak));

	if (!weak)
		return NULL;
	weak->address = address;
	return karena_gc_add_link(&weak->address, address) < 0 ? NULL : weak;
}

/* Links are cleared while this thread is stopped, so what it has read is a root. */
EXPORT void *karena_gc_weak_get(const struct karena_gc_weak *weak)
{
	return weak ? load_relaxed(&weak->address) : NULL;
}
