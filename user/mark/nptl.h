/* SPDX-License-Identifier: MIT */
/*
 * Where glibc keeps the data of threads and loaded objects. It has no lock-free calls for this, so
 * the layout comes from the descriptions that it has for debuggers (glibc 2.34 and later).
 * All but the first two functions need nofault_enable().
 */
#ifndef KARENA_MARK_NPTL_H
#define KARENA_MARK_NPTL_H

#include <link.h>
#include <sys/types.h>

#include "base/util.h"

typedef void range_fn(const void *start, const void *end);

/* Returns false if glibc does not describe itself. It may allocate. */
bool nptl_init(void);

/* The number of threads that can still run the program's code. */
unsigned int nptl_get_thread_count(void);

/* Returns false if the lists of threads keep changing. @visit may get a stale or repeated @tid. */
bool nptl_for_each_thread(void (*visit)(pid_t tid));

/* The lowest usable address of the stack of @thread, or NULL for the initial thread. */
const char *nptl_find_stack_limit(const char *thread);

/* The static TLS of a running thread, and the values of its keys. */
void nptl_visit_thread(const char *thread, range_fn *visit);

/* Its copy of the TLS of object @module, if that was allocated on demand. */
void nptl_visit_dynamic_tls(const char *thread, size_t module, size_t bytes, range_fn *visit);

/* The descriptor of each thread not yet joined, which holds its argument and its result. */
bool nptl_visit_descriptors(range_fn *visit);

/* For each stack kept for reuse, the pointer to its table of TLS, which came from malloc. */
void nptl_visit_cached(range_fn *visit);

/* The fields that a struct link_map has beyond its public ones. */
struct link_map_fields {
	const ElfW(Phdr) * headers;
	size_t header_count;
	size_t tls_module;
};

const struct link_map *nptl_get_main_link_map(void);
/* Returns false if @map cannot be read. */
bool nptl_read_link_map(const struct link_map *map, struct link_map_fields *fields);

#endif /* KARENA_MARK_NPTL_H */
