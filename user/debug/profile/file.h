/* SPDX-License-Identifier: MIT */
/* Writes an encoded profile to a file. The library and the tool both link this. */
#ifndef KARENA_DEBUG_PROFILE_FILE_H
#define KARENA_DEBUG_PROFILE_FILE_H

#include "debug/profile/encode.h"

/*
 * Writes a temporary file and renames it to @path, so that a process that is killed meanwhile
 * leaves the previous profile. Returns 0 or an errno.
 */
int profile_file_replace(const char *path, const struct profile_symbols *symbols,
			 const struct profile_snapshot *snapshot);

/*
 * Calls profile_file_replace() if @path is absent or a regular file that can be replaced, and
 * otherwise writes @path in place. Returns 0 or an errno.
 */
int profile_file_write(const char *path, const struct profile_symbols *symbols,
		       const struct profile_snapshot *snapshot);

/* Whether the @error of a write means that this process has no access to the path. */
bool is_access_error(int error);

#endif /* KARENA_DEBUG_PROFILE_FILE_H */
