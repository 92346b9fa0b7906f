// SPDX-License-Identifier: MIT
/* The reports as JSON. docs/reports.md lists the keys, which are added to but never renamed. */
#include <stdlib.h>

#include "cli/json.h"
#include "cli/report/print.h"
#include "cli/text.h"

static const char *const metric_keys[SITE_METRIC_COUNT] = {
	[SITE_PEAK] = "peak",
	[SITE_LIVE] = "live",
	[SITE_ALLOCATED] = "allocated",
	[SITE_PINNED] = "pinned",
};

static void add_counters(struct json_object *object, const struct profile *profile,
			 const struct counters *counters)
{
	for (size_t metric = 0; metric < SITE_METRIC_COUNT; metric++) {
		const u64 *values = counters->values[metric];
		struct json_object *amount;

		if (!profile->has_values[metric][UNIT_BYTES])
			continue;
		amount = json_set(object, metric_keys[metric], json_object_new_object());
		json_set(amount, "bytes", json_create_number(values[UNIT_BYTES]));
		if (profile->has_values[metric][UNIT_BLOCKS])
			json_set(amount, "blocks", json_create_number(values[UNIT_BLOCKS]));
	}
}

static void add_totals(struct json_object *object, const struct analysis *analysis,
		       const struct totals *totals)
{
	struct json_object *change;
	struct growth growth;

	add_counters(object, &analysis->current, &totals->current);
	if (!analysis_is_comparison(analysis))
		return;
	add_counters(json_set(object, "base", json_object_new_object()), &analysis->base,
		     &totals->base);
	growth = analysis_get_growth(analysis, totals);
	change = json_set(object, "growth", json_object_new_object());
	json_set(change, "bytes", json_object_new_int64(growth.bytes));
	if (!analysis_has_error_bounds(analysis))
		return;
	json_set(change, "error_bytes", json_create_number(growth.error_bytes));
	json_set(change, "significant", json_object_new_boolean(growth.is_significant));
}

static void add_series(struct json_object *object, const char *key, const struct series *series)
{
	struct json_object *member, *points;

	if (!series->bytes.count)
		return;
	member = json_set(object, key, json_object_new_object());
	json_set(member, "step", json_create_number(series->step));
	points = json_set(member, "bytes", json_object_new_array());
	for (size_t i = 0; i < series->bytes.count; i++)
		json_append(points, json_create_number(series->bytes.at[i]));
}

static struct json_object *create_file(const struct profile *profile)
{
	struct json_object *file = allocated(json_object_new_object());

	json_set(file, "name", json_create_string(profile->name));
	json_set(file, "format", json_create_string(profile->is_trace ? "trace" : "pprof"));
	json_set(file, "description", json_create_string(profile->description));
	if (profile->warning)
		json_set(file, "warning", json_create_string(profile->warning));
	if (profile->interval_bytes)
		json_set(file, "interval_bytes", json_create_number(profile->interval_bytes));
	json_set(file, "time_unit", json_create_string(profile->is_trace ? "events" : "ms"));
	json_set(file, "duration", json_create_number(profile->duration));
	add_series(file, "timeline", &profile->live_series);
	add_series(file, "rss", &profile->rss_series);
	return file;
}

static void add_sizes(struct json_object *sizes, const struct analysis *analysis)
{
	for (size_t bucket = 0; bucket < SIZE_BUCKETS; bucket++) {
		struct totals totals = analysis_get_size_totals(analysis, bucket);
		struct json_object *row;

		if (counters_are_zero(&totals.current) && counters_are_zero(&totals.base))
			continue;
		row = json_append(sizes, json_object_new_object());
		json_set(row, "max_bytes", json_create_number(bucket_get_limit(bucket)));
		add_totals(row, analysis, &totals);
	}
}

struct json_object *report_create_document(const struct analysis *analysis)
{
	static const char *const kind_names[] = {
		[REPORT_SUMMARY] = "summary",
		[REPORT_FRAGMENTATION] = "fragmentation",
		[REPORT_COMPARISON] = "comparison",
	};
	struct json_object *document = allocated(json_object_new_object());
	struct totals totals = analysis_get_totals(analysis);

	json_set(document, "report", json_create_string(kind_names[analysis->options->kind]));
	json_set(document, "file", create_file(&analysis->current));
	if (analysis_is_comparison(analysis)) {
		json_set(document, "base_file", create_file(&analysis->base));
		json_set(document, "same_session",
			 json_object_new_boolean(
				 is_same_session(&analysis->base, &analysis->current)));
	}
	add_totals(json_set(document, "totals", json_object_new_object()), analysis, &totals);
	add_sizes(json_set(document, "sizes", json_object_new_array()), analysis);
	return document;
}

static void add_frames(struct json_object *array, const struct analysis *analysis,
		       const struct site *site)
{
	const struct stack_table *table = &analysis->table;
	struct frame frames[MAX_STACK_DEPTH];
	size_t depth = site_get_frames(analysis, &site->stack, frames);

	for (const struct frame *frame = frames; frame < frames + depth; frame++) {
		struct json_object *object = json_append(array, json_object_new_object());

		json_set(object, "function",
			 json_create_string(strings_get(&table->functions, frame->function)));
		if (frame->file != NO_STRING)
			json_set(object, "file",
				 json_create_string(strings_get(&table->strings, frame->file)));
		if (frame->file != NO_STRING && frame->line)
			json_set(object, "line", json_create_number(frame->line));
		if (frame->address != NO_STRING)
			json_set(object, "address",
				 json_create_string(strings_get(&table->strings, frame->address)));
	}
}

/* Frees @sites. */
static void add_ranking(struct json_object *rankings, const char *key,
			const struct analysis *analysis, site_array sites)
{
	struct json_object *ranking = json_set(rankings, key, json_object_new_array());

	for (size_t i = 0; i < sites.count; i++) {
		struct json_object *site = json_append(ranking, json_object_new_object());

		add_totals(site, analysis, &sites.at[i].totals);
		add_frames(json_set(site, "stack", json_object_new_array()), analysis,
			   &sites.at[i]);
	}
	free(sites.at);
}

void report_add_rankings(struct json_object *rankings, const struct site_index *index,
			 enum report_kind kind, enum unit unit, size_t limit)
{
	const struct analysis *analysis = index->analysis;

	if (kind == REPORT_COMPARISON) {
		add_ranking(rankings, "growth", analysis, rank_sites_by_growth(index, 1, limit));
		add_ranking(rankings, "shrinkage", analysis,
			    rank_sites_by_growth(index, -1, limit));
		return;
	}
	for (size_t metric = 0; metric < SITE_METRIC_COUNT; metric++)
		if (analysis->current.has_values[metric][unit] &&
		    (metric == SITE_PINNED) == (kind == REPORT_FRAGMENTATION))
			add_ranking(rankings, metric_keys[metric], analysis,
				    rank_sites_by_value(index, metric, unit, limit));
}

void report_print_json(const struct analysis *analysis)
{
	struct json_object *document = report_create_document(analysis);
	struct site_index index;

	site_index_build(&index, analysis);
	report_add_rankings(json_set(document, "rankings", json_object_new_object()), &index,
			    analysis->options->kind, UNIT_BYTES, analysis->options->top);
	site_index_free(&index);
	json_print_and_free(document, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED);
}
