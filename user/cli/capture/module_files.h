// SPDX-License-Identifier: MIT
/*
 * Opens the ELF files of a snapshot's modules. They stay open, so that they can be symbolized after
 * the process, its container or the files' names are gone.
 */
#ifndef KARENA_CLI_CAPTURE_MODULE_FILES_H
#define KARENA_CLI_CAPTURE_MODULE_FILES_H

#include "cli/table.h"
#include "debug/profile/snapshot.h"

struct opened_module {
	int fd; /* -1 if no file matches the module */
	char *path; /* as the profile names it */
};

/* It starts zeroed. The indexes are those of the store. */
struct module_files {
	u64 start_ns; /* of their session */
	ARRAY_OF(struct opened_module) modules;
};

/* Opens the modules that are new in @snapshot. @process_directory is in /proc. */
void module_files_update(struct module_files *files, const struct profile_snapshot *snapshot,
			 int process_directory);
void module_files_free(struct module_files *files);

#endif /* KARENA_CLI_CAPTURE_MODULE_FILES_H */
