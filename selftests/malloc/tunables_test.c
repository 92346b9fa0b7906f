// SPDX-License-Identifier: MIT
/*
 * glibc's malloc parameters in the environment. The parser's tests use this program's own copy
 * of base/options.c; the others use the library.
 */
#include <malloc.h>
#include <unistd.h>

#include "lib/harness.h"
#undef ARRAY_SIZE
#undef KIB
#undef MIB
#undef GIB
#include "base/options.h"

#define THREAD_COUNT 4
#define BLOCK_BYTES 48

int __libc_mallopt(int parameter, int value);

/* What options_init() makes of the variables @first and @second, which may be NULL. */
static struct options parse_environment(const char *first, const char *second)
{
	char *envp[] = { (char *)first, (char *)second, NULL };
	struct options defaults = options, parsed;

	options_init(envp);
	parsed = options;
	options = defaults;
	return parsed;
}

TEST(parameters_are_unset_by_default)
{
	struct options parsed = parse_environment(NULL, NULL);

	EXPECT_EQ(OPTION_UNSET, parsed.arena_max);
	EXPECT_EQ(OPTION_UNSET, parsed.trim_threshold_bytes);
	EXPECT_EQ(OPTION_UNSET, parsed.mmap_max);
}

TEST(each_variable_sets_its_field)
{
	EXPECT_EQ(2, parse_environment("MALLOC_ARENA_MAX=2", NULL).arena_max);
	EXPECT_EQ(0, parse_environment("MALLOC_TRIM_THRESHOLD_=0", NULL).trim_threshold_bytes);
	EXPECT_EQ(0, parse_environment("MALLOC_MMAP_MAX_=0", NULL).mmap_max);
}

TEST(each_tunable_sets_its_field)
{
	struct options parsed = parse_environment(
		"GLIBC_TUNABLES=glibc.rtld.nns=1:glibc.malloc.arena_max=1::no_value:"
		"glibc.malloc.trim_threshold=2:glibc.malloc.mmap_max=3:"
		"glibc.malloc.mmap_threshold=4:glibc.malloc.check=2:glibc.malloc.perturb=6:"
		"glibc.malloc.arena_max_other=7:other.glibc.malloc.mmap_max=8",
		NULL);

	EXPECT_EQ(1, parsed.arena_max);
	EXPECT_EQ(2, parsed.trim_threshold_bytes);
	EXPECT_EQ(3, parsed.mmap_max);
	EXPECT_EQ(2, parsed.malloc_check);
	EXPECT_EQ(6, parsed.malloc_perturb);
}

TEST(the_last_valid_tunable_overrides_the_variable)
{
	const char *variable = "MALLOC_ARENA_MAX=2";
	const char *tunables = "GLIBC_TUNABLES=glibc.malloc.arena_max=3:glibc.malloc.arena_max=4";

	EXPECT_EQ(4, parse_environment(variable, tunables).arena_max);
	EXPECT_EQ(4, parse_environment(tunables, variable).arena_max);
	EXPECT_EQ(2,
		  parse_environment(variable, "GLIBC_TUNABLES=glibc.malloc.arena_max=x").arena_max);
}

TEST(numbers_have_glibcs_syntax)
{
	static const struct {
		const char *text;
		size_t expected;
	} cases[] = {
		{ "131072", 131072 },
		{ "0x1fF", 0x1ff },
		{ "0X10", 16 },
		{ "010", 8 },
		{ " +5", 5 },
		{ "-1", SIZE_MAX },
		{ "-2", SIZE_MAX },
		{ "18446744073709551615", SIZE_MAX },
		{ "", OPTION_UNSET },
		{ "-", OPTION_UNSET },
		{ "0x", OPTION_UNSET },
		{ "08", OPTION_UNSET },
		{ "128K", OPTION_UNSET },
		{ "18446744073709551616", OPTION_UNSET },
	};
	char variable[64];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		snprintf(variable, sizeof(variable), "MALLOC_TRIM_THRESHOLD_=%s", cases[i].text);
		EXPECT_EQ(cases[i].expected, parse_environment(variable, NULL).trim_threshold_bytes)
		TH_LOG("%s", variable);
	}
}

TEST(a_value_out_of_range_is_ignored)
{
	EXPECT_EQ(OPTION_UNSET, parse_environment("MALLOC_ARENA_MAX=0", NULL).arena_max);
	EXPECT_EQ(OPTION_UNSET, parse_environment("MALLOC_MMAP_MAX_=-1", NULL).mmap_max);
}

TEST(a_cleared_environment_is_not_read_from_the_initial_stack)
{
	ASSERT_EQ(0, setenv("MALLOC_ARENA_MAX", "2", 1));
	EXPECT_SCENARIO(parse_after_clearenv, NULL);
}

SCENARIO(parse_after_clearenv)
{
	CHECK(!clearenv());
	options_init(NULL);
	CHECK(options.arena_max == OPTION_UNSET);
}

static pthread_barrier_t allocated, finished;

static void *allocate_and_wait(void *block)
{
	*(void **)block = malloc(BLOCK_BYTES);
	pthread_barrier_wait(&allocated);
	pthread_barrier_wait(&finished);
	return NULL;
}

/* Threads of one shard get their first blocks from one slab; threads of different shards do not. */
static bool threads_share_a_slab(void)
{
	pthread_t threads[THREAD_COUNT];
	uintptr_t lowest = UINTPTR_MAX, highest = 0;

	pthread_barrier_init(&allocated, NULL, 2);
	pthread_barrier_init(&finished, NULL, THREAD_COUNT + 1);
	for (int i = 0; i < THREAD_COUNT; i++) {
		void *block;

		threads[i] = start_thread(allocate_and_wait, (void *)&block);
		pthread_barrier_wait(&allocated);
		lowest = min_size(lowest, (uintptr_t)block);
		highest = max_size(highest, (uintptr_t)block);
	}
	pthread_barrier_wait(&finished);
	for (int i = 0; i < THREAD_COUNT; i++)
		join_thread(threads[i]);
	return highest - lowest < 64 * KIB;
}

SCENARIO(use_one_shard)
{
	CHECK(threads_share_a_slab());
}

SCENARIO(use_many_shards)
{
	CHECK(!threads_share_a_slab());
}

SCENARIO(use_one_shard_after_mallopt)
{
	CHECK(__libc_mallopt(M_ARENA_MAX, 1));
	CHECK(threads_share_a_slab());
}

TEST(the_arena_max_variable_bounds_the_shards)
{
	ASSERT_EQ(0, setenv("MALLOC_ARENA_MAX", "1", 1));
	EXPECT_SCENARIO(use_one_shard, NULL);
}

TEST(the_arena_max_tunable_bounds_the_shards)
{
	ASSERT_EQ(0, setenv("GLIBC_TUNABLES", "glibc.malloc.arena_max=1:glibc.rtld.nns=4", 1));
	EXPECT_SCENARIO(use_one_shard, NULL);
}

TEST(mallopt_overrides_the_environment)
{
	ASSERT_EQ(0, setenv("MALLOC_ARENA_MAX", "8", 1));
	EXPECT_SCENARIO(use_many_shards, NULL);
	EXPECT_SCENARIO(use_one_shard_after_mallopt, NULL);
}

TEST_HARNESS_MAIN
