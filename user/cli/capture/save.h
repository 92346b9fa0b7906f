// SPDX-License-Identifier: MIT
/* Symbolizes a snapshot of another process, and writes it as the tool's caller. */
#ifndef KARENA_CLI_CAPTURE_SAVE_H
#define KARENA_CLI_CAPTURE_SAVE_H

#include "cli/capture/module_files.h"

struct output_file {
	const char *path;
	bool is_default; /* the user did not name it, so a link with its name is not followed */
};

/* @path, or for NULL "karena.PID.pprof". Exits if the caller cannot write that file. */
struct output_file choose_output_file(const char *path, pid_t pid);

/* @files has been updated with @snapshot. Prints any error, and returns an exit status. */
int save_profile(struct output_file output, const struct profile_snapshot *snapshot,
		 const struct module_files *files);

#endif /* KARENA_CLI_CAPTURE_SAVE_H */
