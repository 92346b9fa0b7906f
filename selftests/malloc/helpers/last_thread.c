// SPDX-License-Identifier: MIT
/*
 * last_thread MODE: leaves idle pages for a reclaimer thread, then ends its own threads without
 * exit(). Its atexit handler prints "exited".
 *
 *	main	the main thread is the only one
 *	worker	a detached thread outlives the main one
 *	child	as worker, in a forked child
 *	signal	the thread that outlives the main one sends SIGTERM to the process
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lib/check.h"
#include "lib/child.h"
#include "lib/memory.h"

static pthread_t main_thread;

static void leave_idle_pages(void)
{
	void *blocks[32];

	for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++)
		blocks[i] = touch(malloc(100 * KIB), 100 * KIB);
	for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++)
		free(blocks[i]);
}

static void *outlive_main_thread(void *sends_sigterm)
{
	join_thread(main_thread);
	leave_idle_pages();
	if (sends_sigterm)
		for (kill(getpid(), SIGTERM);;)
			pause();
	return NULL;
}

static void print_exited(void)
{
	printf("exited");
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	leave_idle_pages();
	if (!strcmp(argv[1], "child")) {
		pid_t pid = fork();

		if (pid)
			return wait_for(pid);
		CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	}
	CHECK(!atexit(print_exited));
	main_thread = pthread_self();
	if (strcmp(argv[1], "main") != 0)
		pthread_detach(start_thread(outlive_main_thread,
					    strcmp(argv[1], "signal") ? NULL : argv[1]));
	pthread_exit(NULL);
}
