/* SPDX-License-Identifier: MIT */
/* Decodes a pprof file into flat tables, whose ids and string indexes are not yet validated. */
#ifndef KARENA_CLI_REPORT_PPROF_DECODER_H
#define KARENA_CLI_REPORT_PPROF_DECODER_H

#include "cli/input.h"
#include "cli/report/stack_table.h"

/* Over all stacks. It bounds the time of a report, as a few bytes can encode a deep stack. */
#define PPROF_MAX_FRAMES (256 * MIB)

struct pprof_value_type {
	u64 name_index, unit_index;
};

struct pprof_mapping {
	u64 path_index;
	u64 bias; /* an address minus its offset in the file */
};

struct pprof_function {
	u64 name_index, symbol_index, file_index;
};

struct pprof_line {
	u64 function_id, number;
};

struct pprof_location {
	u64 mapping_id, address;
	u32 first_line, line_count; /* in pprof_file.lines */
	bool is_defined; /* false if only a sample has mentioned its id */
};

struct pprof_file {
	struct input *input;
	struct stack_table *table;
	size_t frame_count; /* see pprof_count_frames() */

	ARRAY_OF(char) string_bytes;
	ARRAY_OF(u32) string_offsets;
	ARRAY_OF(u64) comment_indexes;
	ARRAY_OF(struct pprof_value_type) sample_types;
	struct pprof_value_type period_type;
	u64 period, start_ns, duration_ns;

	ARRAY_OF(struct pprof_mapping) mappings;
	ARRAY_OF(struct pprof_function) functions;
	ARRAY_OF(struct pprof_line) lines;
	/* The stacks refer to location i as table->locations.count + i: append them in order. */
	ARRAY_OF(struct pprof_location) locations;
	struct map mapping_ids, function_ids, location_ids; /* each to an index plus 1 */

	/*
	 * For each sample: the length of its stack in table->encoded; the number of values, and
	 * each value; the number of labels, and the key index and number of each.
	 */
	varint_array samples;
	size_t sample_count;
	size_t first_stack_offset; /* in table->encoded */
};

/* Reads all of @input, or sets its error. Appends the stacks to table->encoded. */
void pprof_decode(struct pprof_file *file, struct stack_table *table, struct input *input);
void pprof_free(struct pprof_file *file);

/* Returns "", and sets the input's error, if @index is out of range. */
const char *pprof_get_string(const struct pprof_file *file, u64 index);

/* Each sets the input's error and returns false. */
bool pprof_fail_malformed(const struct pprof_file *file, const char *problem);
bool pprof_fail_limit(const struct pprof_file *file, const char *problem);

/* Counts @count more frames against PPROF_MAX_FRAMES. */
bool pprof_count_frames(struct pprof_file *file, size_t count);

#endif /* KARENA_CLI_REPORT_PPROF_DECODER_H */
