// SPDX-License-Identifier: MIT
/* A test program with one test that passes and one that skips. */
#include "lib/harness.h"

TEST(passes)
{
}

TEST(skips)
{
	SKIP(return, "always");
}

TEST_HARNESS_MAIN
