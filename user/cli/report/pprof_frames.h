/* SPDX-License-Identifier: MIT */
/* Resolves the locations of a decoded pprof file to frames. */
#ifndef KARENA_CLI_REPORT_PPROF_FRAMES_H
#define KARENA_CLI_REPORT_PPROF_FRAMES_H

#include "cli/report/pprof_decoder.h"

/* Appends file->locations and their frames to file->table, or sets the input's error. */
void pprof_resolve_locations(const struct pprof_file *file);

#endif /* KARENA_CLI_REPORT_PPROF_FRAMES_H */
