// SPDX-License-Identifier: MIT
#include "cli/capture/watched_process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/capture/remote_store.h"
#include "cli/text.h"

#define NS_PER_MS 1000000
/* A file can have a finer timestamp than the coarse clock of the samples. */
#define CLOCK_MARGIN_NS (10 * NS_PER_MS)
#define STORE_OFFSET offsetof(struct store_mirror, store)

static off_t get_file_offset(const struct watched_process *process, u64 offset)
{
	return (off_t)(process->pid * MIRROR_BYTES + offset);
}

bool watched_process_open(struct watched_process *process, int mirror_file, pid_t pid)
{
	char *directory;

	*process = (struct watched_process){ .pid = pid,
					     .mirror_file = mirror_file,
					     .pidfd = (int)syscall(SYS_pidfd_open, pid, 0),
					     .directory = -1 };
	/* The number may be that of a thread by now, for which kernels give either of the last. */
	if (process->pidfd < 0)
		return errno == ESRCH || errno == EINVAL || errno == ENOENT;
	directory = format_text("/proc/%d", pid);
	process->directory = open(directory, O_RDONLY | O_DIRECTORY);
	free(directory);
	return true;
}

void watched_process_close(struct watched_process *process)
{
	if (process->has_ended)
		fallocate(process->mirror_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  get_file_offset(process, 0), MIRROR_BYTES);
	if (process->pidfd >= 0)
		close(process->pidfd);
	if (process->directory >= 0)
		close(process->directory);
	module_files_free(&process->files);
}

void watched_process_check_end(struct watched_process *process)
{
	process->has_ended =
		process->pidfd < 0 || poll(&(struct pollfd){ process->pidfd, POLLIN, 0 }, 1, 0) > 0;
}

static bool read_mirror(const void *context, u64 offset, void *buffer, size_t bytes)
{
	const struct watched_process *process = context;

	return offset < MIRROR_BYTES && bytes <= MIRROR_BYTES - offset &&
	       pread(process->mirror_file, buffer, bytes, get_file_offset(process, offset)) ==
		       (ssize_t)bytes;
}

/* Returns false while the mirror is empty. */
static bool read_store(const struct watched_process *process, struct profile_store *store)
{
	return read_mirror(process, STORE_OFFSET, store, sizeof(*store)) && store->status.magic;
}

/* The process can write anything to the mirror, but a hole of the file counts for nothing. */
static int read_snapshot(struct watched_process *process, struct profile_snapshot *snapshot)
{
	struct stat file = {};
	int error;

	fstat(process->mirror_file, &file);
	error = profile_snapshot_read(snapshot, &(struct memory_reader){ read_mirror, process },
				      STORE_OFFSET, MIB + (size_t)file.st_blocks * S_BLKSIZE);
	snapshot->pid = process->pid;
	if (!error)
		module_files_update(&process->files, snapshot, process->directory);
	return error;
}

void watched_process_poll(struct watched_process *process)
{
	struct profile_snapshot snapshot;
	struct profile_store store;

	if (!read_store(process, &store))
		return;
	if (process->rss.start_ns != store.status.start_ns)
		process->rss = (struct rss_series){ .start_ns = store.status.start_ns };
	record_process_rss(&process->rss.timeline, process->rss.start_ns, process->directory);
	if (pwrite(process->mirror_file, &process->rss, sizeof(process->rss),
		   get_file_offset(process, offsetof(struct store_mirror, rss))) < 0 ||
	    (process->files.start_ns == store.status.start_ns &&
	     process->files.modules.count >= store.tables[TABLE_MODULES].count))
		return;
	read_snapshot(process, &snapshot);
	profile_snapshot_free(&snapshot);
}

bool watched_process_needs_file(const struct watched_process *process)
{
	struct profile_store store;
	u64 is_written;

	return read_store(process, &store) &&
	       read_mirror(process, offsetof(struct store_mirror, is_written), &is_written,
			   sizeof(is_written)) &&
	       !is_written;
}

/*
 * Whether @path was written after the mirror's last change. It may be by a program that the process
 * became by exec, and that could not open the mirror.
 */
static bool is_file_newer(const struct watched_process *process, const char *path,
			  const struct stat *old_file)
{
	struct profile_store store;
	struct stat file;
	u64 last_change_ns;

	if (stat(path, &file) || !memcmp(&file.st_mtim, &old_file->st_mtim, sizeof(file.st_mtim)) ||
	    !read_store(process, &store))
		return false;
	last_change_ns =
		store.status.start_ns +
		((u64)store.total.timeline.count << store.total.timeline.shift % 64) * NS_PER_MS;
	return (u64)file.st_mtim.tv_sec * 1000 * NS_PER_MS + file.st_mtim.tv_nsec >
	       last_change_ns + CLOCK_MARGIN_NS;
}

void watched_process_write(struct watched_process *process, struct output_file output,
			   const struct stat *old_file)
{
	struct profile_snapshot snapshot;
	int error;

	if (is_file_newer(process, output.path, old_file))
		return;
	error = read_snapshot(process, &snapshot);
	if (error)
		print_store_error(process->pid, error);
	else
		save_profile(output, &snapshot, &process->files);
	profile_snapshot_free(&snapshot);
}
