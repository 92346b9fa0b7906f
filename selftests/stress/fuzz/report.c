// SPDX-License-Identifier: MIT
/* Reads a file and prints the reports in each format. Whatever is accepted must add up. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/report/print.h"
#include "cli/text.h"
#include "stress/fuzz/fuzz.h"

const char *file_holding(const u8 *data, size_t bytes)
{
	static char *path;
	static int fd;

	if (!path) {
		fd = memfd_create("input", 0);
		path = format_text("/proc/self/fd/%d", fd);
	}
	if (ftruncate(fd, 0) || pwrite(fd, data, bytes, 0) != (ssize_t)bytes)
		abort();
	return path;
}

static void check_totals(const struct profile *profile)
{
	struct counters sum = { 0 };

	for (size_t i = 0; i < profile->samples.count; i++) {
		assert(profile->samples.at[i].stack.depth);
		counters_add(&sum, &profile->samples.at[i].counters);
	}
	assert(!memcmp(sum.values, profile->total.values, sizeof(sum.values)));
}

static bool read_file(struct analysis *analysis, const char *path,
		      void (*read_input)(struct analysis *analysis, struct input *input))
{
	struct input input;
	bool is_valid;

	input_open(&input, path);
	read_input(analysis, &input);
	is_valid = !input.error;
	input_close(&input);
	return is_valid;
}

/* The input's length selects the kind of report. A comparison is of the file with itself. */
void report_on(const u8 *data, size_t bytes)
{
	struct report_options options = { .kind = bytes % (REPORT_COMPARISON + 1),
					  .top = 3,
					  .depth = 4,
					  .has_call_trees = true };
	const char *path = file_holding(data, bytes);
	struct analysis analysis;

	analysis_init(&analysis, &options);
	if (read_file(&analysis, path, analysis_read_current) &&
	    (options.kind != REPORT_COMPARISON || read_file(&analysis, path, analysis_read_base))) {
		check_totals(&analysis.current);
		report_print_text(&analysis);
		report_print_json(&analysis);
		report_print_html(&analysis);
	}
	analysis_free(&analysis);
}
