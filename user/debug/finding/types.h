/* SPDX-License-Identifier: MIT */
/* A finding as data, for the text and the JSON format. */
#ifndef KARENA_DEBUG_FINDING_TYPES_H
#define KARENA_DEBUG_FINDING_TYPES_H

#include "base/parse.h"
#include "debug/backtrace/depot.h"

#define MAX_FINDING_STACKS 3
#define MAX_MESSAGE_BYTES 256

struct finding_stack {
	const char *role; /* "here", "noticed", "freed" or "allocated" */
	const char *allocator; /* for "allocated": the function's family, or NULL */
	backtrace_id backtrace; /* NO_BACKTRACE omits the stack */
};

struct finding {
	const char *kind; /* such as "double free" */
	char message[MAX_MESSAGE_BYTES];
	size_t bytes, blocks; /* @blocks is 0 if no block is known */
	bool is_leak;
	struct finding_stack stacks[MAX_FINDING_STACKS];
};

/* The leaks that one suppression rule matched. */
struct suppressed_count {
	struct text pattern;
	size_t bytes, blocks;
};

#endif /* KARENA_DEBUG_FINDING_TYPES_H */
