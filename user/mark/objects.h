/* SPDX-License-Identifier: MIT */
/*
 * The loaded ELF objects of every namespace. Unlike dl_iterate_phdr() this takes no lock: a stopped
 * thread can hold the loader's, and in the child of a fork it can be held for good.
 */
#ifndef KARENA_MARK_OBJECTS_H
#define KARENA_MARK_OBJECTS_H

#include "mark/nptl.h"

#define OBJECT_MAX_SEGMENTS 16

struct segment {
	const char *start, *end;
};

struct object {
	const char *name;
	struct segment writable[OBJECT_MAX_SEGMENTS]; /* unmapped already during dlclose() */
	size_t writable_count;
	struct segment relro;
	size_t tls_module, tls_bytes;
};

/*
 * Needs nofault_enable(). An object with more writable segments than fit is visited in parts.
 * Returns false if the list of objects keeps changing.
 */
bool objects_for_each(void (*visit)(const struct object *object, void *context), void *context);

#endif /* KARENA_MARK_OBJECTS_H */
