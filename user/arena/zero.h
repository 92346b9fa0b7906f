// SPDX-License-Identifier: MIT
/* Clearing and copying large ranges without making untouched pages resident. */
#ifndef KARENA_ARENA_ZERO_H
#define KARENA_ARENA_ZERO_H

#include "base/util.h"

/* Whether a few probes find free pages written. The program may have left them protected. */
bool free_range_is_written(const char *start, size_t bytes);
/* Whether a few probes find a block of DISCARD_MIN_BYTES or more all but untouched. */
bool range_is_unwritten(const char *start, size_t bytes);

/* Like memset() with 0. */
void zero_bytes(char *start, size_t bytes);
/* The same for whole pages, each of which it reads first. Returns how many were not zero. */
size_t zero_written_pages(char *start, size_t bytes);

/* Like memcpy(). */
void copy_bytes(char *to, const char *from, size_t bytes);
/*
 * The same, but discards the pages of @from as it goes, so that the data is not resident twice.
 * With @is_plain_mapping, @to has no page states, and its dense parts get huge pages.
 */
void copy_and_discard(char *to, char *from, size_t bytes, bool is_plain_mapping);

#endif /* KARENA_ARENA_ZERO_H */
