// SPDX-License-Identifier: MIT
/* What the commands share: options, operands, help, usage errors and child processes. */
#include "cli/command.h"

#include <err.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static const struct command *current;

static void print_usage(FILE *out)
{
	fprintf(out, "usage: karena %s%s%s\n", current->name, *current->arguments ? " " : "",
		current->arguments);
}

void usage_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vwarnx(format, args);
	va_end(args);
	if (current)
		print_usage(stderr);
	else
		fputs("`karena --help` lists the commands.\n", stderr);
	exit(EXIT_USAGE);
}

static int read_option(int argc, char **argv, const char *letters, const struct option *options)
{
	int option = getopt_long(argc, argv, letters, options, NULL);

	switch (option) {
	case 'h':
		print_usage(stdout);
		printf("\n%s.\n\n%s", current->summary, current->details);
		exit(EXIT_SUCCESS);
	case '?': /* getopt has named it */
		print_usage(stderr);
		exit(EXIT_USAGE);
	default:
		return option;
	}
}

int next_option(int argc, char **argv, const struct option *options)
{
	return read_option(argc, argv, "h", options);
}

int next_output_option(int argc, char **argv, const struct option *options)
{
	return read_option(argc, argv, "ho:", options);
}

int next_leading_option(int argc, char **argv, const struct option *options)
{
	return read_option(argc, argv, "+h", options);
}

void take_no_options(int argc, char **argv)
{
	static const struct option options[] = { END_OF_OPTIONS };

	next_option(argc, argv, options);
}

void take_no_operands(int argc, char **argv)
{
	if (optind < argc)
		usage_error("unexpected argument '%s'", argv[optind]);
}

const char *optional_operand(int argc, char **argv)
{
	const char *operand = optind < argc ? argv[optind++] : NULL;

	take_no_operands(argc, argv);
	return operand;
}

int parse_positive(const char *text)
{
	char *end;
	long number = strtol(text, &end, 10);

	return *end || number <= 0 || number > INT_MAX ? 0 : (int)number;
}

pid_t parse_pid(const char *text)
{
	pid_t pid = parse_positive(text);

	if (!pid)
		usage_error("'%s' is not a process id", text);
	return pid;
}

pid_t fork_child(void)
{
	pid_t child;

	/* If it came ignored, waitpid() would find no child. */
	signal(SIGCHLD, SIG_DFL);
	child = fork();
	if (child < 0)
		err(EXIT_FAILURE, "cannot run a child process");
	if (!child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

int command_execute(const struct command *command, int argc, char **argv)
{
	current = command;
	argv[0] = "karena"; /* getopt starts its messages with it */
	return command->main(argc, argv);
}
