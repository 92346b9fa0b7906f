// SPDX-License-Identifier: MIT
/* Aggregates a trace. It has one caller for each block, so a stack is a function and its object. */
#include <stdlib.h>
#include <string.h>

#include "cli/report/profile.h"
#include "cli/text.h"
#include "cli/trace.h"

/* The blocks of one caller in one size bucket. */
struct trace_site {
	u32 caller;
	u32 bucket;
	struct tally tally;
};

struct aggregator {
	struct heap_total total;
	struct strings callers;
	ARRAY_OF(struct trace_site) sites;
	struct map site_indexes; /* each plus 1 */
	ARRAY_OF(u32) site_of_block;
};

static u32 intern_site(struct aggregator *aggregator, const struct trace_event *event)
{
	u32 caller = strings_add(&aggregator->callers, event->caller, event->caller_bytes);
	u32 bucket = size_bucket(event->bytes);
	u64 found = map_get(&aggregator->site_indexes, map_pair(caller, bucket));

	if (found)
		return found - 1;
	*array_add(&aggregator->sites) = (struct trace_site){ .caller = caller, .bucket = bucket };
	map_set(&aggregator->site_indexes, map_pair(caller, bucket), aggregator->sites.count);
	return aggregator->sites.count - 1;
}

static void count_event(struct aggregator *aggregator, const struct trace_event *event)
{
	u32 *site;

	while (event->block >= aggregator->site_of_block.count)
		*array_add(&aggregator->site_of_block) = 0;
	site = &aggregator->site_of_block.at[event->block];
	if (event->call != TRACE_ALLOC)
		tally_free(&aggregator->sites.at[*site].tally, &aggregator->total,
			   (struct amount){ 1, event->old_bytes });
	if (event->call != TRACE_FREE) {
		*site = intern_site(aggregator, event);
		tally_allocate(&aggregator->sites.at[*site].tally, &aggregator->total,
			       (struct amount){ 1, event->bytes });
	}
}

/* Removes "<open>PART<close>" from the end of @text, and returns PART; or null. */
static char *remove_suffix(char *text, char open, char close)
{
	char *start = strrchr(text, open), *end = text + strlen(text);

	if (!start || end[-1] != close)
		return NULL;
	*start = end[-1] = '\0';
	return start + 1;
}

static u32 intern_text(struct strings *strings, const char *text)
{
	return strings_add(strings, text, strlen(text));
}

static struct frame create_call_frame(struct stack_table *table, const char *object,
				      const char *symbol, const char *address)
{
	char *text = format_text("%s%s%s", basename(object), *object ? "+" : "", address);
	bool has_symbol = symbol && *symbol;
	struct frame frame = {
		.function = intern_text(&table->symbols, has_symbol ? symbol : text),
		.address = has_symbol ? intern_text(&table->strings, text) : NO_STRING,
	};

	free(text);
	return frame;
}

/* A caller is "OBJECT:(SYMBOL+OFFSET)[ADDRESS]", in which only the address is required. */
static struct stack parse_caller(struct stack_table *table, const char *caller)
{
	char *object = allocated(strdup(caller));
	const char *address = remove_suffix(object, '[', ']');
	char *symbol = remove_suffix(object, '(', ')');
	size_t object_bytes = strlen(object), depth = 0;
	struct frame frames[2];

	if (object_bytes && object[object_bytes - 1] == ':')
		object[object_bytes - 1] = '\0';
	if (symbol)
		symbol[strcspn(symbol, "+-")] = '\0';
	if (address)
		frames[depth++] = create_call_frame(table, object, symbol, address);
	if (*object)
		frames[depth++] =
			(struct frame){ .function = intern_text(&table->symbols, basename(object)),
					.file = intern_text(&table->strings, object) };
	free(object);
	return depth ? stack_table_add(table, frames, depth) : table->unknown_stack;
}

static bool add_site(struct profile *profile, const struct trace_site *site, struct stack stack)
{
	static const enum site_metric metrics[MEASURES] = {
		[MEASURE_ALLOCATED] = SITE_ALLOCATED,
		[MEASURE_LIVE] = SITE_LIVE,
		[MEASURE_PEAK] = SITE_PEAK,
	};
	struct sample sample = { .stack = stack };

	for (size_t i = 0; i < MEASURES; i++) {
		sample.counters.values[metrics[i]][UNIT_BYTES] = site->tally.of[i].bytes;
		sample.counters.values[metrics[i]][UNIT_BLOCKS] = site->tally.of[i].blocks;
	}
	return profile_add_sample(profile, &sample, site->bucket);
}

static void fill_profile(struct profile *profile, struct stack_table *table,
			 struct aggregator *aggregator, struct input *input)
{
	const struct timeline *timeline = &aggregator->total.timeline;

	for (size_t i = 0; i < aggregator->sites.count; i++) {
		struct trace_site *site = &aggregator->sites.at[i];
		const char *caller = strings_get(&aggregator->callers, site->caller);

		tally_settle(&site->tally, &aggregator->total);
		if (!add_site(profile, site, parse_caller(table, caller)))
			input_fail(input, "the trace allocates over 2^63 bytes");
	}
	profile->live_series.step = 1ULL << timeline->shift;
	for (size_t i = 0; i < timeline->count; i++)
		*array_add(&profile->live_series.bytes) = timeline->bytes[i];
	for (size_t metric = 0; metric < SITE_METRIC_COUNT; metric++)
		for (size_t unit = 0; unit < UNIT_COUNT; unit++)
			profile->has_values[metric][unit] = metric != SITE_PINNED;
}

void profile_read_trace(struct profile *profile, struct stack_table *table, struct input *input)
{
	struct aggregator aggregator = { 0 };
	struct trace_event event;
	struct trace trace;

	trace_open(&trace, input);
	while (trace_next(&trace, &event)) {
		total_advance(&aggregator.total, trace.events - 1);
		count_event(&aggregator, &event);
	}
	fill_profile(profile, table, &aggregator, input);
	profile->is_trace = true;
	profile->interval_bytes = 1;
	profile->duration = trace.events;
	profile->description = trace_summary(&trace);
	profile->warning = trace.warning;

	trace_close(&trace);
	strings_free(&aggregator.callers);
	map_free(&aggregator.site_indexes);
	free(aggregator.sites.at);
	free(aggregator.site_of_block.at);
}
