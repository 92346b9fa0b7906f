/* SPDX-License-Identifier: MIT */
/* A command of the tool. Each is defined in the file of its name and listed in main.c. */
#ifndef KARENA_CLI_COMMAND_H
#define KARENA_CLI_COMMAND_H

#include <getopt.h>
#include <sys/types.h>

#include "base/util.h"

#define EXIT_USAGE 2

struct command {
	const char *name;
	const char *arguments; /* as in a usage line */
	const char *summary; /* one line, for `karena --help` */
	const char *details; /* for `karena NAME --help` */
	int (*main)(int argc, char **argv); /* argv[0] is the command; returns the exit status */
};

extern const struct command run_command, status_command, stats_command, top_command, trim_command,
	set_command, load_command, unload_command, dump_command, report_command, replay_command;

/* The last entries of every list of options. */
#define END_OF_OPTIONS { "help", no_argument, NULL, 'h' }, { 0 }

/*
 * getopt_long() that answers --help and refuses unknown options by itself.
 * Options may follow operands, except for next_leading_option().
 */
int next_option(int argc, char **argv, const struct option *options);
int next_leading_option(int argc, char **argv, const struct option *options);

/* For a command whose only option is --help. */
void take_no_options(int argc, char **argv);

/* Returns the one operand after the options, or null if there is none. */
const char *optional_operand(int argc, char **argv);
void take_no_operands(int argc, char **argv);

/* Gives 0 unless @text is a number from 1 to INT_MAX. */
int parse_positive(const char *text);
pid_t parse_pid(const char *text);

/* fork(), for a child that can be waited for and that ends if the tool does. Exits on failure. */
pid_t fork_child(void);

/* Says what is wrong with the command line, and exits. */
__attribute__((noreturn, format(printf, 1, 2))) void usage_error(const char *format, ...);

/* Makes @command the one that help and usage errors speak of, and runs it. */
int command_execute(const struct command *command, int argc, char **argv);

#endif /* KARENA_CLI_COMMAND_H */
