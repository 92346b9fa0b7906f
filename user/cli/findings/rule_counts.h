/* SPDX-License-Identifier: MIT */
/* The rules of a suppression file, and what each has matched in all processes. */
#ifndef KARENA_CLI_FINDINGS_RULE_COUNTS_H
#define KARENA_CLI_FINDINGS_RULE_COUNTS_H

#include "cli/json.h"
#include "cli/table.h"

struct rule_count {
	u64 bytes, blocks;
};

/* It starts zeroed. */
struct rule_counts {
	struct strings patterns;
	ARRAY_OF(struct rule_count) counts; /* in the order of @patterns */
};

/* Adds each rule of @path with a count of 0. Exits, naming the line, if the file is invalid. */
void rule_counts_load(struct rule_counts *rules, const char *path);
void rule_counts_add(struct rule_counts *rules, const char *pattern, u64 bytes, u64 blocks);

/* Returns an array of objects with the keys "rule", "bytes" and "blocks". */
struct json_object *rule_counts_to_json(const struct rule_counts *rules);

#endif /* KARENA_CLI_FINDINGS_RULE_COUNTS_H */
