/* SPDX-License-Identifier: MIT */
/* The reader of glibc's mtrace format. It turns lines into events on numbered blocks. */
#ifndef KARENA_CLI_TRACE_H
#define KARENA_CLI_TRACE_H

#include "cli/input.h"
#include "cli/table.h"

/* No block is larger than the address space. */
#define TRACE_SIZE_BITS 48

enum trace_call {
	TRACE_ALLOC,
	TRACE_RESIZE,
	TRACE_FREE
};

/* Only a live block is resized or freed. Numbers are reused, and a new one is the next in turn. */
struct trace_event {
	enum trace_call call;
	u32 block;
	u64 bytes; /* after the call */
	u64 old_bytes; /* before it */
	const char *caller; /* as written, not terminated; good until the next event */
	size_t caller_bytes;
};

struct trace {
	struct input *input;
	u64 line;
	u64 events;
	u64 allocated_bytes;
	u64 unknown_frees; /* of blocks from before the trace began: no events */
	u64 failed_calls; /* likewise */
	bool has_line; /* that is not blank */
	const char *warning; /* about the last line, or null */

	struct map by_address; /* to one more than the number of the newest block there */
	ARRAY_OF(struct trace_block {
		u64 bytes;
		u32 next; /* in a ring of those at one address: the oldest follows the newest */
	})
	blocks;
	ARRAY_OF(u32) spare_blocks;
};

void trace_open(struct trace *trace, struct input *input);

/* False at the end, or on damage, which sets the input's error. */
bool trace_next(struct trace *trace, struct trace_event *event);

/* One line on what has been read, for the caller to free. */
char *trace_summary(const struct trace *trace);

void trace_close(struct trace *trace);

#endif /* KARENA_CLI_TRACE_H */
