/* SPDX-License-Identifier: MIT */
/* The text format of findings. */
#ifndef KARENA_DEBUG_FINDING_TEXT_H
#define KARENA_DEBUG_FINDING_TEXT_H

#include "debug/finding/types.h"

/* If @finding has a stack, call it only within symbolizer_run(). */
void finding_print(int fd, const struct finding *finding);
void suppressed_print(int fd, const struct suppressed_count *count);

static inline const char *get_plural_suffix(size_t count)
{
	return count == 1 ? "" : "s";
}

#endif /* KARENA_DEBUG_FINDING_TEXT_H */
