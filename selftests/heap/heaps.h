/* SPDX-License-Identifier: MIT */
/* What the tests of explicit heaps share. */
#ifndef SELFTESTS_HEAP_HEAPS_H
#define SELFTESTS_HEAP_HEAPS_H

#include <errno.h>
#include <karena/heap.h>
#include <karena/karena.h>
#include <malloc.h>

#include "lib/harness.h"

#define for_each_policy(policy) for (int(policy) = 0; karena_policy_name(policy); (policy)++)

/* create_heap(.flags = ...) */
#define create_heap(...) created(karena_heap_create(&(struct karena_heap_config){ __VA_ARGS__ }))

#define CHECK_WHOLE(heap)                                               \
	do {                                                            \
		const char *fault_ = karena_heap_check(heap);           \
                                                                        \
		if (fault_)                                             \
			check_failed(__FILE__, __LINE__, "%s", fault_); \
	} while (0)

/* Expects that @call gives @failure and sets errno to @error. */
#define CHECK_FAILS(call, failure, error)   \
	do {                                \
		errno = 0;                  \
		CHECK((call) == (failure)); \
		CHECK_OP(errno, ==, error); \
	} while (0)

static inline struct karena_heap *created(struct karena_heap *heap)
{
	CHECK_OP(heap ? 0 : errno, ==, 0);
	return heap;
}

static inline struct karena_heap_usage usage_of(struct karena_heap *heap)
{
	struct karena_heap_usage usage;

	karena_heap_get_usage(heap, &usage);
	return usage;
}

static inline long process_live_bytes(void)
{
	struct karena_stats stats;

	CHECK(!karena_stats(&stats));
	return (long)stats.live_bytes;
}

/* Checks that @function aborts with one line that starts with @message. */
static inline void check_aborts(void (*function)(void *), void *argument, const char *message)
{
	struct outcome outcome;

	run_function(&outcome, function, argument);
	if (outcome.signal != SIGABRT || strncmp(outcome.err, message, strlen(message)) != 0 ||
	    strchr(outcome.err, '\n') != outcome.err + strlen(outcome.err) - 1)
		check_failed(__FILE__, __LINE__, "wanted \"%s\", got signal %d and \"%s\"", message,
			     outcome.signal, outcome.err);
}

#endif /* SELFTESTS_HEAP_HEAPS_H */
