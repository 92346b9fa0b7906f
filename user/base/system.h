/* SPDX-License-Identifier: MIT */
/* Clocks, threads and files, with no cancellation point. Every function preserves errno. */
#ifndef KARENA_BASE_SYSTEM_H
#define KARENA_BASE_SYSTEM_H

#include <errno.h>
#include <sys/types.h>

#include "base/util.h"

static inline void restore_errno(const int *saved)
{
	errno = *saved;
}

#define PRESERVE_ERRNO __attribute__((cleanup(restore_errno), unused)) int saved_errno = errno

/* Set while os_start_thread() runs, so that an interposer can tell the library's threads. */
extern HIDDEN THREAD_LOCAL_BOOL is_starting_own_thread;

/* A clock that ticks every few milliseconds, which the vDSO serves from any clock source. */
u64 os_now_ms(void);
/* A precise clock. It reads the timestamp counter or makes a system call: not for malloc. */
u64 os_now_ns(void);
unsigned int os_cpu_count(void);

/*
 * Starts a joinable thread that blocks every signal, with the default stack if @stack_bytes is 0.
 * It allocates. Returns 0 or an errno.
 */
int os_start_thread(pthread_t *thread, size_t stack_bytes, void *(*function)(void *),
		    void *argument);

/* Returns a descriptor or -errno. */
int os_open(const char *path, int flags);
void os_close(int fd);
/* The start of a small file as a string. False if it cannot be read. */
bool os_read_text(const char *path, char *text, size_t size);

/* The process's resident anonymous memory and its peak RSS, if /proc is there to report them. */
bool os_memory_use(u64 *anonymous_bytes, u64 *peak_bytes);

#endif /* KARENA_BASE_SYSTEM_H */
