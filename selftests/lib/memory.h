/* SPDX-License-Identifier: MIT */
/* Measures this process's memory as the kernel sees it, and fills and checks blocks. */
#ifndef SELFTESTS_LIB_MEMORY_H
#define SELFTESTS_LIB_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

#define KIB 1024L
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Resident anonymous memory, counted exactly from the page tables. */
long rss_bytes(void);

/* The most that was resident, files included, since the start or reset_peak_rss(). */
long peak_rss_bytes(void);
void reset_peak_rss(void);

long page_faults(void);

/* Polls for up to @timeout_ms until rss_bytes() is below @bytes. Returns its last reading. */
long wait_for_rss_below(long bytes, int timeout_ms);

/* Writes one byte in each page of a block, and returns the block. It must not be null. */
void *touch(void *block, size_t bytes);

bool is_filled(const void *block, int byte, size_t bytes);

/* Zeroed memory that does not come from malloc, resident from the start. */
void *map_table(size_t bytes);

/* Hide a value from the compiler, which would otherwise reject or remove deliberate misuse. */
void *opaque(void *pointer);
size_t opaque_size(size_t size);

#endif /* SELFTESTS_LIB_MEMORY_H */
