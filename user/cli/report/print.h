/* SPDX-License-Identifier: MIT */
/* The output formats of a report. Each prints to standard output. */
#ifndef KARENA_CLI_REPORT_PRINT_H
#define KARENA_CLI_REPORT_PRINT_H

#include "cli/report/sites.h"

void report_print_text(const struct analysis *analysis);
void report_print_json(const struct analysis *analysis);
/* Needs the option has_call_trees. */
void report_print_html(const struct analysis *analysis);

/* Parts of the JSON report, which the page embeds. The caller owns each result. */
struct json_object;

/* Everything but "rankings". */
struct json_object *report_create_document(const struct analysis *analysis);
/* The rankings by @unit that a report of @kind has, added to the object @rankings. */
void report_add_rankings(struct json_object *rankings, const struct site_index *index,
			 enum report_kind kind, enum unit unit, size_t limit);

#endif /* KARENA_CLI_REPORT_PRINT_H */
