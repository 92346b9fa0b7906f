/* SPDX-License-Identifier: MIT */
/*
 * Appends findings to a file that processes share, as one JSON object a line. docs/debugging.md
 * lists the keys. Strings keep their bytes, so they may be invalid UTF-8. A suppression count has
 * the keys "rule", "bytes" and "blocks".
 *
 * These return false if the line was not written. They never create the file.
 */
#ifndef KARENA_DEBUG_FINDING_JSON_H
#define KARENA_DEBUG_FINDING_JSON_H

#include "debug/finding/types.h"

/* If @finding has a stack, call it only within symbolizer_run(). Otherwise it acquires no lock. */
bool finding_append_json(const char *path, const struct finding *finding);
bool suppressed_append_json(const char *path, const struct suppressed_count *count);

#endif /* KARENA_DEBUG_FINDING_JSON_H */
