// SPDX-License-Identifier: MIT
/*
 * measure [-t TIMEOUT_MS] [NAME=VALUE]... COMMAND ARG...
 *
 * Runs a command, and reports its time from fork to exit, its peak and mean resident memory, and
 * its CPU time, which includes that of the descendants that it waited for.
 * A child's ru_maxrss starts at what it inherited, so the driver cannot be the parent: this is.
 * With -t, the command is killed once it has run for TIMEOUT_MS.
 */
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "clock.h"
#include "resident.h"

#define SAMPLE_MS 4
#define EXIT_NOT_RUN 127
#define EXIT_SIGNAL_BASE 128

static uint64_t timeval_to_ns(struct timeval time)
{
	return time.tv_sec * NS_PER_S + time.tv_usec * (NS_PER_MS / 1000);
}

static pid_t start(char **argv)
{
	pid_t child = fork();

	if (child < 0)
		err(EXIT_FAILURE, "fork");
	if (child)
		return child;
	/* The driver ends a run that hangs by killing this program. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (argv[1] && strchr(*argv, '='))
		putenv(*argv++);
	execvp(*argv, argv);
	err(EXIT_NOT_RUN, "%s", *argv);
}

/* Returns when the child has exited; 0 if that was before the first sample. */
static uint64_t sample_mean_bytes(pid_t child, uint64_t deadline_ns)
{
	struct pollfd exited = { .fd = pidfd_open(child, 0), .events = POLLIN };
	uint64_t total_bytes = 0, samples = 0;
	char path[32];

	if (exited.fd < 0)
		err(EXIT_FAILURE, "pidfd_open");
	snprintf(path, sizeof(path), "/proc/%d/statm", child);
	while (!poll(&exited, 1, SAMPLE_MS)) {
		uint64_t bytes = resident_bytes(path);

		/* A process that is exiting shows none. */
		total_bytes += bytes;
		samples += bytes > 0;
		if (clock_ns() > deadline_ns)
			kill(child, SIGKILL);
	}
	return samples ? total_bytes / samples : 0;
}

int main(int argc, char **argv)
{
	uint64_t begin_ns = clock_ns(), deadline_ns = UINT64_MAX, mean_bytes, peak_bytes;
	struct rusage usage;
	pid_t child;
	int status;

	if (argc > 2 && !strcmp(argv[1], "-t")) {
		char *end;

		deadline_ns = begin_ns + strtoull(argv[2], &end, 10) * NS_PER_MS;
		if (*end || end == argv[2])
			errx(2, "TIMEOUT_MS is %s: expected a number", argv[2]);
		argc -= 2;
		argv += 2;
	}
	if (argc < 2)
		errx(2, "usage: measure [-t TIMEOUT_MS] [NAME=VALUE]... COMMAND ARG...");
	child = start(argv + 1);
	mean_bytes = sample_mean_bytes(child, deadline_ns);
	if (wait4(child, &status, 0, &usage) < 0)
		err(EXIT_FAILURE, "wait4");
	fprintf(stderr, "@time_ns %" PRIu64 "\n", clock_ns() - begin_ns);
	peak_bytes = (uint64_t)usage.ru_maxrss * 1024;
	fprintf(stderr, "@peak_bytes %" PRIu64 "\n", peak_bytes);
	fprintf(stderr, "@mean_bytes %" PRIu64 "\n", mean_bytes ? mean_bytes : peak_bytes);
	fprintf(stderr, "@system_ns %" PRIu64 "\n", timeval_to_ns(usage.ru_stime));
	fprintf(stderr, "@cpu_ns %" PRIu64 "\n",
		timeval_to_ns(usage.ru_utime) + timeval_to_ns(usage.ru_stime));
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
}
