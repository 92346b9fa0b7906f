/* SPDX-License-Identifier: MIT */
/* Reads the lines that debug/finding/json.h writes. It trusts nothing in them. */
#ifndef KARENA_CLI_FINDINGS_READER_H
#define KARENA_CLI_FINDINGS_READER_H

#include <stdio.h>

#include "cli/findings/rule_counts.h"

struct finding_kind {
	const char *id, *description;
};

/* Ends with a null id. */
extern const struct finding_kind finding_kinds[];

/* Unknown fields are NULL or 0. */
struct reported_frame {
	const char *function, *file, *module;
	u64 line, offset;
};

struct reported_stack {
	const char *role;
	ARRAY_OF(struct reported_frame) frames;
};

/* The strings may be invalid UTF-8. */
struct reported_finding {
	const struct finding_kind *kind;
	const char *message, *program;
	u64 pid, bytes, blocks;
	ARRAY_OF(struct reported_stack) stacks;
};

/* @finding is valid during the call. @index counts from 0. */
typedef void finding_fn(const struct reported_finding *finding, size_t index);

/*
 * Visits the findings in @file, and returns their count. A malformed line is a finding of the kind
 * "check-failed". Adds the suppression counts to @rules. @visit may be NULL.
 */
size_t findings_read(FILE *file, finding_fn *visit, struct rule_counts *rules);

#endif /* KARENA_CLI_FINDINGS_READER_H */
