/* SPDX-License-Identifier: MIT */
/**
 * DOC: Statistics and control
 *
 * What karena offers beyond <stdlib.h> and <malloc.h>.
 */
#ifndef KARENA_KARENA_H
#define KARENA_KARENA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KARENA_VERSION "0.1.0"

/**
 * struct karena_stats - the statistics of a process
 * @live_bytes: the usable size of every block not yet freed
 * @free_bytes: not live, and not yet returned to the system
 * @mapped_bytes: the address space of all arenas
 * @resident_bytes: the kernel's count of the process's anonymous pages. With neither the module nor
 *	/proc, it is the library's own upper bound.
 * @released_bytes: returned to the system so far
 * @peak_bytes: the most that was resident
 * @arenas: the number of arenas
 * @cached_bytes: the part of @free_bytes that thread caches hold
 * @reserved: for later versions
 */
struct karena_stats {
	uint64_t live_bytes;
	uint64_t free_bytes;
	uint64_t mapped_bytes;
	uint64_t resident_bytes;
	uint64_t released_bytes;
	uint64_t peak_bytes;
	uint64_t arenas;
	uint64_t cached_bytes;
	uint64_t reserved[8];
};

/**
 * karena_stats() - get the statistics of the calling process
 * @stats: receives them
 *
 * Since 0.1.
 *
 * Return: 0, or -1 with EINVAL if @stats is null.
 */
int karena_stats(struct karena_stats *stats);

/**
 * karena_set() - change the options delay, limit, cache and sample of the calling process
 * @options: in the syntax of KARENA_OPTIONS, such as "limit=1G,delay=250ms"
 *
 * Since 0.2.
 *
 * Return: 0, or -1 with EINVAL if an item is invalid or has another key, with EBUSY if the heap
 * uses more than the new limit, or with an error of karena_profile_start(). The first two change
 * nothing.
 */
int karena_set(const char *options);

/**
 * karena_profile_start() - start sampling allocations for a heap profile, or change the interval
 * @interval_bytes: the most that one sample stands for, up to 1 GiB; 0 selects the option sample
 *
 * Samples accumulate over starts and stops. Since 0.2.
 *
 * Return: 0, or -1 with EINVAL or ENOMEM.
 */
int karena_profile_start(size_t interval_bytes);

/**
 * karena_profile_stop() - stop sampling
 *
 * Afterwards malloc() costs what it did before the start. The frees of sampled blocks are still
 * recorded. Since 0.2.
 */
void karena_profile_stop(void);

/**
 * karena_profile_is_active() - test whether the process is sampling
 *
 * Since 0.2.
 *
 * Return: 1 or 0.
 */
int karena_profile_is_active(void);

/**
 * karena_profile_write() - write the heap profile in pprof's format
 * @path: the file, or NULL for that of the option profile
 *
 * Sampling may have stopped. It may call dlopen(), so a signal handler must not call it. Since 0.2.
 *
 * Return: 0, or -1 with ENODATA if sampling has never started, with EINVAL if there is no file, or
 * with an error of open() or write().
 */
int karena_profile_write(const char *path);

/**
 * karena_backend() - get the backend in use
 *
 * Since 0.1.
 *
 * Return: "device" or "mmap".
 */
const char *karena_backend(void);

/**
 * karena_version() - get the version of the library that is loaded
 *
 * Since 0.1.
 *
 * Return: Its KARENA_VERSION.
 */
const char *karena_version(void);

#ifdef __cplusplus
}
#endif

#endif /* KARENA_KARENA_H */
