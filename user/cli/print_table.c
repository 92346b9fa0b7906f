// SPDX-License-Identifier: MIT
/* A snapshot as a table for people. It fits in 80 columns, as far as names allow. */
#include <inttypes.h>

#include "cli/print.h"
#include "cli/text.h"
#include "cli/trend.h"

#define ID_COLUMN "%7"
#define VALUE_COLUMN " %8"

struct table {
	FILE *out;
	const struct snapshot *snapshot;
	size_t trend_width;
};

/* The address space and the number of arenas seldom matter; only `stats PID` shows them. */
static bool is_shown(const struct table *table, enum metric metric)
{
	bool is_detailed = table->snapshot->has_classes && !table->trend_width;

	return snapshot_has(table->snapshot, metric) &&
	       metric < (is_detailed ? MODULE_METRIC_COUNT : METRIC_MAPPED);
}

static void print_value(FILE *out, enum metric metric, uint64_t value)
{
	if (metric == METRIC_ARENAS)
		fprintf(out, VALUE_COLUMN PRIu64, value);
	else
		fprintf(out, VALUE_COLUMN "s", size_text(value).text);
}

static void print_rate(FILE *out, double rate)
{
	struct size_text size = size_text((uint64_t)(rate < 0 ? -rate : rate));
	char text[sizeof(size.text) + 1] = "0";

	if (rate <= -1 || rate >= 1)
		snprintf(text, sizeof(text), "%c%s", rate < 0 ? '-' : '+', size.text);
	fprintf(out, " %7s", text);
}

static void print_headings(const struct table *table)
{
	bool by_cgroup = table->snapshot->by_cgroup;

	fprintf(table->out, ID_COLUMN "s", by_cgroup ? "PROCS" : "PID");
	for (int i = 0; i < METRIC_COUNT; i++)
		if (is_shown(table, i))
			fprintf(table->out, VALUE_COLUMN "s", metrics[i].heading);
	if (table->trend_width)
		fprintf(table->out, " %7s %*s", "LIVE/s", (int)table->trend_width, "TREND");
	fprintf(table->out, " %s\n", by_cgroup ? "CGROUP" : "NAME");
}

static void print_sums(const struct table *table)
{
	fprintf(table->out, ID_COLUMN "s", "all");
	for (int i = 0; i < METRIC_PEAK; i++)
		print_value(table->out, i, snapshot_sum(table->snapshot, i));
	fputc('\n', table->out);
}

static void print_row(const struct table *table, const struct row *row)
{
	bool by_cgroup = table->snapshot->by_cgroup;
	FILE *out = table->out;

	fprintf(out, ID_COLUMN "u", by_cgroup ? row->processes : (unsigned int)row->pid);
	for (int i = 0; i < METRIC_COUNT; i++)
		if (is_shown(table, i))
			print_value(out, i, row->values[i]);
	if (table->trend_width) {
		print_rate(out, row->trend->rates[METRIC_LIVE]);
		fputc(' ', out);
		trend_print(out, row->trend, table->trend_width);
	}
	fputc(' ', out);
	print_visible(out, by_cgroup ? row->cgroup : row->name);
	fputc('\n', out);
}

static void print_rates(FILE *out, const struct trend *trend)
{
	fprintf(out, ID_COLUMN "s", "per s");
	for (int i = 0; i < METRIC_PEAK; i++) {
		fputc(' ', out);
		print_rate(out, trend->rates[i]);
	}
	fputc('\n', out);
}

static void print_split(FILE *out, const struct row *row)
{
	fputc('\n', out);
	for (int i = MODULE_METRIC_COUNT; i < METRIC_COUNT; i++)
		fprintf(out, "%10s %7s  %s\n", metrics[i].heading, size_text(row->values[i]).text,
			metrics[i].meaning);
}

static void print_class(FILE *out, const struct size_class *class)
{
	/* Sizes of neighbouring classes could round to the same text. */
	if (class->class_bytes)
		fprintf(out, "%9" PRIu64, class->class_bytes);
	else
		fprintf(out, "%9s", "huge");
	fprintf(out, VALUE_COLUMN "s", size_text(class->live_bytes).text);
	fprintf(out, VALUE_COLUMN "s", size_text(class->held_bytes).text);
	if (class->held_bytes)
		fprintf(out, " %4.0f%%",
			100 * (double)class->live_bytes / (double)class->held_bytes);
	fputc('\n', out);
}

void print_table(FILE *out, const struct snapshot *snapshot, size_t trend_width)
{
	const struct table table = { out, snapshot, trend_width };

	print_headings(&table);
	if (snapshot->rows.count > 1)
		print_sums(&table);
	for (size_t i = 0; i < snapshot->rows.count; i++)
		print_row(&table, &snapshot->rows.at[i]);
	if (!snapshot->has_classes || !snapshot->rows.count)
		return;
	if (trend_width)
		print_rates(out, snapshot->rows.at->trend);
	if (snapshot->rows.at->has_split)
		print_split(out, snapshot->rows.at);
	fprintf(out, "\n%9s" VALUE_COLUMN "s" VALUE_COLUMN "s %5s\n", "CLASS", "LIVE", "HELD",
		"USED");
	for (size_t i = 0; i < snapshot->classes.count; i++)
		print_class(out, &snapshot->classes.at[i]);
}
