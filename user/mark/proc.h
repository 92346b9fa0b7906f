/* SPDX-License-Identifier: MIT */
/* What /proc says of this process. Nothing here allocates, locks or can be cancelled. */
#ifndef KARENA_MARK_PROC_H
#define KARENA_MARK_PROC_H

#include <sys/types.h>

#include "base/util.h"

struct mapping {
	const char *start, *end;
	bool readable, writable, shared;
	bool anonymous; /* no file backs it */
};

/* Visits the mappings in address order. False if they cannot be read. */
bool proc_for_each_mapping(void (*visit)(const struct mapping *mapping, void *context),
			   void *context);

/* Gives how many threads there are at the end, which may differ from those visited; or -1. */
long proc_for_each_thread(void (*visit)(pid_t tid));

/* Visits the parts of an anonymous range that may hold more than zeros: all of it, if in doubt. */
void proc_for_each_touched(const char *start, const char *end,
			   void (*visit)(const char *start, const char *end));

/* Returns the first address of such a part, or @end. */
const char *proc_find_touched(const char *start, const char *end);

/* Copies within one page, even if it is protected. Returns false if there is nothing to read. */
bool proc_read_memory(void *destination, const void *source, size_t bytes);

enum thread_state {
	THREAD_UNKNOWN,
	THREAD_ACTIVE,
	THREAD_ASLEEP, /* in a wait that a signal would end, unless it is blocked */
	THREAD_INERT, /* dead, or working for the kernel, so it runs none of the program */
};

enum thread_state proc_get_thread_state(pid_t tid);

#endif /* KARENA_MARK_PROC_H */
