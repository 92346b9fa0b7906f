/* SPDX-License-Identifier: MIT */
/*
 * The tracer: one line for each call, in glibc's mtrace format.
 *
 * All functions require in_debug_runtime. The trace_record functions require a successful
 * trace_open(), and may change errno. Record a free before it happens and an allocation after, so
 * that the events of one address are in order.
 */
#ifndef KARENA_DEBUG_TRACE_TRACE_H
#define KARENA_DEBUG_TRACE_TRACE_H

#include "debug/backtrace/capture.h"

/* Held across a realloc, and while a caller is symbolized. */
extern HIDDEN struct lock trace_lock;

/* Starts a trace at @base_path, unless one is in progress. Returns false on error. */
bool trace_open(const char *base_path);
/* Writes the end marker and closes the file. */
void trace_close(void);

/* @block is NULL for a failed allocation. */
void trace_record_alloc(void *block, size_t bytes, const struct call_site *call);
void trace_record_free(void *block, const struct call_site *call);

/*
 * These bracket a realloc, and hold trace_lock as the outer lock, so that no other thread can
 * record a reuse of @block in between. @moved is NULL if the realloc failed.
 */
void trace_begin_realloc(void);
void trace_record_realloc(void *block, void *moved, size_t bytes, const struct call_site *call);

void trace_reinit_child(void);

#endif /* KARENA_DEBUG_TRACE_TRACE_H */
