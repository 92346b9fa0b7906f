// SPDX-License-Identifier: MIT
#include "cli/capture/remote_store.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "arena/os.h"
#include "cli/text.h"

/* The tables are anonymous memory that the process has written. They may grow meanwhile. */
#define BASE_BUDGET_BYTES (16 * MIB)
/* One access must not look blocked to the watchdog, even if its pages are in swap. */
#define MAX_READ_BYTES (256 * KIB)
#define MAX_ATTEMPTS 100
#define RETRY_US 2000

int remote_store_open(struct remote_store *store, pid_t pid, int mode)
{
	int error = process_open(&store->process, pid, mode);

	os_init();
	for (size_t i = 0; !error && i < store->process.heap_count; i++) {
		store->heap_index = i;
		store->address = store->process.heaps[i].profiler;
		if (store->address)
			return 0;
	}
	return error ? error : ENOTSUP;
}

/* After an exit or an exec, nothing can be read. */
static bool has_exited(const struct remote_store *store)
{
	u8 byte;

	return !process_read(&store->process, store->process.heaps[store->heap_index].self, &byte,
			     1);
}

int remote_store_read_status(const struct remote_store *store, struct store_status *status)
{
	if (process_read(&store->process, store->address, status, sizeof(*status)))
		return 0;
	return has_exited(store) ? ESRCH : EBADMSG;
}

static bool read_memory(const void *process, u64 address, void *buffer, size_t bytes)
{
	for (size_t offset = 0; offset < bytes; offset += MAX_READ_BYTES)
		if (!process_read(process, address + offset, (char *)buffer + offset,
				  min_size(bytes - offset, MAX_READ_BYTES)))
			return false;
	return true;
}

static int try_read_snapshot(const struct remote_store *store, struct profile_snapshot *snapshot)
{
	struct memory_reader memory = { read_memory, &store->process };
	struct process_status status;
	int error;

	if (!process_read_status(&store->process, &status))
		return ESRCH;
	error = profile_snapshot_read(snapshot, &memory, store->address,
				      BASE_BUDGET_BYTES + status.anonymous_bytes +
					      status.swapped_bytes);
	if (!error)
		error = snapshot_read_occupancy(snapshot, &memory);
	if (has_exited(store))
		error = ESRCH;
	if (error)
		profile_snapshot_free(snapshot);
	return error;
}

int remote_store_read(const struct remote_store *store, struct profile_snapshot *snapshot)
{
	int error = try_read_snapshot(store, snapshot);

	for (int attempt = 1; error == EAGAIN && attempt < MAX_ATTEMPTS; attempt++) {
		usleep(RETRY_US);
		error = try_read_snapshot(store, snapshot);
	}
	if (error)
		return error;
	snapshot->pid = store->process.pid;
	record_process_rss(&snapshot->rss, snapshot->store.status.start_ns,
			   store->process.directory);
	return 0;
}

void record_process_rss(struct timeline *rss, u64 start_ns, int process_directory)
{
	char *path = format_text("/proc/self/fd/%d/statm", process_directory);

	rss_record(rss, get_elapsed_ms(start_ns), path);
	free(path);
}

int print_store_error(pid_t pid, int error)
{
	if (error == ENOTSUP)
		warnx("the library of process %d has no profiler", pid);
	else if (error == ENODATA)
		warnx("process %d has no samples; `karena profile %d` starts sampling", pid, pid);
	else if (error == EBADMSG || error == EAGAIN)
		warnx("the samples of process %d are corrupt", pid);
	else
		warnx("%s", process_explain_error(pid, error));
	return EXIT_FAILURE;
}
