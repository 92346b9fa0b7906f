/* SPDX-License-Identifier: MIT */
/* For helpers that run the case that their first argument names. */
#ifndef SELFTESTS_DEBUG_CASES_H
#define SELFTESTS_DEBUG_CASES_H

#include <stdlib.h>
#include <string.h>

#include "lib/check.h"

#define NOINLINE __attribute__((noinline))
#define CASE(name) { #name, name }
#define EXIT_UNKNOWN_CASE 2

/* A table of cases ends with a null name. */
struct helper_case {
	const char *name;
	void (*run)(void);
};

/* Hides the origin of @pointer from the compiler and the linter. */
static inline void *hide_pointer(const void *pointer)
{
	__asm__ volatile("" : "+r"(pointer) : : "memory");
	return (void *)pointer;
}

static inline int run_case(const struct helper_case *cases, const char *name)
{
	for (; name && cases->name; cases++)
		if (!strcmp(cases->name, name)) {
			cases->run();
			return EXIT_SUCCESS;
		}
	return EXIT_UNKNOWN_CASE;
}

#endif /* SELFTESTS_DEBUG_CASES_H */
