// SPDX-License-Identifier: MIT
/* The karena tool: finds the command and runs it. */
#include <err.h>
#include <karena/karena.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/text.h"

static const struct command *const commands[] = {
	&run_command,  &status_command, &stats_command,	 &top_command,
	&trim_command, &set_command,	&load_command,	 &unload_command,
	&dump_command, &report_command, &replay_command,
};

static int print_help(void)
{
	puts("usage: karena COMMAND [ARGUMENT...]\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-8s %s\n", commands[i]->name, commands[i]->summary);
	puts("\n`karena COMMAND --help` tells more; `karena --version` prints the version.");
	return EXIT_SUCCESS;
}

/* Output that did not arrive, on a full disk say, must not look like success. */
static void check_output(void)
{
	if (fflush(stdout) || ferror(stdout)) {
		warn("cannot write the output");
		_exit(EXIT_FAILURE);
	}
}

int main(int argc, char **argv)
{
	setlocale(LC_CTYPE, "");
	make_stderr_visible();
	atexit(check_output);
	if (argc < 2)
		usage_error("no command given");
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help"))
		return print_help();
	if (!strcmp(argv[1], "--version")) {
		puts("karena " KARENA_VERSION);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(argv[1], commands[i]->name))
			return command_execute(commands[i], argc - 1, argv + 1);
	usage_error("unknown command '%s'", argv[1]);
}
