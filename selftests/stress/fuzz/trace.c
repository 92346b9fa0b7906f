// SPDX-License-Identifier: MIT
/* Fuzzes the reader of traces. A replay relies on its events being legal calls. */
#include "cli/trace.h"

#include <assert.h>

#include "stress/fuzz/fuzz.h"

static void check_events(struct trace *trace)
{
	struct map live = { 0 }; /* from a block to one more than its size */
	struct trace_event event;

	while (trace_next(trace, &event)) {
		u64 held = map_take(&live, event.block);

		assert(event.block < trace->blocks.count);
		assert(held == (event.call == TRACE_ALLOC ? 0 : event.old_bytes + 1));
		if (event.call != TRACE_FREE)
			map_set(&live, event.block, event.bytes + 1);
	}
	map_free(&live);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t bytes)
{
	struct input input;
	struct trace trace;

	input_open(&input, file_holding(data, bytes));
	trace_open(&trace, &input);
	check_events(&trace);
	trace_close(&trace);
	input_close(&input);
	report_on(data, bytes);
	return 0;
}
