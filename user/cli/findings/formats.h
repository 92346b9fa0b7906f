/* SPDX-License-Identifier: MIT */
/*
 * The formats of --report-format. Each prints one document for the findings of @file on standard
 * output, and returns their count. It holds one finding in memory at a time.
 */
#ifndef KARENA_CLI_FINDINGS_FORMATS_H
#define KARENA_CLI_FINDINGS_FORMATS_H

#include "cli/findings/reader.h"

typedef size_t report_format(FILE *file, struct rule_counts *rules);

report_format print_findings_json, print_findings_sarif;

/* Returns an object with the process and the sizes of @finding, as far as they are known. */
struct json_object *create_finding_properties(const struct reported_finding *finding);

#endif /* KARENA_CLI_FINDINGS_FORMATS_H */
