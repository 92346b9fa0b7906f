/* SPDX-License-Identifier: MIT */
/* What a test program includes: the kernel's harness and all of our helpers. */
#ifndef SELFTESTS_LIB_HARNESS_H
#define SELFTESTS_LIB_HARNESS_H

#include <kselftest.h>

/* The harness exits with KSFT_PASS even if it has skipped every test. */
static inline __attribute__((noreturn)) void exit_with_pass_or_skip(void)
{
	ksft_print_cnts();
	exit(ksft_get_xskip_cnt() && ksft_get_xskip_cnt() == (int)ksft_test_num() ? KSFT_SKIP :
										    KSFT_PASS);
}

#define ksft_exit_pass exit_with_pass_or_skip
#include <kselftest_harness.h>

#include "lib/check.h"
#include "lib/child.h"
#include "lib/files.h"
#include "lib/memory.h"
#include "lib/rng.h"

/*
 * Seconds. On a busy host, emulated CPUs wait for each other at every TLB flush,
 * and a threaded test runs tens of times slower. Only a hang should time out.
 */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 120

/* Expects that a child exited with 0, and shows what it said if not. */
#define EXPECT_SUCCESS(outcome)                                                     \
	do {                                                                        \
		EXPECT_EQ(0, (outcome)->status)                                     \
		TH_LOG("signal %d, stderr: %s", (outcome)->signal, (outcome)->err); \
	} while (0)

#define EXPECT_CONTAINS(text, part)                            \
	do {                                                   \
		EXPECT_TRUE(strstr(text, part) != NULL)        \
		TH_LOG("\"%s\" is not in \"%s\"", part, text); \
	} while (0)

/* Expects that a SCENARIO succeeds in a fresh process with these KARENA_OPTIONS added. */
#define EXPECT_SCENARIO(name, options)                   \
	do {                                             \
		struct outcome outcome_;                 \
                                                         \
		run_scenario(&outcome_, #name, options); \
		EXPECT_SUCCESS(&outcome_);               \
	} while (0)

#endif /* SELFTESTS_LIB_HARNESS_H */
