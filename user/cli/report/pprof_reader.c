// SPDX-License-Identifier: MIT
/* Interprets a pprof heap profile, of karena or another tool: its comments, types and samples. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report/pprof_frames.h"
#include "cli/report/profile.h"
#include "cli/report/sampling_error.h"
#include "cli/text.h"

#define NS_PER_MS 1000000
#define NO_COLUMN SIZE_MAX
#define MAX_TYPE_NAME_BYTES 64

static const struct known_type {
	const char *name;
	enum site_metric metric;
	enum unit unit;
} known_types[] = {
	{ "peak_space", SITE_PEAK, UNIT_BYTES },
	{ "peak_objects", SITE_PEAK, UNIT_BLOCKS },
	{ "inuse_space", SITE_LIVE, UNIT_BYTES },
	{ "inuse_objects", SITE_LIVE, UNIT_BLOCKS },
	{ "alloc_space", SITE_ALLOCATED, UNIT_BYTES },
	{ "alloc_objects", SITE_ALLOCATED, UNIT_BLOCKS },
	{ SAMPLE_TYPE_PINNED, SITE_PINNED, UNIT_BYTES },
	/* TCMalloc's names, and pprof's for a converted profile that has only live blocks. */
	{ "space", SITE_LIVE, UNIT_BYTES },
	{ "objects", SITE_LIVE, UNIT_BLOCKS },
};

struct reader {
	struct profile *profile;
	struct pprof_file file;
	u64 version; /* 0 in another tool's profile */
	size_t process_count, timeline_count;
	ARRAY_OF(const struct known_type *) column_types; /* null for an unknown type */
	size_t sample_count_column; /* of SAMPLE_TYPE_LIVE_SAMPLES */
};

static bool parse_decimal(const char **text, u64 *number)
{
	char *end;

	*text += **text == ' ';
	if (!isdigit((u8)(*text)[0]))
		return false;
	errno = 0;
	*number = strtoull(*text, &end, 10);
	*text = end;
	return !errno;
}

static void parse_series(struct reader *reader, const char *text, struct series *series)
{
	series->bytes.count = 0;
	if (!parse_decimal(&text, &series->step) || !series->step)
		pprof_fail_malformed(&reader->file, "a timeline has no step");
	for (u64 bytes; parse_decimal(&text, &bytes);)
		*array_add(&series->bytes) = bytes;
	if (*text)
		pprof_fail_malformed(&reader->file, "a timeline is not a list of numbers");
}

/* A point of 0 means that RSS was not read in that step. */
static void fill_rss_gaps(struct series *rss)
{
	for (size_t i = 1; i < rss->bytes.count; i++)
		if (!rss->bytes.at[i])
			rss->bytes.at[i] = rss->bytes.at[i - 1];
}

static const char *skip_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static void parse_comment(struct reader *reader, const char *comment)
{
	struct profile *profile = reader->profile;
	const char *rest;
	u64 version;

	if ((rest = skip_prefix(comment, COMMENT_VERSION)) && parse_decimal(&rest, &version)) {
		reader->version = max_size(reader->version, version);
	} else if ((rest = skip_prefix(comment, COMMENT_PROCESS))) {
		reader->process_count++;
		free(profile->process);
		profile->process = allocated(strndup(rest, MAX_NAME_BYTES));
	} else if ((rest = skip_prefix(comment, COMMENT_TIMELINE))) {
		reader->timeline_count++;
		parse_series(reader, rest, &profile->live_series);
	} else if ((rest = skip_prefix(comment, COMMENT_RSS))) {
		parse_series(reader, rest, &profile->rss_series);
		fill_rss_gaps(&profile->rss_series);
	}
}

static void read_comments(struct reader *reader)
{
	const struct pprof_file *file = &reader->file;
	struct map seen = { 0 };

	for (size_t i = 0; i < file->comment_indexes.count; i++) {
		u64 index = file->comment_indexes.at[i];

		if (!map_get(&seen, index))
			parse_comment(reader, pprof_get_string(file, index));
		map_set(&seen, index, true);
	}
	map_free(&seen);
	if (reader->version > PROFILE_VERSION)
		input_fail(file->input, "a profile of version %" PRIu64 " needs a newer karena",
			   reader->version);
}

static void read_sample_type(struct reader *reader, struct pprof_value_type type)
{
	const char *name = pprof_get_string(&reader->file, type.name_index);
	const char *unit = pprof_get_string(&reader->file, type.unit_index);
	const struct known_type *known = NULL;

	if (!strcmp(name, SAMPLE_TYPE_LIVE_SAMPLES))
		reader->sample_count_column = reader->column_types.count;
	for (size_t i = 0; i < ARRAY_SIZE(known_types); i++)
		if (!strcmp(name, known_types[i].name))
			known = &known_types[i];
	*array_add(&reader->column_types) = known;
	if (!known)
		return;
	reader->profile->has_values[known->metric][known->unit] = true;
	if (known->unit == UNIT_BYTES && *unit && strcmp(unit, "bytes") != 0)
		input_fail(reader->file.input, "sample type %s is in %.*s, not in bytes", name,
			   MAX_TYPE_NAME_BYTES, unit);
}

/* A file that is truncated between two fields is still a valid protocol buffer. */
static void check_completeness(const struct reader *reader)
{
	const struct pprof_file *file = &reader->file;

	if (!file->sample_types.count)
		pprof_fail_malformed(file, "it has no sample types");
	if (reader->version)
		return;
	/* Only karena writes this type, and it writes the version last. */
	if (reader->profile->has_values[SITE_PEAK][UNIT_BYTES])
		pprof_fail_malformed(file, "it has no version comment");
	if (!file->sample_count && !input_is_compressed(file->input))
		pprof_fail_malformed(file, "it has no samples");
}

static void check_is_heap_profile(const struct reader *reader)
{
	const struct pprof_file *file = &reader->file;
	struct pprof_value_type last;

	for (size_t metric = 0; metric < SITE_METRIC_COUNT; metric++)
		if (reader->profile->has_values[metric][UNIT_BYTES])
			return;
	if (!file->sample_types.count)
		return;
	/* The last type is the one that pprof shows by default. */
	last = file->sample_types.at[file->sample_types.count - 1];
	input_fail(file->input,
		   "a pprof profile of %.*s/%.*s is not a heap profile: it has neither "
		   "inuse_space nor alloc_space",
		   MAX_TYPE_NAME_BYTES, pprof_get_string(file, last.name_index),
		   MAX_TYPE_NAME_BYTES, pprof_get_string(file, last.unit_index));
}

static void read_metadata(struct reader *reader)
{
	const struct pprof_file *file = &reader->file;
	struct profile *profile = reader->profile;

	if (!strcmp(pprof_get_string(file, file->period_type.unit_index), "bytes"))
		profile->interval_bytes = file->period;
	/* pprof concatenates the comments of the profiles that it merges. */
	if (reader->process_count > 1 || reader->timeline_count > 1) {
		profile->description = format_text("merged profiles");
		profile->live_series.bytes.count = profile->rss_series.bytes.count = 0;
		free(profile->process);
		profile->process = NULL;
		return;
	}
	profile->start_ms = file->start_ns / NS_PER_MS;
	profile->duration = file->duration_ns / NS_PER_MS;
	profile->description = profile->process ?
				       format_text("profile of process %s", profile->process) :
				       format_text("pprof heap profile");
}

static struct stack read_stack(struct reader *reader, size_t offset, size_t bytes)
{
	const struct stack_table *table = reader->file.table;
	const u8 *position = table->encoded.at + offset, *end = position + bytes;
	size_t depth = 0;

	if (!bytes)
		return table->unknown_stack;
	while (position < end)
		depth += table->locations.at[varint_read(&position)].frame_count;
	if (depth > MAX_STACK_DEPTH)
		pprof_fail_limit(&reader->file, "a stack has over 4096 frames");
	pprof_count_frames(&reader->file, depth);
	return (struct stack){ .begin = offset, .end = offset + bytes, .depth = depth };
}

/* Returns the unscaled number of live samples, or 0 if the profile does not record it. */
static u64 read_values(struct reader *reader, const u8 **position, struct counters *counters)
{
	u64 value_count = varint_read(position), live_sample_count = 0;

	if (value_count != reader->column_types.count)
		pprof_fail_malformed(&reader->file, "a sample has the wrong number of values");
	for (size_t column = 0; column < value_count; column++) {
		u64 value = varint_read(position);
		const struct known_type *type = column < reader->column_types.count ?
							reader->column_types.at[column] :
							NULL;

		if (column == reader->sample_count_column)
			live_sample_count = value;
		if (!type)
			continue;
		if (value > INT64_MAX)
			input_fail(reader->file.input,
				   "the profile has negative values, as a difference does; "
				   "compare its two sources with --base");
		counters->values[type->metric][type->unit] = value;
	}
	return live_sample_count;
}

/* Uses the size label, or else the mean size of the sample's blocks. */
static unsigned int read_size_bucket(struct reader *reader, const u8 **position,
				     const struct counters *counters)
{
	unsigned int bucket = NO_BUCKET;

	for (size_t metric = 0; metric < SITE_METRIC_COUNT; metric++) {
		const u64 *values = counters->values[metric];

		if (values[UNIT_BLOCKS])
			bucket = size_bucket(values[UNIT_BYTES] / values[UNIT_BLOCKS]);
	}
	for (u64 label_count = varint_read(position); label_count; label_count--) {
		u64 key_index = varint_read(position), number = varint_read(position);

		if (!strcmp(pprof_get_string(&reader->file, key_index), LABEL_SIZE))
			bucket = size_bucket(number);
	}
	return bucket;
}

static void read_samples(struct reader *reader)
{
	struct pprof_file *file = &reader->file;
	const u8 *position = file->samples.at;
	size_t stack_offset = file->first_stack_offset;

	/* The decoder counted locations; read_stack() counts their inlined frames too. */
	file->frame_count = 0;
	for (size_t i = 0; i < file->sample_count && !file->input->error; i++) {
		size_t stack_bytes = varint_read(&position);
		struct sample sample = { .stack = read_stack(reader, stack_offset, stack_bytes) };
		u64 live_sample_count = read_values(reader, &position, &sample.counters);
		unsigned int bucket = read_size_bucket(reader, &position, &sample.counters);

		sample.counters.live_variance = estimate_live_variance(
			reader->profile, &sample.counters, live_sample_count);
		if (!profile_add_sample(reader->profile, &sample, bucket))
			pprof_fail_malformed(file, "its totals overflow");
		stack_offset += stack_bytes;
	}
}

void profile_read_pprof(struct profile *profile, struct stack_table *table, struct input *input)
{
	struct reader reader = { .profile = profile, .sample_count_column = NO_COLUMN };

	pprof_decode(&reader.file, table, input);
	if (!input->error) {
		read_comments(&reader);
		for (size_t i = 0; i < reader.file.sample_types.count; i++)
			read_sample_type(&reader, reader.file.sample_types.at[i]);
		check_completeness(&reader);
		check_is_heap_profile(&reader);
		read_metadata(&reader);
		pprof_resolve_locations(&reader.file);
		read_samples(&reader);
	}
	free(reader.column_types.at);
	pprof_free(&reader.file);
}
