/* SPDX-License-Identifier: MIT */
/* Demangles C++ and Rust symbols in bounded time and memory. */
#ifndef KARENA_CLI_REPORT_DEMANGLE_H
#define KARENA_CLI_REPORT_DEMANGLE_H

#include "cli/table.h"

/* A symbol and its demangled name are each truncated to this. */
#define MAX_SYMBOL_BYTES (64 * KIB)

bool has_mangling_prefix(const char *symbol);

/*
 * Calls @store for each of @symbols in order, with its name: the symbol itself if that is not
 * mangled. Returns false after a timeout, from which on every symbol is passed unchanged.
 */
bool demangle_all(const struct strings *symbols, void (*store)(const char *name, void *context),
		  void *context);

#endif /* KARENA_CLI_REPORT_DEMANGLE_H */
