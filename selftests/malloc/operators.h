/* SPDX-License-Identifier: MIT */
/* The C++ half of cxx_test.c: the harness compiles only as C. */
#ifndef SELFTESTS_MALLOC_OPERATORS_H
#define SELFTESTS_MALLOC_OPERATORS_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OPERATOR_ALIGNMENT 8192

/* A form of operator new, with one of the forms of operator delete that match it. */
struct operators {
	const char *name;
	bool aligned, nothrow;
	void *(*allocate)(size_t bytes);
	void (*release)(void *block, size_t bytes);
};

extern const struct operators operator_pairs[];
extern const size_t operator_pair_count;

struct attempt {
	void *block;
	bool threw_bad_alloc;
	int handler_calls;
};

/* Tries with a new-handler that gives up at its third call, by removing itself or by throwing. */
struct attempt new_with_resigning_handler(const struct operators *pair, size_t bytes);
struct attempt new_with_throwing_handler(const struct operators *pair, size_t bytes);

/* Tries with a new-handler that frees @reserve, a block of malloc. */
struct attempt new_with_reserve(const struct operators *pair, size_t bytes, void *reserve);

/* Builds and drops standard containers, and returns a sum of what they held. */
size_t use_containers(size_t count);

#ifdef __cplusplus
}
#endif

#endif /* SELFTESTS_MALLOC_OPERATORS_H */
