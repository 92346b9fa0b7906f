// SPDX-License-Identifier: MIT
/* The place new-glibc runs every kind of process on the glibc that scripts/fetch-glibc unpacked. */
#include <gnu/libc-version.h>

#include "lib/harness.h"

#define MIN_GLIBC_VERSION "2.43"

static const char *get_expected_version(void)
{
	const char *version = getenv("TEST_GLIBC_VERSION");

	CHECK(version);
	return version;
}

TEST(test_program_runs_on_the_new_glibc)
{
	EXPECT_STREQ(get_expected_version(), gnu_get_libc_version());
	EXPECT_GE(strverscmp(gnu_get_libc_version(), MIN_GLIBC_VERSION), 0);
}

SCENARIO(print_version)
{
	fputs(gnu_get_libc_version(), stdout);
}

TEST(scenario_runs_on_the_new_glibc)
{
	struct outcome child;

	run_scenario(&child, "print_version", NULL);
	EXPECT_SUCCESS(&child);
	EXPECT_STREQ(get_expected_version(), child.out);
}

TEST(system_program_with_an_empty_environment_runs_on_the_new_glibc)
{
	const char *argv[] = { "env", "-i", "/usr/bin/getconf", "GNU_LIBC_VERSION", NULL };
	struct outcome child;

	run_program(&child, argv, NULL);
	EXPECT_SUCCESS(&child);
	EXPECT_CONTAINS(child.out, get_expected_version());
}

TEST(loader_is_that_of_the_new_glibc)
{
	const char *argv[] = { "ld.so", "--version", NULL };
	struct outcome child;

	run_program(&child, argv, NULL);
	EXPECT_SUCCESS(&child);
	EXPECT_CONTAINS(child.out, get_expected_version());
}

TEST_HARNESS_MAIN
