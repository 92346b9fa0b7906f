// SPDX-License-Identifier: MIT
#include "cli/trend.h"

#include <langinfo.h>
#include <stdlib.h>
#include <string.h>

#include "cli/text.h"

#define LEVEL_COUNT 8
/* The full height is at least this fraction of the maximum, so that noise stays flat. */
#define MIN_RANGE_DIVISOR 8

void trends_update(struct snapshot *snapshot, struct snapshot *previous, uint64_t elapsed_ms)
{
	if (previous->rows.count)
		qsort(previous->rows.at, previous->rows.count, sizeof(struct row),
		      compare_identities);
	for (size_t i = 0; i < snapshot->rows.count; i++) {
		struct row *row = &snapshot->rows.at[i];
		const struct row *old =
			previous->rows.count ? bsearch(row, previous->rows.at, previous->rows.count,
						       sizeof(*row), compare_identities) :
					       NULL;
		struct trend *trend = row->trend = allocated(calloc(1, sizeof(*trend)));

		trend->resident_bytes[0] = row->values[METRIC_RESIDENT];
		trend->count = old ? min_size(old->trend->count + 1, MAX_TREND_WIDTH) : 1;
		for (size_t age = 1; old && age < trend->count; age++)
			trend->resident_bytes[age] = old->trend->resident_bytes[age - 1];
		for (int metric = 0; old && metric < METRIC_COUNT; metric++)
			trend->rates[metric] =
				((double)row->values[metric] - (double)old->values[metric]) * 1000 /
				(double)max_size(elapsed_ms, 1);
	}
}

void trend_print(FILE *out, const struct trend *trend, size_t width)
{
	static const char *const blocks[LEVEL_COUNT] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const ascii[LEVEL_COUNT] = { "_", ".", ",", "-", "=", "+", "*", "#" };
	const char *const *levels = strcmp(nl_langinfo(CODESET), "UTF-8") ? ascii : blocks;
	size_t count = min_size(trend->count, width), low = SIZE_MAX, high = 0, range;

	for (size_t age = 0; age < count; age++) {
		low = min_size(low, trend->resident_bytes[age]);
		high = max_size(high, trend->resident_bytes[age]);
	}
	range = max_size(high - low, high / MIN_RANGE_DIVISOR) + 1;
	fprintf(out, "%*s", (int)(width - count), "");
	while (count--)
		fputs(levels[(trend->resident_bytes[count] - low) * LEVEL_COUNT / range], out);
}
