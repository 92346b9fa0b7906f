/* SPDX-License-Identifier: MIT */
/*
 * Output files and the log of the debug modes.
 *
 * Each process writes separate files. The process whose pid is in the option first_pid, which
 * `karena run` sets, uses the configured paths. Any other, forked or executed, appends ".PID".
 */
#ifndef KARENA_DEBUG_RUNTIME_OUTPUT_H
#define KARENA_DEBUG_RUNTIME_OUTPUT_H

#include <limits.h>
#include <sys/types.h>

#include "base/util.h"

/* Stores this process's variant of @base_path in @path. Returns false if it is too long. */
bool output_get_path(const char *base_path, char path[PATH_MAX]);

/* Moves @fd above the numbers that the program uses, if possible. Passes a negative @fd through. */
int move_fd_high(int fd);
/* Opens or creates @path. Returns a descriptor, a high one if possible, or -errno. */
int output_open(const char *path, int flags);
/* Writes all @bytes, or returns false. Not a cancellation point. */
bool output_write(int fd, const void *data, size_t bytes);

/* The program may close @fd and reuse its number, so each use verifies @device and @inode. */
struct saved_fd {
	int fd; /* 0 for none */
	dev_t device;
	ino_t inode;
};

bool saved_fd_init(struct saved_fd *saved, int fd);
bool saved_fd_is_valid(const struct saved_fd *saved);

/*
 * Returns the descriptor for reports: the file of the option log, or else standard error. It
 * creates that file, so call it only when there is something to write.
 */
int output_get_log_fd(void);
/* Duplicates standard error for later reports, in case the program closes descriptor 2. */
void output_save_stderr(void);
/* Runs output_save_stderr() when the calling thread calls exit(). Requires in_debug_runtime. */
void output_save_stderr_at_exit(void);
void output_reinit_child(void);

#endif /* KARENA_DEBUG_RUNTIME_OUTPUT_H */
