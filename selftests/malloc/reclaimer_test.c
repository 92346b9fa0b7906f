// SPDX-License-Identifier: MIT
/* The reclaimer thread does not change when a process ends, nor deadlock its fork. */
#include <limits.h>

#include "lib/harness.h"

FIXTURE(reclaimer){};

FIXTURE_VARIANT(reclaimer)
{
	const char *variable;
};

FIXTURE_VARIANT_ADD(reclaimer, by_default){ "KARENA_OPTIONS=backend=mmap" };
FIXTURE_VARIANT_ADD(reclaimer, background){ "KARENA_OPTIONS=backend=mmap,background=1,delay=50ms" };
/* The exit must not wait for the idle pages to age. */
FIXTURE_VARIANT_ADD(reclaimer,
		    long_delay){ "KARENA_OPTIONS=backend=mmap,background=1,delay=60min" };
FIXTURE_VARIANT_ADD(reclaimer, auto_long_delay){ "KARENA_OPTIONS=backend=mmap,delay=60min" };

FIXTURE_SETUP(reclaimer)
{
}

FIXTURE_TEARDOWN(reclaimer)
{
}

/* A hang ends in SIGKILL, because a leftover reclaimer may block every other signal. */
static void run_helper(struct outcome *outcome, const char *helper, const char *mode,
		       const char *variable)
{
	char preload[PATH_MAX + 16], directory[PATH_MAX], program[2 * PATH_MAX];
	const char *argv[] = { "timeout",
			       "--foreground",
			       "--preserve-status",
			       "--signal=KILL",
			       in_guest() ? "100" : "5",
			       "env",
			       preload,
			       variable,
			       program,
			       mode,
			       NULL };

	snprintf(preload, sizeof(preload), "LD_PRELOAD=%s", build_path("libkarena.so"));
	snprintf(directory, sizeof(directory), "%s", build_path("selftests/malloc/helpers"));
	snprintf(program, sizeof(program), "%s/%s", directory, helper);
	run_program(outcome, argv, NULL);
}

#define TEST_EXIT(name, mode)                                               \
	TEST_F(reclaimer, name)                                             \
	{                                                                   \
		struct outcome child;                                       \
                                                                            \
		run_helper(&child, "last_thread", mode, variant->variable); \
		EXPECT_SUCCESS(&child);                                     \
		EXPECT_STREQ("exited", child.out);                          \
	}

TEST_EXIT(pthread_exit_in_the_only_thread_ends_the_process, "main")
TEST_EXIT(the_exit_of_the_last_worker_ends_the_process, "worker")
TEST_EXIT(the_exit_of_the_last_worker_ends_a_forked_child, "child")

TEST_F(reclaimer, sigterm_ends_the_process_after_the_main_thread_has_exited)
{
	struct outcome child;

	run_helper(&child, "last_thread", "signal", variant->variable);
	EXPECT_EQ(SIGTERM, child.signal);
}

TEST_F(reclaimer, fork_works_in_a_program_that_locks_its_own_malloc)
{
	struct outcome child;

	run_helper(&child, "own_malloc", NULL, variant->variable);
	EXPECT_SUCCESS(&child);
}

TEST_HARNESS_MAIN
