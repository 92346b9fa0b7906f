// SPDX-License-Identifier: MIT
/* The watcher's side of one process's struct store_mirror, whose content it does not trust. */
#ifndef KARENA_CLI_CAPTURE_WATCHED_PROCESS_H
#define KARENA_CLI_CAPTURE_WATCHED_PROCESS_H

#include <sys/stat.h>

#include "cli/capture/save.h"

struct watched_process {
	pid_t pid;
	int mirror_file;
	int pidfd, directory; /* -1 if the process had been reaped when it was opened */
	bool has_ended; /* as of watched_process_check_end() */
	struct rss_series rss;
	struct module_files files;
};

/* Returns false if there is no descriptor or memory for it now. */
bool watched_process_open(struct watched_process *process, int mirror_file, pid_t pid);
/* Also frees the mirror, if the process has ended. */
void watched_process_close(struct watched_process *process);

void watched_process_check_end(struct watched_process *process);

/* Records the process's RSS, and opens each new module, whose file may be gone by the end. */
void watched_process_poll(struct watched_process *process);

/* Whether the mirror has samples that the process did not write at exit. */
bool watched_process_needs_file(const struct watched_process *process);

/*
 * Writes the profile, unless the file has changed from @old_file and is newer than the mirror.
 * Prints any error.
 */
void watched_process_write(struct watched_process *process, struct output_file output,
			   const struct stat *old_file);

#endif /* KARENA_CLI_CAPTURE_WATCHED_PROCESS_H */
