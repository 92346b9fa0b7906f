// SPDX-License-Identifier: MIT
/* The reports for a terminal: the summary, the fragmentation report and the comparison. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/report/print.h"
#include "cli/text.h"

#define CHART_COLUMNS 64
#define CHART_ROWS 6
#define BAR_COLUMNS 24
#define UNKNOWN_VALUE "-"

static const struct {
	const char *title, *column;
} metric_names[SITE_METRIC_COUNT] = {
	[SITE_PEAK] = { "at the peak", "peak" },
	[SITE_LIVE] = { "live at the end", "live" },
	[SITE_ALLOCATED] = { "allocated in all", "allocated" },
	[SITE_PINNED] = { "free but pinned", "pinned" },
};

struct cell {
	char text[24];
};

static double get_share(u64 part, u64 total)
{
	return total ? (double)part / (double)total : 0;
}

static struct cell format_value(const struct profile *profile, const struct counters *counters,
				enum site_metric metric, enum unit unit)
{
	u64 value = counters->values[metric][unit];
	struct cell cell = { UNKNOWN_VALUE };

	if (!profile->has_values[metric][unit])
		return cell;
	if (unit == UNIT_BYTES)
		snprintf(cell.text, sizeof(cell.text), "%s", size_text(value).text);
	else
		snprintf(cell.text, sizeof(cell.text), "%" PRIu64, value);
	return cell;
}

/* Like "+1.5M", or "~+1.5M" if that is within the sampling error. */
static struct cell format_growth(struct growth growth)
{
	const char *sign = growth.bytes > 0 ? "+" : growth.bytes < 0 ? "-" : "";
	struct cell cell;

	snprintf(cell.text, sizeof(cell.text), "%s%s%s",
		 growth.bytes && !growth.is_significant ? "~" : "", sign,
		 size_text(imaxabs(growth.bytes)).text);
	return cell;
}

static void print_heading(const struct profile *profile)
{
	print_visible(stdout, profile->name);
	fputs(": ", stdout);
	print_visible(stdout, profile->description);
	puts(profile->interval_bytes == 1 ? "" : "; the figures are estimates from samples");
}

static void print_total(const struct profile *profile, enum site_metric metric, const char *title)
{
	const u64 *total = profile->total.values[metric];

	if (!profile->has_values[metric][UNIT_BYTES])
		return;
	printf("%-16s %8s  %" PRIu64 " bytes", title, size_text(total[UNIT_BYTES]).text,
	       total[UNIT_BYTES]);
	if (profile->has_values[metric][UNIT_BLOCKS])
		printf(" in %" PRIu64 " block%s", total[UNIT_BLOCKS],
		       total[UNIT_BLOCKS] == 1 ? "" : "s");
	putchar('\n');
}

static void print_chart(const struct profile *profile, const struct series *series,
			const char *title)
{
	size_t count = series->bytes.count;
	u64 heights[CHART_COLUMNS] = { 0 }, maximum = 0;

	for (size_t column = 0; count && column < CHART_COLUMNS; column++) {
		size_t i = column * count / CHART_COLUMNS;

		do
			heights[column] = max_size(heights[column], series->bytes.at[i]);
		while (++i < (column + 1) * count / CHART_COLUMNS);
		maximum = max_size(maximum, heights[column]);
	}
	if (!maximum)
		return;
	printf("\n%s over %" PRIu64 " %s\n", title, profile->duration,
	       profile->is_trace ? "events" : "ms");
	for (int row = CHART_ROWS - 1; row >= 0; row--) {
		printf("%8s |", row == CHART_ROWS - 1 ? size_text(maximum).text : row ? "" : "0");
		for (size_t column = 0; column < CHART_COLUMNS; column++) {
			double fill = get_share(heights[column], maximum) * CHART_ROWS - row;

			putchar(fill > 0.5 ? '#' : fill > 0 ? '.' : ' ');
		}
		puts("|");
	}
}

/* Completes a row of which @column characters have been printed. */
static void print_site(const struct analysis *analysis, const struct site *site, int column)
{
	struct frame frames[MAX_STACK_DEPTH];
	size_t depth = site_get_frames(analysis, &site->stack, frames);

	for (size_t i = 0; i < depth; i++) {
		char *location = frame_format_location(&analysis->table, &frames[i]);

		if (i)
			printf("%*s  from ", column, "");
		print_visible(stdout, strings_get(&analysis->table.functions, frames[i].function));
		fputs(*location ? "  " : "", stdout);
		print_visible(stdout, location);
		putchar('\n');
		free(location);
	}
}

/* A row of pinned bytes also has the live bytes and blocks that pin them. */
static void print_ranking(const struct site_index *index, enum site_metric metric)
{
	const struct analysis *analysis = index->analysis;
	const struct profile *profile = &analysis->current;
	u64 total = profile->total.values[metric][UNIT_BYTES], unlisted = total;
	bool is_pinned = metric == SITE_PINNED;
	enum site_metric block_metric = is_pinned ? SITE_LIVE : metric;
	site_array sites;

	if (!total)
		return;
	sites = rank_sites_by_value(index, metric, UNIT_BYTES, analysis->options->top);
	if (is_pinned)
		printf("\nFree bytes that each site's live blocks pin\n%8s %6s %8s", "pinned",
		       "share", "live");
	else
		printf("\nLargest %s\n%8s %6s", metric_names[metric].title, "bytes", "share");
	printf(" %10s  allocated by\n", "blocks");
	for (size_t i = 0; i < sites.count; i++) {
		const struct counters *counters = &sites.at[i].totals.current;
		u64 bytes = counters->values[metric][UNIT_BYTES];
		int column =
			printf("%8s %5.1f%%", size_text(bytes).text, 100 * get_share(bytes, total));

		if (is_pinned)
			column +=
				printf(" %8s",
				       format_value(profile, counters, SITE_LIVE, UNIT_BYTES).text);
		column += printf(" %10s  ",
				 format_value(profile, counters, block_metric, UNIT_BLOCKS).text);
		print_site(analysis, &sites.at[i], column);
		unlisted -= bytes;
	}
	if (unlisted)
		printf("%8s %5.1f%%%s %10s  all others\n", size_text(unlisted).text,
		       100 * get_share(unlisted, total), is_pinned ? "         " : "", "");
	free(sites.at);
}

static void print_bar(double share)
{
	int columns = (int)(share * BAR_COLUMNS);

	fputs(columns ? "  " : "", stdout);
	while (columns--)
		putchar('#');
	putchar('\n');
}

static bool has_sizes(const struct profile *profile)
{
	for (size_t bucket = 0; bucket < SIZE_BUCKETS; bucket++)
		if (!counters_are_zero(&profile->sizes[bucket]))
			return true;
	return false;
}

/* The last column counts allocations or, where a profile has none, live blocks. */
static void print_summary_sizes(const struct profile *profile)
{
	bool has_allocations = profile->has_values[SITE_ALLOCATED][UNIT_BLOCKS];
	enum site_metric block_metric = has_allocations ? SITE_ALLOCATED : SITE_LIVE;

	if (!has_sizes(profile))
		return;
	printf("\nSizes\n%8s", "up to");
	for (size_t metric = 0; metric < SITE_PINNED; metric++)
		if (profile->has_values[metric][UNIT_BYTES])
			printf(" %10s", metric_names[metric].column);
	printf(" %12s\n", has_allocations ? "allocations" : "blocks");
	for (size_t bucket = 0; bucket < SIZE_BUCKETS; bucket++) {
		const struct counters *counters = &profile->sizes[bucket];

		if (counters_are_zero(counters))
			continue;
		printf("%8s", size_text(bucket_get_limit(bucket)).text);
		for (size_t metric = 0; metric < SITE_PINNED; metric++)
			if (profile->has_values[metric][UNIT_BYTES])
				printf(" %10s",
				       size_text(counters->values[metric][UNIT_BYTES]).text);
		printf(" %12s", format_value(profile, counters, block_metric, UNIT_BLOCKS).text);
		print_bar(get_share(counters->values[block_metric][UNIT_BLOCKS],
				    profile->total.values[block_metric][UNIT_BLOCKS]));
	}
}

static void print_summary(const struct site_index *index)
{
	const struct profile *profile = &index->analysis->current;

	print_heading(profile);
	putchar('\n');
	for (size_t metric = 0; metric < SITE_METRIC_COUNT; metric++)
		print_total(profile, metric, metric_names[metric].title);
	print_chart(profile, &profile->live_series, "Memory");
	print_chart(profile, &profile->rss_series, "RSS");
	for (size_t metric = 0; metric < SITE_PINNED; metric++)
		print_ranking(index, metric);
	print_summary_sizes(profile);
}

static void print_pinned_sizes(const struct profile *profile)
{
	if (!has_sizes(profile))
		return;
	printf("\nSizes\n%8s %10s %10s\n", "up to", "pinned", "live");
	for (size_t bucket = 0; bucket < SIZE_BUCKETS; bucket++) {
		const struct counters *counters = &profile->sizes[bucket];
		u64 pinned_bytes = counters->values[SITE_PINNED][UNIT_BYTES];

		if (!pinned_bytes)
			continue;
		printf("%8s %10s %10s", size_text(bucket_get_limit(bucket)).text,
		       size_text(pinned_bytes).text,
		       format_value(profile, counters, SITE_LIVE, UNIT_BYTES).text);
		print_bar(get_share(pinned_bytes, profile->total.values[SITE_PINNED][UNIT_BYTES]));
	}
}

static void print_fragmentation(const struct site_index *index)
{
	const struct profile *profile = &index->analysis->current;
	const struct series *rss = &profile->rss_series;

	print_heading(profile);
	putchar('\n');
	print_total(profile, SITE_PINNED, metric_names[SITE_PINNED].title);
	print_total(profile, SITE_LIVE, metric_names[SITE_LIVE].title);
	if (rss->bytes.count)
		printf("%-16s %8s\n", "RSS at the end",
		       size_text(rss->bytes.at[rss->bytes.count - 1]).text);
	if (!profile->total.values[SITE_PINNED][UNIT_BYTES]) {
		puts("\nNo sampled block pins any free memory.");
		return;
	}
	print_ranking(index, SITE_PINNED);
	print_pinned_sizes(profile);
}

static void print_growth_ranking(const struct site_index *index, int sign, const char *title)
{
	const struct analysis *analysis = index->analysis;
	site_array sites = rank_sites_by_growth(index, sign, analysis->options->top);

	if (sites.count)
		printf("\nLargest %s\n%9s %8s %8s %8s  allocated by\n", title, "change", "error",
		       "before", "after");
	else if (sign > 0)
		puts("\nNo site has grown.");
	for (size_t i = 0; i < sites.count; i++) {
		const struct totals *totals = &sites.at[i].totals;
		struct growth growth = analysis_get_growth(analysis, totals);
		struct size_text error = size_text(growth.error_bytes);
		int column =
			printf("%9s %8s %8s %8s  ", format_growth(growth).text,
			       analysis_has_error_bounds(analysis) ? error.text : UNKNOWN_VALUE,
			       size_text(totals->base.values[SITE_LIVE][UNIT_BYTES]).text,
			       size_text(totals->current.values[SITE_LIVE][UNIT_BYTES]).text);

		print_site(analysis, &sites.at[i], column);
	}
	free(sites.at);
}

static void print_comparison(const struct site_index *index)
{
	const struct analysis *analysis = index->analysis;
	struct totals totals = analysis_get_totals(analysis);
	struct growth growth = analysis_get_growth(analysis, &totals);

	print_heading(&analysis->base);
	print_heading(&analysis->current);
	putchar('\n');
	print_total(&analysis->base, SITE_LIVE, "live before");
	print_total(&analysis->current, SITE_LIVE, "live after");
	printf("%-15s %9s  %" PRId64 " bytes", "change", format_growth(growth).text, growth.bytes);
	if (growth.error_bytes)
		printf(", with an error of %s", size_text(growth.error_bytes).text);
	putchar('\n');
	print_growth_ranking(index, 1, "growth");
	print_growth_ranking(index, -1, "shrinkage");
	if (!analysis_has_error_bounds(analysis))
		puts("\nThe sampling error is unknown: a profile does not state its interval.");
	else if (analysis->current.interval_bytes > 1 || analysis->base.interval_bytes > 1)
		puts("\n~ marks a change within the sampling error: three standard errors.");
}

void report_print_text(const struct analysis *analysis)
{
	static void (*const printers[])(const struct site_index *index) = {
		[REPORT_SUMMARY] = print_summary,
		[REPORT_FRAGMENTATION] = print_fragmentation,
		[REPORT_COMPARISON] = print_comparison,
	};
	struct site_index index;

	site_index_build(&index, analysis);
	printers[analysis->options->kind](&index);
	site_index_free(&index);
}
