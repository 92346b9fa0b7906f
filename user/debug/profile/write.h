/* SPDX-License-Identifier: MIT */
/* Writes the profile from within the profiled process, to the file of the option "profile". */
#ifndef KARENA_DEBUG_PROFILE_WRITE_H
#define KARENA_DEBUG_PROFILE_WRITE_H

/*
 * Call it only within symbolizer_run(). Writes a status line to @fd; if @fd is negative, only
 * errors are reported, to the log. Returns false on error.
 */
bool profile_write(int fd);
void profile_write_at_exit(void);

#endif /* KARENA_DEBUG_PROFILE_WRITE_H */
