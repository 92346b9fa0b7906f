// SPDX-License-Identifier: MIT
/*
 * The watcher: a process that `karena run --profile` leaves beside the program. It records the RSS
 * of the program and of each descendant, and writes the profile from a struct store_mirror for any
 * that ends without having written it: by _exit(), by a signal, or by an exit system call, as Go
 * programs do.
 */
#ifndef KARENA_CLI_CAPTURE_WATCHER_H
#define KARENA_CLI_CAPTURE_WATCHER_H

/*
 * Starts a watcher of the calling process, which is about to exec, and adds the option
 * profile_mirror. No-op if @path is not for a regular file, or the system cannot support a watcher.
 */
void watcher_start(const char *path);

/* If a watcher is to write @path for a process that has ended, waits until it has done so. */
void watcher_wait_for_file(const char *path);

#endif /* KARENA_CLI_CAPTURE_WATCHER_H */
