// SPDX-License-Identifier: MIT
/* KARENA_OPTIONS as people type it. A limit is the setting whose effect is easiest to see. */
#include <karena/karena.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define COMPLAINT "karena: KARENA_OPTIONS: "

SCENARIO(print_limit)
{
	void *below = malloc(60 * MIB), *above = malloc(40 * MIB);

	CHECK(below);
	printf("%s", above ? "unlimited" : "limited");
	free(below);
	free(above);
}

SCENARIO(print_backend)
{
	printf("%s", karena_backend());
}

static int count_lines(const char *text)
{
	int lines = 0;

	for (; *text; text++)
		lines += *text == '\n';
	return lines;
}

TEST(any_spelling_gives_the_same_result)
{
	static const char *const spellings[] = {
		"limit=80M",
		"LIMIT=80m",
		" limit = 80 M ",
		"limit=80M\r",
		"limit=80M\r\n",
		",,limit=80MiB,,",
		"\tLimit=81920K",
		"limit=83886080",
		"limit=1G,limit=80M",
		"delay=250ms, limit=80M, background=0",
		"delay=0,delay=1s,delay=100,cache=256M,huge_pages=0,stats=0,limit=80M",
	};
	struct outcome child;

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		run_scenario(&child, "print_limit", spellings[i]);
		EXPECT_STREQ("limited", child.out) TH_LOG("with '%s'", spellings[i]);
		EXPECT_STREQ("", child.err);
	}
}

TEST(a_bad_item_gets_one_line_that_names_it_and_is_ignored)
{
	static const char *const items[] = {
		"limt=80M",	      "limit",	     "limit=",	   "limit=80X",
		"limit=-80M",	      "limit=80M80", "=80M",	   "limit=99999999999999999999",
		"limit=17179869185G", "backend=gpu", "delay=soon", "background=2",
		"limit=%s%n",
	};
	struct outcome child;

	for (size_t i = 0; i < ARRAY_SIZE(items); i++) {
		run_scenario(&child, "print_limit", items[i]);
		EXPECT_STREQ("unlimited", child.out) TH_LOG("with '%s'", items[i]);
		EXPECT_EQ((char *)child.err, strstr(child.err, COMPLAINT));
		EXPECT_CONTAINS(child.err, items[i]);
		EXPECT_EQ(1, count_lines(child.err));
	}
}

TEST(good_items_count_beside_bad_ones)
{
	struct outcome child;

	run_scenario(&child, "print_limit", "first,limit=80M,limit=oops");
	EXPECT_STREQ("limited", child.out);
	EXPECT_EQ(2, count_lines(child.err));
}

TEST(a_long_item_with_control_bytes_gets_one_plain_line)
{
	static char item[100000] = "\033[2J";
	struct outcome child;

	memset(item + strlen(item), 'x', sizeof(item) - strlen(item) - 1);
	run_scenario(&child, "print_limit", item);
	EXPECT_SUCCESS(&child);
	EXPECT_EQ(1, count_lines(child.err));
	EXPECT_EQ(NULL, strchr(child.err, '\033'));
}

TEST(backend_follows_the_module_and_the_option)
{
	bool loaded = !access("/dev/karena", R_OK);
	struct outcome child;

	run_scenario(&child, "print_backend", "backend=auto");
	EXPECT_STREQ(loaded ? "device" : "mmap", child.out);
	EXPECT_STREQ("", child.err);
	run_scenario(&child, "print_backend", "Backend=MMAP");
	EXPECT_STREQ("mmap", child.out);
	run_scenario(&child, "print_backend", "backend=device");
	EXPECT_STREQ(loaded ? "device" : "", child.out);
	EXPECT_EQ(loaded, child.status == 0);
	if (!loaded)
		EXPECT_CONTAINS(child.err, "/dev/karena");
}

TEST(stats_prints_a_summary_at_exit)
{
	struct outcome child;

	run_scenario(&child, "print_limit", "stats=1");
	EXPECT_STREQ("unlimited", child.out);
	EXPECT_CONTAINS(child.err, "karena: ");
	EXPECT_CONTAINS(child.err, "peak");
}

/* The kernel treats an exec with differing real and effective ids as that of a set-id program. */
static void exec_as_set_id(void *program)
{
	CHECK(!setresgid(65534, 0, 0));
	CHECK(!setenv("KARENA_OPTIONS", "limit=1M,stats=1,mistyped", 1));
	CHECK(!execl(program, program, NULL));
}

TEST(set_id_programs_ignore_the_environment)
{
	const char *helper = build_path("selftests/malloc/helpers/static");
	struct outcome child;

	if (geteuid())
		SKIP(return, "changing ids takes root");
	run_function(&child, exec_as_set_id, (void *)helper);
	EXPECT_SUCCESS(&child);
	EXPECT_STREQ("", child.err);
}

TEST_HARNESS_MAIN
