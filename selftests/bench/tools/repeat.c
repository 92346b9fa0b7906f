// SPDX-License-Identifier: MIT
/*
 * repeat NAME=VALUE... PROGRAM
 *
 * Starts a program many times with only those variables, and reports the median time from spawn to
 * exit. One start is too short for measure, whose own fork would be a good part of it.
 */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "clock.h"

#define STARTS 51

static uint64_t time_start(char *program, char **variables)
{
	uint64_t begin_ns = clock_ns();
	char *argv[] = { program, NULL };
	pid_t child;
	int status;

	errno = posix_spawn(&child, program, NULL, NULL, argv, variables);
	if (errno)
		err(EXIT_FAILURE, "%s", program);
	if (waitpid(child, &status, 0) < 0 || status)
		errx(EXIT_FAILURE, "%s failed", program);
	return clock_ns() - begin_ns;
}

static int compare(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

int main(int argc, char **argv)
{
	uint64_t times_ns[STARTS];
	char *program;

	if (argc < 2)
		errx(2, "usage: repeat NAME=VALUE... PROGRAM");
	program = argv[argc - 1];
	argv[argc - 1] = NULL;
	for (size_t i = 0; i < STARTS; i++)
		times_ns[i] = time_start(program, argv + 1);
	qsort(times_ns, STARTS, sizeof(*times_ns), compare);
	fprintf(stderr, "@time_ns %" PRIu64 "\n", times_ns[STARTS / 2]);
	return 0;
}
