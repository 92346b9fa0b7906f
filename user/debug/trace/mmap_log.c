// SPDX-License-Identifier: MIT
/*
 * A store to a mapping reports failure only by SIGBUS, so each range is written before it is
 * mapped, and the file is locked against truncation by other logs. Any other process can still
 * truncate it. The fault filter then puts anonymous memory under the interrupted store, and the log
 * continues with write() at the file's new end.
 */
#include "debug/trace/mmap_log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "arena/os.h"
#include "debug/runtime/fault_handler.h"

#define MAX_PADDING_BYTES (256 * KIB)

/* The log whose window the thread is storing to, or NULL. */
static THREAD_LOCAL struct mmap_log *storing_log;

static enum fault_action absorb_window_fault(const siginfo_t *info, const ucontext_t *, bool)
{
	struct mmap_log *log = storing_log;
	size_t window_bytes = log ? log->window_end - log->window_start : 0;

	if (!log || (uintptr_t)info->si_addr - (uintptr_t)log->window >= window_bytes ||
	    mmap(log->window, window_bytes, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		return FAULT_FORWARD;
	log->has_faulted = true;
	return FAULT_RETRY;
}

/* A FIFO is opened O_WRONLY, because O_RDWR would not wait for its reader. */
static int open_file(struct mmap_log *log)
{
	int fd = output_open(log->path, (log->is_mapped ? O_RDWR : O_WRONLY) | O_APPEND);

	if (fd < 0)
		return -fd;
	return saved_fd_init(&log->file, fd) ? 0 : errno;
}

static int ensure_open(struct mmap_log *log)
{
	return saved_fd_is_valid(&log->file) ? 0 : open_file(log);
}

int mmap_log_open(struct mmap_log *log)
{
	struct stat file;
	int error;

	log->is_mapped = stat(log->path, &file) || S_ISREG(file.st_mode);
	log->has_faulted = false;
	log->bytes = log->window_end = 0;
	memset(log->newlines, '\n', sizeof(log->newlines));
	error = open_file(log);
	if (error || !log->is_mapped)
		return error;
	if (flock(log->file.fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		error = EWOULDBLOCK;
	else if (ftruncate(log->file.fd, 0))
		error = errno;
	if (error)
		mmap_log_close(log);
	else
		fault_handler_add_filter(SIGBUS, absorb_window_fault);
	return error;
}

static void unmap_window(struct mmap_log *log)
{
	if (log->window)
		os_unmap(log->window, log->window_end - log->window_start);
	log->window = NULL;
}

static char *get_append_address(const struct mmap_log *log)
{
	return log->window + (log->bytes - log->window_start);
}

/* Uses write(): a process killed between fallocate() and the stores would leave null bytes. */
static int write_padding(struct mmap_log *log, size_t end)
{
	for (size_t offset = log->window_end; offset < end; offset += sizeof(log->newlines))
		if (!output_write(log->file.fd, log->newlines,
				  min_size(end - offset, sizeof(log->newlines))))
			return errno;
	return 0;
}

static bool was_resized(const struct mmap_log *log)
{
	struct stat file;

	return !fstat(log->file.fd, &file) && (size_t)file.st_size != log->window_end;
}

static void stop_mapping(struct mmap_log *log)
{
	unmap_window(log);
	log->is_mapped = false;
}

static int move_window(struct mmap_log *log, size_t min_bytes)
{
	size_t reserved_bytes = min_bytes + min_size(log->bytes / 4, MAX_PADDING_BYTES);
	size_t start = align_down(log->bytes, page_bytes);
	size_t end = align_up(log->bytes + reserved_bytes, page_bytes);
	int error = ensure_open(log);
	char *window;

	if (!error && was_resized(log)) {
		stop_mapping(log);
		return 0;
	}
	if (!error)
		error = write_padding(log, end);
	if (error)
		return error;
	window = mmap(NULL, end - start, PROT_READ | PROT_WRITE, MAP_SHARED, log->file.fd, start);
	if (window == MAP_FAILED)
		return errno;
	unmap_window(log);
	log->window = window;
	log->window_start = start;
	log->window_end = end;
	return 0;
}

static int append_unmapped(struct mmap_log *log, const char *text, size_t bytes)
{
	int error = ensure_open(log);

	return error || output_write(log->file.fd, text, bytes) ? error : errno;
}

/* memcpy() stores in any order, but a process killed here must leave only a prefix of @text. */
static void copy_forwards(char *destination, const char *text, size_t bytes)
{
	size_t offset = 0;

	for (; offset + sizeof(u64) <= bytes; offset += sizeof(u64)) {
		memcpy(destination + offset, text + offset, sizeof(u64));
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
	}
	for (; offset < bytes; offset++)
		store_relaxed(&destination[offset], text[offset]);
}

/* The kernel kills a thread that faults while it blocks SIGBUS. */
static void store_text(struct mmap_log *log, const char *text, size_t bytes)
{
	sigset_t bus_mask, old_mask;

	sigemptyset(&bus_mask);
	sigaddset(&bus_mask, SIGBUS);
	pthread_sigmask(SIG_UNBLOCK, &bus_mask, &old_mask);
	storing_log = log;
	compiler_barrier();
	copy_forwards(get_append_address(log), text, bytes);
	compiler_barrier();
	storing_log = NULL;
	if (sigismember(&old_mask, SIGBUS))
		pthread_sigmask(SIG_BLOCK, &bus_mask, NULL);
	log->bytes += bytes;
}

int mmap_log_append(struct mmap_log *log, const char *text, size_t bytes)
{
	int error;

	if (!log->is_mapped)
		return append_unmapped(log, text, bytes);
	error = log->bytes + bytes > log->window_end ? move_window(log, bytes) : 0;
	if (error)
		return error;
	if (log->is_mapped) {
		store_text(log, text, bytes);
		if (likely(!log->has_faulted))
			return 0;
		stop_mapping(log);
	}
	/* The truncation may have cut a line. */
	error = append_unmapped(log, "\n", 1);
	return error ? error : append_unmapped(log, text, bytes);
}

int mmap_log_finalize(struct mmap_log *log)
{
	int error;

	if (!log->is_mapped)
		return 0;
	error = ensure_open(log);
	stop_mapping(log);
	if (!error && !was_resized(log) && ftruncate(log->file.fd, log->bytes))
		error = errno;
	return error;
}

void mmap_log_close(struct mmap_log *log)
{
	unmap_window(log);
	if (saved_fd_is_valid(&log->file))
		os_close(log->file.fd);
	log->file.fd = 0;
}
