// SPDX-License-Identifier: MIT
/* karena report. Nothing is printed until every file has been read. */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/capture/watcher.h"
#include "cli/command.h"
#include "cli/report/print.h"

#define DEFAULT_TOP 5
#define DEFAULT_HTML_TOP 20
#define DEFAULT_DEPTH 4

struct arguments {
	struct report_options options;
	const char *path, *base_path;
	bool fragmentation, html, json;
};

static size_t parse_count(const char *option, const char *text)
{
	int count = parse_positive(text);

	if (!count)
		usage_error("%s takes a positive number, not '%s'", option, text);
	return count;
}

static void apply_option(struct arguments *arguments, int option)
{
	struct report_options *options = &arguments->options;

	arguments->fragmentation |= option == 'f';
	arguments->html |= option == 'H';
	arguments->json |= option == 'j';
	options->all_frames |= option == 'a';
	options->full_names |= option == 'n';
	if (option == 'b')
		arguments->base_path = optarg;
	if (option == 't')
		options->top = parse_count("--top", optarg);
	if (option == 'd')
		options->depth = parse_count("--depth", optarg);
	if (option == 's')
		*array_add(&options->skip_patterns) = optarg;
}

static void check_arguments(const struct arguments *arguments)
{
	if (!arguments->path)
		usage_error(arguments->base_path ? "--base takes two files: OLD and NEW" :
						   "no file given");
	if (arguments->base_path && arguments->fragmentation)
		usage_error("give either --base or --fragmentation");
	if (arguments->html && arguments->json)
		usage_error("give either --html or --json");
	if (arguments->base_path && !strcmp(arguments->base_path, "-") &&
	    !strcmp(arguments->path, "-"))
		usage_error("only one file can be standard input");
	if (arguments->html && isatty(STDOUT_FILENO))
		usage_error("the page goes to standard output: add '> report.html'");
}

static void parse_arguments(struct arguments *arguments, int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "fragmentation", no_argument, NULL, 'f' },
		{ "base", required_argument, NULL, 'b' },
		{ "html", no_argument, NULL, 'H' },
		{ "json", no_argument, NULL, 'j' },
		{ "top", required_argument, NULL, 't' },
		{ "depth", required_argument, NULL, 'd' },
		{ "skip", required_argument, NULL, 's' },
		{ "all-frames", no_argument, NULL, 'a' },
		{ "full-names", no_argument, NULL, 'n' },
		END_OF_OPTIONS,
	};
	struct report_options *options = &arguments->options;

	*arguments = (struct arguments){ .options.depth = DEFAULT_DEPTH };
	for (int option; (option = next_option(argc, argv, long_options)) != -1;)
		apply_option(arguments, option);
	arguments->path = optional_operand(argc, argv);
	check_arguments(arguments);
	options->has_call_trees = arguments->html;
	if (!options->top)
		options->top = arguments->html ? DEFAULT_HTML_TOP : DEFAULT_TOP;
	if (arguments->fragmentation)
		options->kind = REPORT_FRAGMENTATION;
	if (arguments->base_path)
		options->kind = REPORT_COMPARISON;
}

static void read_file(struct analysis *analysis, const char *path,
		      void (*read_input)(struct analysis *analysis, struct input *input))
{
	struct input input;

	watcher_wait_for_file(path);
	input_open(&input, path);
	read_input(analysis, &input);
	input_check(&input);
	input_close(&input);
}

static void print_warning(const struct profile *profile)
{
	if (profile->warning)
		warnx("%s: %s", profile->name, profile->warning);
}

/* Two runs of `karena profile` give such files, in which a steady leak has not grown. */
static void warn_of_separate_sessions(const struct profile *base, const struct profile *current)
{
	if (is_same_process(base, current) && !is_same_session(base, current) &&
	    current->start_ms >= base->start_ms + base->duration)
		warnx("sampling restarted after %s, so %s lacks the older blocks; to measure growth, "
		      "use `karena set PID sample=128K` and `karena dump PID -o FILE` twice",
		      base->name, current->name);
}

static int report_main(int argc, char **argv)
{
	struct arguments arguments;
	struct analysis analysis;

	parse_arguments(&arguments, argc, argv);
	analysis_init(&analysis, &arguments.options);
	read_file(&analysis, arguments.path, analysis_read_current);
	if (arguments.base_path)
		read_file(&analysis, arguments.base_path, analysis_read_base);
	print_warning(&analysis.base);
	print_warning(&analysis.current);
	warn_of_separate_sessions(&analysis.base, &analysis.current);
	if (analysis.has_demangler_timed_out)
		warnx("%s: a symbol takes too long to demangle; it and some others stay mangled",
		      analysis.current.name);
	if (arguments.html)
		report_print_html(&analysis);
	else if (arguments.json)
		report_print_json(&analysis);
	else
		report_print_text(&analysis);
	analysis_free(&analysis);
	free(arguments.options.skip_patterns.at);
	return EXIT_SUCCESS;
}

const struct command report_command = {
	.name = "report",
	.arguments = "[--fragmentation | --base OLD] [--html | --json] [OPTION...] FILE",
	.summary = "Summarize or compare heap profiles and allocation traces",
	.details = "  --fragmentation  rank sites by the free bytes that their live blocks pin\n"
		   "  --base OLD       rank sites by their growth from the file OLD to FILE\n"
		   "  --html           print one self-contained page with a flame graph\n"
		   "  --json           print one JSON object\n"
		   "  --top N          list N sites in each ranking, not 5 (20 on a page)\n"
		   "  --depth N        identify a site by N frames, not 4\n"
		   "  --skip PATTERN   also skip matching functions, like allocators; repeatable\n"
		   "  --all-frames     keep the frames of allocators, wrappers and containers\n"
		   "  --full-names     keep template arguments, parameters and return types\n"
		   "\nFILE is a pprof heap profile of any tool, or an mtrace file. It may be\n"
		   "compressed with gzip; - is standard input.\n",
	.main = report_main,
};
