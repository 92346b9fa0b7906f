/* SPDX-License-Identifier: MIT */
/* The data behind a report: one or two profiles, with display names and trimmed stacks. */
#ifndef KARENA_CLI_REPORT_ANALYSIS_H
#define KARENA_CLI_REPORT_ANALYSIS_H

#include "cli/report/call_tree.h"

enum report_kind {
	REPORT_SUMMARY,
	REPORT_FRAGMENTATION,
	REPORT_COMPARISON,
};

struct report_options {
	enum report_kind kind;
	size_t top; /* sites in each ranking */
	size_t depth; /* frames that identify a site */
	bool all_frames;
	bool full_names;
	bool has_call_trees;
	ARRAY_OF(const char *) skip_patterns;
};

struct analysis {
	const struct report_options *options;
	struct stack_table table;
	struct profile current;
	struct profile base; /* empty unless the report is a comparison */
	size_t prepared_frame_count; /* of table.frames: those of the files that have been read */
	bool *is_skippable; /* for each of table.frames */
	struct call_tree trees[TREE_DIRECTION_COUNT]; /* empty without the option has_call_trees */
	bool has_demangler_timed_out;
};

void analysis_init(struct analysis *analysis, const struct report_options *options);
void analysis_free(struct analysis *analysis);

/*
 * Each sets the error of @input if the file is invalid, or lacks what the report needs. Read the
 * base last: that cuts each stack of @current to its site, so that only one file's whole stacks are
 * in memory at a time.
 */
void analysis_read_current(struct analysis *analysis, struct input *input);
void analysis_read_base(struct analysis *analysis, struct input *input);

/* Stores the frames of the site of @stack, innermost first, and returns their number. */
size_t site_get_frames(const struct analysis *analysis, const struct stack *stack,
		       struct frame frames[static MAX_STACK_DEPTH]);

/* Samples are indexed across both profiles, those of @current first. */
static inline size_t analysis_count_samples(const struct analysis *analysis)
{
	return analysis->current.samples.count + analysis->base.samples.count;
}

static inline struct sample *analysis_get_sample(const struct analysis *analysis, size_t index)
{
	size_t current_count = analysis->current.samples.count;

	return index < current_count ? &analysis->current.samples.at[index] :
				       &analysis->base.samples.at[index - current_count];
}

static inline bool analysis_is_comparison(const struct analysis *analysis)
{
	return analysis->options->kind == REPORT_COMPARISON;
}

/* False if a profile does not state its interval; growth.error_bytes is then meaningless. */
static inline bool analysis_has_error_bounds(const struct analysis *analysis)
{
	return analysis->current.interval_bytes && analysis->base.interval_bytes;
}

static inline struct totals analysis_get_totals(const struct analysis *analysis)
{
	return (struct totals){ analysis->current.total, analysis->base.total };
}

static inline struct totals analysis_get_size_totals(const struct analysis *analysis, size_t bucket)
{
	return (struct totals){ analysis->current.sizes[bucket], analysis->base.sizes[bucket] };
}

struct growth analysis_get_growth(const struct analysis *analysis, const struct totals *totals);

#endif /* KARENA_CLI_REPORT_ANALYSIS_H */
