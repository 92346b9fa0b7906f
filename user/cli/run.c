// SPDX-License-Identifier: MIT
/*
 * karena run. The tool becomes the program, which so has its pid, signals and exit status. To
 * collect findings it forks first: see cli/findings/supervisor.h.
 */
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/capture/watcher.h"
#include "cli/command.h"
#include "cli/duration.h"
#include "cli/findings/supervisor.h"
#include "cli/library.h"
#include "cli/program.h"
#include "cli/table.h"
#include "cli/text.h"

/* As in the shell. */
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127

#define MAX_EXIT_STATUS 255

static struct supervisor_config supervisor;
static bool has_checks, has_leak_check, has_suppressions;
static const char *profile_path, *profile_schedule_flag;

static void add_guard(const char *text)
{
	int blocks = parse_positive(text);
	char *option;

	if (!blocks)
		usage_error("--guard takes a number of blocks, not '%s'", text);
	option = format_text("guard=%d", blocks);
	library_add_option(option);
	free(option);
}

/* One kind of output would wipe another out, or cut the trace's mapping from under it. */
static void reserve_file(const char *key, const char *path)
{
	static struct strings paths;
	size_t earlier = paths.list.count;

	if (strings_add(&paths, path, strlen(path)) < earlier && strcmp(path, "/dev/null") != 0)
		usage_error("--%s needs a file of its own, not '%s' again", key, path);
}

static void add_file(const char *key, const char *path)
{
	reserve_file(key, path);
	library_add_path(key, path);
}

static void set_error_exitcode(const char *text)
{
	supervisor.error_exitcode = parse_positive(text);
	if (!supervisor.error_exitcode || supervisor.error_exitcode > MAX_EXIT_STATUS)
		usage_error("--error-exitcode takes a number from 1 to 255, not '%s'", text);
}

static void set_report_format(const char *name)
{
	if (!strcasecmp(name, "json"))
		supervisor.format = print_findings_json;
	else if (!strcasecmp(name, "sarif"))
		supervisor.format = print_findings_sarif;
	else if (!strcasecmp(name, "text"))
		supervisor.format = NULL;
	else
		usage_error("--report-format takes text, json or sarif, not '%s'", name);
}

static void add_suppressions(const char *path)
{
	if (has_suppressions)
		usage_error("--suppressions takes one file; concatenate them");
	has_suppressions = true;
	rule_counts_load(&supervisor.rules, path);
	library_add_input_path("suppressions", path);
}

/* A gate that checks nothing would pass in silence. */
static void apply_report_options(void)
{
	bool needs_supervisor = supervisor.error_exitcode || supervisor.format;

	if (needs_supervisor && !has_checks)
		usage_error(
			"--error-exitcode and --report-format need --check, --guard or --leaks");
	if (has_suppressions && !has_leak_check)
		usage_error("--suppressions needs --leaks");
	if (supervisor.report_path && !supervisor.format)
		library_add_path("log", supervisor.report_path);
	if (needs_supervisor)
		supervisor_fork(&supervisor);
}

static void add_profile_interval(const char *text)
{
	char *option =
		format_text("profile_interval=%u", parse_duration("--profile-interval", text));

	profile_schedule_flag = "--profile-interval";
	library_add_option(option);
	free(option);
}

static void apply_option(int option)
{
	has_checks |= option == 'c' || option == 'g' || option == 'l';
	has_leak_check |= option == 'l';
	switch (option) {
	case 's':
		return library_add_option("stats=1");
	case 'c':
		return library_add_option("check=1");
	case 'g':
		return add_guard(optarg ? optarg : "1");
	case 'l':
		return library_add_option("leaks=1");
	case 'o':
		supervisor.report_path = optarg;
		return reserve_file("log", optarg);
	case 'E':
		return set_error_exitcode(optarg);
	case 'F':
		return set_report_format(optarg);
	case 'S':
		return add_suppressions(optarg);
	case 'p':
		profile_path = optarg;
		return add_file("profile", optarg);
	case 'I':
		return add_profile_interval(optarg);
	case 'P':
		profile_schedule_flag = "--profile-peaks";
		return library_add_option("profile_peaks=1");
	case 't':
		return add_file("trace", optarg);
	default:
		return;
	}
}

static int run_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "stats", no_argument, NULL, 's' },
		{ "profile", required_argument, NULL, 'p' },
		{ "profile-interval", required_argument, NULL, 'I' },
		{ "profile-peaks", no_argument, NULL, 'P' },
		{ "trace", required_argument, NULL, 't' },
		{ "check", no_argument, NULL, 'c' },
		{ "guard", optional_argument, NULL, 'g' },
		{ "leaks", no_argument, NULL, 'l' },
		{ "log", required_argument, NULL, 'o' },
		{ "error-exitcode", required_argument, NULL, 'E' },
		{ "report-format", required_argument, NULL, 'F' },
		{ "suppressions", required_argument, NULL, 'S' },
		END_OF_OPTIONS,
	};

	for (int option; (option = next_leading_option(argc, argv, options)) != -1;)
		apply_option(option);
	if (optind == argc)
		usage_error("no program given");
	if (profile_schedule_flag && !profile_path)
		usage_error("%s needs --profile", profile_schedule_flag);

	library_preload();
	program_warn_if_unreachable(argv[optind]);
	apply_report_options();
	if (profile_path)
		watcher_start(profile_path);
	execvp(argv[optind], argv + optind);
	err(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, "cannot run %s", argv[optind]);
}

const struct command run_command = {
	.name = "run",
	.arguments = "[OPTION...] [--] PROGRAM [ARGUMENT...]",
	.summary = "Run a program, and all that it starts, on karena",
	.details = "  --stats         print a summary on standard error when each process exits\n"
		   "  --check         stop at a misuse of the heap, and say where it happened\n"
		   "  --guard[=N]     put each block, or one in N, against an inaccessible page\n"
		   "  --leaks         list the blocks that nothing points to, at exit\n"
		   "  --log FILE      write those reports to a file instead of standard error\n"
		   "  --error-exitcode N\n"
		   "                  exit with N if any process has a misuse or a leak\n"
		   "  --report-format FORMAT\n"
		   "                  text, or one json or sarif document for all processes\n"
		   "  --suppressions FILE\n"
		   "                  ignore the leaks that match LeakSanitizer's rules in FILE\n"
		   "  --profile FILE  write a heap profile at exit, for pprof or `karena report`\n"
		   "  --profile-interval TIME\n"
		   "                  also write it this often, such as every 30s\n"
		   "  --profile-peaks\n"
		   "                  also write it whenever the peak has grown by an eighth\n"
		   "  --trace FILE    record every call, in glibc's mtrace format\n",
	.main = run_main,
};
