// SPDX-License-Identifier: MIT
#include "cli/request.h"

#include <errno.h>
#include <unistd.h>

#include "base/system.h"

/* For a process that may be asleep, and for one that is known to get to the request. */
#define SHORT_TIMEOUT_MS 1000
#define LONG_TIMEOUT_MS 30000
#define POLL_US 2000

static bool request_step(const struct process *process, const struct inspect_block *heap)
{
	static const bool is_due = true;

	return process_write(process, heap->is_due, &is_due, sizeof(is_due));
}

static bool post_to_heap(const struct process *process, const struct inspect_block *heap,
			 size_t kind, u64 value)
{
	u64 address = heap->self + offsetof(struct inspect_block, requests) +
		      kind * sizeof(struct inspect_request);
	struct inspect_request request;

	if (!process_read(process, address, &request, sizeof(request)))
		return false;
	do
		request.posted++;
	while (request.posted == request.taken || request.posted == request.done);
	return process_write(process, address + offsetof(struct inspect_request, value), &value,
			     sizeof(value)) &&
	       process_write(process, address + offsetof(struct inspect_request, posted),
			     &request.posted, sizeof(request.posted)) &&
	       request_step(process, heap);
}

int request_post(const struct process *process, size_t kind, u64 value)
{
	for (size_t i = 0; i < process->heap_count; i++)
		if (!post_to_heap(process, &process->heaps[i], kind, value))
			return ESRCH;
	return 0;
}

/* request_poll() that also stores the heap's inspect block in @block. */
static int read_result(const struct process *process, size_t heap_index, size_t kind,
		       struct inspect_block *block, int64_t *result)
{
	const struct inspect_block *heap = &process->heaps[heap_index];

	if (!process_read(process, heap->self, block, sizeof(*block)))
		return ESRCH;
	if (block->requests[kind].done != block->requests[kind].posted) {
		/* A step that began before the request may have cleared the flag. */
		request_step(process, heap);
		return EINPROGRESS;
	}
	/* One read is not atomic, so the result comes from a second. */
	if (!process_read(process, heap->self, block, sizeof(*block)))
		return ESRCH;
	*result = block->requests[kind].result;
	return 0;
}

int request_poll(const struct process *process, size_t heap_index, size_t kind, int64_t *result)
{
	struct inspect_block block;

	return read_result(process, heap_index, kind, &block, result);
}

int request_wait(const struct process *process, size_t heap_index, size_t kind, u64 start_ms,
		 int64_t *result)
{
	struct inspect_block block;
	const struct inspect_request *request = &block.requests[kind];
	int error;

	while ((error = read_result(process, heap_index, kind, &block, result)) == EINPROGRESS) {
		bool is_expected = block.is_polled || request->taken == request->posted;
		struct process_status status;

		if (!process_read_status(process, &status))
			return ESRCH;
		if (process_is_stopped(&status) ||
		    os_now_ms() - start_ms > (is_expected ? LONG_TIMEOUT_MS : SHORT_TIMEOUT_MS))
			break;
		usleep(POLL_US);
	}
	return error;
}
