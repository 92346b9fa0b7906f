// SPDX-License-Identifier: MIT
/* No call of the malloc family is a cancellation point, in any mode. */
#include <karena/karena.h>
#include <malloc.h>
#include <mcheck.h>

#include "lib/harness.h"
#include "malloc/blocks.h"
#include "malloc/directory.h"

struct cancellation {
	void (*function)(void);
	bool returned;
};

static void *call_with_cancellation_pending(void *argument)
{
	struct cancellation *cancellation = argument;

	CHECK(!pthread_cancel(pthread_self()));
	cancellation->function();
	cancellation->returned = true;
	pthread_testcancel();
	return NULL;
}

/* @function must return, and leave the request pending with cancellation enabled. */
static void check_not_cancelled(void (*function)(void))
{
	struct cancellation cancellation = { function, false };
	void *result = join_thread(start_thread(call_with_cancellation_pending, &cancellation));

	CHECK(cancellation.returned);
	CHECK(result == PTHREAD_CANCELED);
}

static void print_statistics(void)
{
	malloc_stats();
	CHECK(!malloc_info(0, stderr));
}

static void allocate_and_trim(void)
{
	struct karena_stats stats;

	exercise(1, 300);
	malloc_trim(0);
	mallinfo2();
	CHECK(mallopt(M_ARENA_MAX, 2));
	CHECK(!karena_stats(&stats));
}

static void trace_and_check(void)
{
	void *block;

	mtrace();
	CHECK(!mcheck(NULL));
	block = malloc(SMALL_BYTES);
	CHECK(mprobe(block) == MCHECK_OK);
	mcheck_check_all();
	free(block);
	muntrace();
}

SCENARIO(print_statistics)
{
	check_not_cancelled(print_statistics);
}

SCENARIO(allocate_and_trim)
{
	check_not_cancelled(allocate_and_trim);
}

SCENARIO(trace_and_check)
{
	check_not_cancelled(trace_and_check);
}

TEST(malloc_stats_and_malloc_info)
{
	EXPECT_SCENARIO(print_statistics, NULL);
}

TEST(allocation_and_tuning_in_each_mode)
{
	static const char *const modes[] = { "delay=0", "check=1", "guard=10",
					     "profile=profile,sample=1K", "trace=trace" };
	struct outcome child;

	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		run_scenario_in_directory(&child, "allocate_and_trim", modes[i]);
		EXPECT_SUCCESS(&child);
	}
}

TEST(mtrace_and_mcheck)
{
	struct outcome child;

	ASSERT_EQ(0, setenv("MALLOC_TRACE", "trace", 1));
	run_scenario_in_directory(&child, "trace_and_check", NULL);
	EXPECT_SUCCESS(&child);
}

TEST_HARNESS_MAIN
