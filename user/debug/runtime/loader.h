/* SPDX-License-Identifier: MIT */
/* Access to the dynamic loader: optional libraries, and lock-free lookup of loaded modules. */
#ifndef KARENA_DEBUG_RUNTIME_LOADER_H
#define KARENA_DEBUG_RUNTIME_LOADER_H

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "base/map.h"

/* All NULL until loader_init(), and in a static program. */
struct loader {
	/* Resolved at run time, because a reference to dlopen makes a static link warn. */
	__typeof__(dlopen) *dlopen;
	const struct r_debug *r_debug;
};

extern HIDDEN struct loader loader;

/* Call it after libc has initialized. Returns false if no library can be loaded. */
bool loader_init(void);

/*
 * Loads @library and fills the @bytes of pointers at @functions with the symbols in @names, which
 * are separated by null bytes. On failure it prints a warning and returns false.
 */
bool loader_bind_library(const char *library, const char *names, void *functions, size_t bytes);

/* Returns false if no module contains @pc. Acquires no lock. */
static inline bool module_find(uintptr_t pc, struct dl_find_object *module)
{
	return !_dl_find_object((void *)pc, module);
}

/* Returns the program header of @type that follows @previous, which may be NULL; or NULL. */
const Elf64_Phdr *module_find_segment(const struct dl_find_object *module, Elf64_Word type,
				      const Elf64_Phdr *previous);

/* Distinguishes @module from all others, including one previously loaded at its address. */
static inline u64 module_get_key(const struct dl_find_object *module)
{
	const char *path = module->dlfo_link_map->l_name;
	uintptr_t start = (uintptr_t)module->dlfo_map_start, end = (uintptr_t)module->dlfo_map_end;

	return map_hash(path, strlen(path)) ^ start << 16 ^ end << 32;
}

#endif /* KARENA_DEBUG_RUNTIME_LOADER_H */
