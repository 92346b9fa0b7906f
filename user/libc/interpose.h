/* SPDX-License-Identifier: MIT */
/* Finds the definition that an interposed call is passed on to. */
#ifndef KARENA_LIBC_INTERPOSE_H
#define KARENA_LIBC_INTERPOSE_H

#include <dlfcn.h>

#include "base/util.h"

/* The loader's list of namespaces. A hidden weak reference binds only in a static link. */
extern HIDDEN __attribute__((weak)) const char static_loader_state[] __asm__("_dl_ns");

static inline void *find_next(void **cache, const char *name)
{
	if (unlikely(!load_relaxed(cache)) && !static_loader_state)
		store_relaxed(cache, dlsym(RTLD_NEXT, name));
	return load_relaxed(cache);
}

/* The next definition of the function @name, or NULL in a static program. Needs DECLARE_NEXT. */
#define GET_NEXT(name) find_next(&next_##name, #name)

/*
 * dlsym() takes the loader's lock, which a thread may hold for as long as a constructor runs, and
 * for good in a child of _Fork(). So a constructor resolves @name, and a call does that itself only
 * if it comes earlier.
 */
#define DECLARE_NEXT(name)                                    \
	static void *next_##name;                             \
	[[gnu::constructor]] static void resolve_##name(void) \
	{                                                     \
		GET_NEXT(name);                               \
	}

#endif /* KARENA_LIBC_INTERPOSE_H */
