// SPDX-License-Identifier: MIT
/* Reads the files of a report, and prepares their names and stacks for display. */
#include "cli/report/analysis.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report/allocator_frames.h"
#include "cli/report/demangle.h"
#include "cli/report/short_name.h"
#include "cli/text.h"

struct function_info {
	u32 name; /* index in stack_table.functions */
	enum function_role role;
	bool is_skipped_by_user;
};

struct function_list {
	const struct report_options *options;
	struct strings *names;
	ARRAY_OF(struct function_info) by_symbol;
};

void analysis_init(struct analysis *analysis, const struct report_options *options)
{
	*analysis = (struct analysis){ .options = options };
	stack_table_init(&analysis->table);
}

void analysis_free(struct analysis *analysis)
{
	profile_free(&analysis->current);
	profile_free(&analysis->base);
	stack_table_free(&analysis->table);
	free(analysis->is_skippable);
	for (enum tree_direction direction = 0; direction < TREE_DIRECTION_COUNT; direction++)
		free(analysis->trees[direction].nodes.at);
}

static bool is_skipped_by_user(const struct report_options *options, const char *name)
{
	char *bare_name;
	bool is_match = false;

	if (!options->skip_patterns.count)
		return false;
	bare_name = allocated(strndup(name, strcspn(name, "(")));
	for (size_t i = 0; i < options->skip_patterns.count && !is_match; i++)
		is_match = !fnmatch(options->skip_patterns.at[i], name, 0) ||
			   !fnmatch(options->skip_patterns.at[i], bare_name, 0);
	free(bare_name);
	return is_match;
}

static void add_function(const char *full_name, void *context)
{
	struct function_list *functions = context;
	char *short_name = allocated(strdup(full_name));
	const char *name = functions->options->full_names ? full_name : short_name;

	shorten_name(short_name);
	short_name[strnlen(short_name, MAX_NAME_BYTES)] = '\0';
	*array_add(&functions->by_symbol) = (struct function_info){
		.name = strings_add(functions->names, name, strnlen(name, MAX_NAME_BYTES)),
		.role = classify_function(short_name),
		.is_skipped_by_user = is_skipped_by_user(functions->options, short_name),
	};
	free(short_name);
}

/* Gives the new frames their flags in is_skippable, and their display names. */
static void update_frames(struct analysis *analysis, const struct function_list *functions)
{
	struct stack_table *table = &analysis->table;
	bool *is_skippable =
		allocated(reallocarray(analysis->is_skippable, table->frames.count, sizeof(bool)));
	bool *is_library_file = allocated(calloc(table->strings.list.count, sizeof(bool)));

	for (size_t i = 0; i < table->strings.list.count; i++)
		is_library_file[i] = is_standard_library_source(strings_get(&table->strings, i));
	for (size_t i = analysis->prepared_frame_count; i < table->frames.count; i++) {
		struct frame *frame = &table->frames.at[i];
		const struct function_info *function = &functions->by_symbol.at[frame->function];
		bool is_allocator =
			function->role == ROLE_ALLOCATOR ||
			(function->role == ROLE_PROGRAM && is_library_file[frame->file]);

		is_skippable[i] = function->is_skipped_by_user ||
				  (is_allocator && !functions->options->all_frames);
		frame->function = function->name;
	}
	free(is_library_file);
	analysis->is_skippable = is_skippable;
	analysis->prepared_frame_count = table->frames.count;
}

/* A stack with no frame of the program stays complete. */
static void skip_frames(const struct stack_table *table, const bool *is_skippable,
			struct stack *stack)
{
	struct stack_iterator iterator = stack_iterate_callers(table, stack);
	const struct frame *frame;

	for (size_t count = 0; (frame = stack_next_caller(table, &iterator)); count++)
		if (!is_skippable[frame - table->frames.at]) {
			stack->skipped = count;
			stack->depth -= count;
			return;
		}
}

/* Demangles and shortens the symbols of @profile, which has just been read, and skips frames. */
static void prepare_stacks(struct analysis *analysis, struct profile *profile)
{
	struct stack_table *table = &analysis->table;
	struct function_list functions = { .options = analysis->options,
					   .names = &table->functions };

	analysis->has_demangler_timed_out |=
		!demangle_all(&table->symbols, add_function, &functions);
	update_frames(analysis, &functions);
	/* The only outer frame in a trace is the object, which says less than any function. */
	for (size_t i = 0; i < profile->samples.count && !profile->is_trace; i++)
		skip_frames(table, analysis->is_skippable, &profile->samples.at[i].stack);
	strings_free(&table->symbols);
	table->symbols = (struct strings){ 0 };
	free(functions.by_symbol.at);
}

static void read_profile(struct analysis *analysis, struct profile *profile, struct input *input)
{
	profile->name = allocated(strdup(input->name));
	if (input_is_binary(input))
		profile_read_pprof(profile, &analysis->table, input);
	else
		profile_read_trace(profile, &analysis->table, input);
	if (analysis_is_comparison(analysis) && !profile->has_values[SITE_LIVE][UNIT_BYTES])
		input_fail(input, "--base compares live bytes, but the profile has no inuse_space");
}

void analysis_read_current(struct analysis *analysis, struct input *input)
{
	struct profile *profile = &analysis->current;

	read_profile(analysis, profile, input);
	if (analysis->options->kind == REPORT_FRAGMENTATION &&
	    !profile->has_values[SITE_PINNED][UNIT_BYTES])
		input_fail(input,
			   "--fragmentation needs the sample type " SAMPLE_TYPE_PINNED
			   ", which this %s lacks; write a profile with a current karena",
			   profile->is_trace ? "trace" : "profile");
	if (input->error)
		return;
	prepare_stacks(analysis, profile);
	for (enum tree_direction direction = 0;
	     direction < TREE_DIRECTION_COUNT && analysis->options->has_call_trees; direction++)
		analysis->trees[direction] = call_tree_build(&analysis->table, profile, direction);
}

/* site_get_frames() that advances @iterator past the last frame of the site. */
static size_t read_site_frames(const struct analysis *analysis, struct stack_iterator *iterator,
			       struct frame frames[static MAX_STACK_DEPTH])
{
	const struct stack_table *table = &analysis->table;
	/* In a trace, the address of the only call already names the outer frame's object. */
	size_t max_depth = analysis->current.is_trace ? 1 : analysis->options->depth, depth = 0;
	bool has_program_frame = false; /* a stack without one is shown as it is */
	const struct frame *frame;

	while (depth < max_depth && (frame = stack_next_caller(table, iterator))) {
		bool is_skippable = analysis->is_skippable[frame - table->frames.at];

		has_program_frame |= !is_skippable;
		if (!is_skippable || !has_program_frame)
			frames[depth++] = *frame;
	}
	return depth;
}

size_t site_get_frames(const struct analysis *analysis, const struct stack *stack,
		       struct frame frames[static MAX_STACK_DEPTH])
{
	struct stack_iterator iterator = stack_iterate_callers(&analysis->table, stack);

	return read_site_frames(analysis, &iterator, frames);
}

/* A cut can fall within a location, so these stacks are no longer for stack_iterate_callees(). */
static void cut_stacks_to_sites(struct analysis *analysis)
{
	struct stack_table *table = &analysis->table;
	struct frame frames[MAX_STACK_DEPTH];
	varint_array encoded = { 0 };

	/* The sentinel of stack_table_init(). */
	varint_append(&encoded, 0);
	stack_move(table, &table->unknown_stack, &encoded);
	for (size_t i = 0; i < analysis->current.samples.count; i++) {
		struct stack *stack = &analysis->current.samples.at[i].stack;
		struct stack_iterator iterator = stack_iterate_callers(table, stack);

		read_site_frames(analysis, &iterator, frames);
		stack->depth -= iterator.left_in_stack;
		stack->end = iterator.position - table->encoded.at;
		stack_move(table, stack, &encoded);
	}
	free(table->encoded.at);
	table->encoded = encoded;
}

void analysis_read_base(struct analysis *analysis, struct input *input)
{
	struct profile *base = &analysis->base;

	cut_stacks_to_sites(analysis);
	read_profile(analysis, base, input);
	if (base->is_trace != analysis->current.is_trace)
		input_fail(input, "--base compares two profiles or two traces, not one of each");
	if (input->error)
		return;
	prepare_stacks(analysis, base);
	for (size_t i = 0; i < base->samples.count; i++)
		base->samples.at[i].is_base = true;
	for (enum tree_direction direction = 0; direction < TREE_DIRECTION_COUNT; direction++)
		call_tree_add_base(&analysis->trees[direction], &analysis->table, base);
}

struct growth analysis_get_growth(const struct analysis *analysis, const struct totals *totals)
{
	struct growth growth = estimate_growth(&analysis->base, &analysis->current, totals);

	if (!analysis_has_error_bounds(analysis))
		growth = (struct growth){ .bytes = growth.bytes, .is_significant = growth.bytes };
	return growth;
}
