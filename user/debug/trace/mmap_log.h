/* SPDX-License-Identifier: MIT */
/*
 * An append-only text file that keeps every line however the process ends, with no system call per
 * line.
 *
 * The end of the file is mapped and padded with newlines, so a killed process leaves blank lines,
 * possibly after one partial line. A file that cannot be mapped, such as a pipe, gets one write()
 * per line. The caller serializes calls. Functions that return int return 0 or an errno.
 */
#ifndef KARENA_DEBUG_TRACE_MMAP_LOG_H
#define KARENA_DEBUG_TRACE_MMAP_LOG_H

#include "debug/runtime/output.h"

struct mmap_log {
	char path[PATH_MAX]; /* absolute, to reopen it if the program closes the descriptor */
	struct saved_fd file;
	bool is_mapped;
	size_t bytes; /* length of the text, without padding */
	char *window; /* NULL, or bytes @window_start to @window_end of the file */
	size_t window_start, window_end;
	char newlines[32 * KIB];
};

/* Opens and truncates @log->path. Returns EWOULDBLOCK if another process has locked it. */
int mmap_log_open(struct mmap_log *log);
int mmap_log_append(struct mmap_log *log, const char *text, size_t bytes);

/* Truncates the padding. The log stays open, and later appends use write(). */
int mmap_log_finalize(struct mmap_log *log);

/* Does not modify the file, so a forked child can call it. */
void mmap_log_close(struct mmap_log *log);

#endif /* KARENA_DEBUG_TRACE_MMAP_LOG_H */
