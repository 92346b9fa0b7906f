// SPDX-License-Identifier: MIT
/* /proc/karena: what it shows, to whom, and that no process can spoil or stall it. */
#include "module/module.h"

#include <sys/mount.h>

#define BYTES (4 * MIB)
#define TEXT_BYTES 4096
#define PROCESS_COUNT 100

static char text[TEXT_BYTES];

/* A stopped process of @user's with a fake client. */
static pid_t start_heap(uid_t user, long bytes)
{
	pid_t child = fork_child();

	if (!child) {
		switch_user(user);
		client_create(bytes, NEVER_MS);
		stop_self();
	}
	wait_for_stop(child);
	return child;
}

static bool is_listed(pid_t pid)
{
	struct row row;

	return find_rows(pid, &row);
}

TEST(headers)
{
	EXPECT_CONTAINS(
		read_text(PROC_HEAPS, text, sizeof(text)),
		"pid live_bytes free_bytes resident_bytes released_bytes peak_bytes mapped_bytes arenas name\n");
	EXPECT_CONTAINS(read_text(PROC_CLASSES, text, sizeof(text)),
			"pid class_bytes live_bytes held_bytes\n");
}

static void check_totals(void *unused __attribute__((unused)))
{
	struct fake_client client;
	pid_t child;

	switch_user(ALICE);
	CHECK_OP(read_total("heaps"), ==, 0);
	client = client_create(BYTES, NEVER_MS);
	client.state->ledgers[0][0].live_bytes = MIB;
	client.state->table[1] = (struct karena_arena){ .start = (uintptr_t)map_table(MIB),
							.pages = MIB / PAGE_BYTES,
							.flags = KARENA_ARENA_METADATA };
	client.root->arena_count = 2;
	child = fork_child();
	if (!child)
		pause();
	CHECK_OP(read_total("heaps"), ==, 2);
	CHECK_OP(read_total("arenas"), ==, 4);
	CHECK_OP(read_total("mapped_bytes"), ==, 2 * (BYTES + MIB));
	CHECK_OP(read_total("live_bytes"), ==, 2 * MIB);
	CHECK_OP(read_total("free_bytes"), ==, 2 * (BYTES - MIB));
	CHECK_OP(read_total("resident_bytes"), >=, 2 * (BYTES + MIB));
	end_child(child);
}

TEST(totals_sum_the_rows)
{
	struct outcome outcome;

	run_function(&outcome, check_totals, NULL);
	EXPECT_SUCCESS(&outcome);
}

TEST(a_row_follows_the_heap_and_keeps_its_peak)
{
	struct fake_client client = client_create(4 * BYTES, NEVER_MS);
	struct karena_heap_stats stats;

	client.state->ledgers[1][1].live_bytes = BYTES;
	client_mark_idle(&client, 0, client.pages / 2);
	ASSERT_EQ(2 * BYTES, trim_process(0));
	stats = get_row(getpid()).stats;
	EXPECT_EQ(BYTES, stats.live_bytes);
	EXPECT_EQ(BYTES, stats.free_bytes);
	EXPECT_EQ(2 * BYTES, stats.released_bytes);
	EXPECT_GT(MIB, labs((long)stats.resident_bytes - rss_bytes()));
	EXPECT_GT(MIB, labs((long)(stats.peak_bytes - stats.resident_bytes) - 2 * BYTES));

	/* The module takes no sample during this one. */
	munmap(map_table(8 * BYTES), 8 * BYTES);
	EXPECT_LT(9 * BYTES, get_row(getpid()).stats.peak_bytes);
	client_destroy(&client);
	EXPECT_FALSE(is_listed(getpid()));
}

TEST(caches_are_not_live)
{
	static __u64 stacks[2] = { 4096 + 3 * KARENA_CACHE_SLOT_BYTES, 4096 };
	static struct karena_cache cache = { .stack_count = 1,
					     .small_bytes = 64,
					     .large_bytes = 1000 };
	struct fake_client client = client_create(BYTES, NEVER_MS);

	client.state->ledgers[0][0].live_bytes = 640;
	client.state->ledgers[0][1].live_bytes = 5000;
	cache.stacks = (uintptr_t)stacks;
	client.root->caches = (uintptr_t)&cache;
	EXPECT_EQ(5640, get_row(getpid()).stats.live_bytes);
	cache.cookie = (uintptr_t)&cache ^ KARENA_CACHE_COOKIE;
	EXPECT_EQ(5640 - 3 * CLIENT_SMALL_CLASS_BYTES - 64 - 1000,
		  get_row(getpid()).stats.live_bytes);
	/* A cycle ends with the budget. */
	cache.next = (uintptr_t)&cache;
	EXPECT_EQ(0, get_row(getpid()).stats.live_bytes);
}

TEST(classes_are_summed_over_ledgers_and_heaps)
{
	struct fake_client first = client_create(BYTES, NEVER_MS),
			   second = client_create(BYTES, NEVER_MS);
	char expected[TEXT_BYTES];

	first.state->ledgers[0][0] = (struct karena_usage){ 640, 8192 };
	first.state->ledgers[1][0] = (struct karena_usage){ -64, 0 };
	second.state->ledgers[0][0] = (struct karena_usage){ 128, 4096 };
	second.state->ledgers[0][1] = (struct karena_usage){ 5, 6 };
	snprintf(expected, sizeof(expected), "\n%d 64 704 12288\n%d 0 5 6\n", getpid(), getpid());
	EXPECT_CONTAINS(read_text(PROC_CLASSES, text, sizeof(text)), expected);
}

TEST(names_stay_one_field_of_text)
{
	struct row row;

	client_create(PAGE_BYTES, NEVER_MS);
	ASSERT_EQ(0, prctl(PR_SET_NAME, "a b\\\n\033\377~"));
	row = get_row(getpid());
	EXPECT_STREQ("a\\040b\\134\\012\\033\\377~", row.name);
	ASSERT_EQ(0, prctl(PR_SET_NAME, ""));
	row = get_row(getpid());
	EXPECT_STREQ("\\000", row.name);
}

TEST(lies_are_clamped)
{
	struct fake_client client = client_create(BYTES, NEVER_MS);
	long address_space = read_number("/proc/self/status", "VmSize") * KIB;
	struct karena_heap_stats stats;

	client.state->ledgers[0][0].live_bytes = -1;
	EXPECT_EQ(0, get_row(getpid()).stats.live_bytes);

	client.state->ledgers[0][0].live_bytes = INT64_MAX;
	client.state->table[1] = client.state->table[0];
	client.state->table[1].pages = 1ULL << 34;
	client.root->arena_count = 2;
	client.root->released_bytes = INT64_MAX;
	stats = get_row(getpid()).stats;
	EXPECT_GE(address_space, stats.live_bytes);
	EXPECT_EQ(BYTES, stats.mapped_bytes);
	EXPECT_GE(1ULL << 50, stats.released_bytes);
	EXPECT_GT(1L << 50, read_total("released_bytes"));
}

TEST(a_user_sees_only_their_own)
{
	pid_t alices = start_heap(ALICE, PAGE_BYTES), bobs = start_heap(BOB, PAGE_BYTES);
	pid_t roots = start_heap(0, PAGE_BYTES), reader = fork_child();

	if (!reader) {
		int fd;

		CHECK(!seteuid(ALICE));
		fd = open(PROC_HEAPS, O_RDONLY);
		CHECK(is_listed(alices) && !is_listed(bobs) && !is_listed(roots));
		CHECK_OP(read_total("heaps"), ==, 1);

		/* It is the opener who counts, so handing the file to root gains nothing. */
		CHECK(!seteuid(0) && read(fd, text, sizeof(text) - 1) > 0);
		_exit(strchr(strchr(text, '\n') + 1, '\n')[1]);
	}
	EXPECT_EQ(0, wait_for(reader));
	EXPECT_TRUE(is_listed(alices) && is_listed(bobs) && is_listed(roots));
	end_child(alices);
	end_child(bobs);
	end_child(roots);
	EXPECT_FALSE(is_listed(alices));
}

static void look_from_a_container(void *outsider)
{
	switch_user(ALICE);
	enter_namespaces();
	CHECK(!mount("proc", "/proc", "proc", 0, NULL));
	client_create(BYTES, NEVER_MS);
	CHECK_OP(get_row(1).stats.mapped_bytes, ==, BYTES);
	CHECK_OP(read_total("heaps"), ==, 1);
	CHECK(trim_process(*(pid_t *)outsider) < 0 && errno == ESRCH);
	CHECK(trim_process(1) == 0);
}

TEST(a_namespace_sees_its_own_pids)
{
	pid_t outsider = start_heap(ALICE, PAGE_BYTES);
	struct outcome outcome;

	run_function(&outcome, look_from_a_container, &outsider);
	EXPECT_SUCCESS(&outcome);
	end_child(outsider);
}

static void *outlive_the_leader(void *unused __attribute__((unused)))
{
	WAIT_UNTIL(strstr(read_text("/proc/self/status", text, sizeof(text)), "zombie"));
	CHECK(is_listed(getpid()) && !is_listed(gettid()));
	_exit(0);
}

TEST(a_process_has_one_row_even_after_its_leader_exits)
{
	pid_t child = fork_child();

	if (!child) {
		client_create(PAGE_BYTES, NEVER_MS);
		start_thread(outlive_the_leader, NULL);
		syscall(SYS_exit, 0);
	}
	EXPECT_EQ(0, wait_for(child));
}

TEST(more_rows_than_one_read_holds)
{
	pid_t children[PROCESS_COUNT];
	struct row row;
	int lines = 0;
	FILE *file;

	client_create(PAGE_BYTES, NEVER_MS);
	for (int i = 0; i < PROCESS_COUNT; i++)
		if (!(children[i] = fork_child()))
			pause();
	file = fopen(PROC_HEAPS, "r");
	ASSERT_NE(NULL, file);
	while (next_row(file, &row))
		lines += row.pid == children[lines % PROCESS_COUNT];
	fclose(file);
	EXPECT_EQ(PROCESS_COUNT, lines);
	for (int i = 0; i < PROCESS_COUNT; i++)
		end_child(children[i]);
}

/* The kernel holds the mmap write lock while it makes a resident arena. */
TEST(a_process_that_hogs_its_mmap_lock_is_still_shown)
{
	struct fake_client client = client_create(BYTES, NEVER_MS);
	pid_t child = fork_child();

	if (!child) {
		stop_self();
		for (;;)
			munmap(map_resident(256 * MIB), 256 * MIB);
	}
	wait_for_stop(child);
	EXPECT_EQ(client.bytes, get_row(child).stats.mapped_bytes);
	kill(child, SIGCONT);
	for (int i = 0; i < 5; i++)
		EXPECT_EQ(client.bytes, get_row(child).stats.mapped_bytes);
	end_child(child);
}

TEST_HARNESS_MAIN
