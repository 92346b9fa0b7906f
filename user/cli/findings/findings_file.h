/* SPDX-License-Identifier: MIT */
/* The temporary file to which every process of a run appends its findings. */
#ifndef KARENA_CLI_FINDINGS_FINDINGS_FILE_H
#define KARENA_CLI_FINDINGS_FINDINGS_FILE_H

#include <stdio.h>

/* Returns its path. It is removed when the calling process exits. Exits on failure. */
const char *findings_file_create(void);

/* Opens the file and removes its name, so that later findings go to their processes' logs. */
FILE *findings_file_take(void);

#endif /* KARENA_CLI_FINDINGS_FINDINGS_FILE_H */
