// SPDX-License-Identifier: MIT
/* The tool's defence against an access that blocks. */
#include <unistd.h>

#include "cli/watchdog.h"
#include "kselftest_harness.h"

#define TIMEOUT_MS 100

static int block_in_an_access(void *)
{
	watchdog_begin_access();
	pause();
	return 0;
}

static int sleep_between_accesses(void *shared)
{
	usleep(3 * TIMEOUT_MS * 1000);
	*(int *)shared = 1;
	return 7;
}

TEST(a_blocked_access_ends_the_child)
{
	EXPECT_EQ(-1, watchdog_run(block_in_an_access, NULL, TIMEOUT_MS));
}

TEST(other_waits_are_no_timeout)
{
	int *shared = shared_alloc(sizeof(*shared));

	EXPECT_EQ(7, watchdog_run(sleep_between_accesses, shared, TIMEOUT_MS));
	EXPECT_EQ(1, *shared);
}

TEST_HARNESS_MAIN
