// SPDX-License-Identifier: MIT
#include "cli/watchdog.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/text.h"

#define POLL_MS 50

/* Odd during an access. */
static u64 *access_sequence;

void *shared_alloc(size_t bytes)
{
	void *memory = mmap(NULL, max_size(bytes, 1), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	return allocated(memory == MAP_FAILED ? NULL : memory);
}

void shared_free(void *memory, size_t bytes)
{
	munmap(memory, max_size(bytes, 1));
}

void watchdog_begin_access(void)
{
	store_relaxed(access_sequence, *access_sequence | 1);
}

void watchdog_end_access(void)
{
	store_relaxed(access_sequence, (*access_sequence | 1) + 1);
}

/* It counts polls and reads no clock, so that a stall of the whole machine is no timeout. */
static bool wait_for_hangup(struct pollfd *pipe_end, int timeout_ms)
{
	u64 last_sequence = 0;

	for (int blocked_ms = 0; blocked_ms < timeout_ms;) {
		int ready_count = poll(pipe_end, 1, POLL_MS);
		u64 sequence = load_relaxed(access_sequence);

		if (ready_count > 0)
			return true;
		if (sequence != last_sequence)
			blocked_ms = 0;
		else if (sequence % 2 && !ready_count)
			blocked_ms += POLL_MS;
		last_sequence = sequence;
	}
	return false;
}

int watchdog_run(int (*function)(void *argument), void *argument, int timeout_ms)
{
	struct pollfd pipe_end = {};
	int fds[2], status = 0;
	bool has_exited;
	pid_t child;

	if (pipe2(fds, O_CLOEXEC))
		err(EXIT_FAILURE, "cannot create a pipe");
	access_sequence = shared_alloc(sizeof(*access_sequence));
	fflush(stdout);
	child = fork_child();
	if (!child)
		_exit(function(argument));
	close(fds[1]);
	pipe_end.fd = fds[0];
	has_exited = wait_for_hangup(&pipe_end, timeout_ms);
	if (!has_exited)
		kill(child, SIGKILL);
	/* Some waits in the kernel outlast even SIGKILL. */
	if (poll(&pipe_end, 1, POLL_MS) > 0)
		waitpid(child, &status, 0);
	close(fds[0]);
	shared_free(access_sequence, sizeof(*access_sequence));
	if (!has_exited)
		return -1;
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}
