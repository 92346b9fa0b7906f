// SPDX-License-Identifier: MIT
/* What the library returns to the system without the module's help, and the limit option. */
#include <malloc.h>
#include <sys/param.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define BASE_CACHE_BYTES (16 * MIB)
/* The library's own records and a thread's cache. */
#define SLACK_BYTES (4 * MIB)
/* Those pin some pages, and each keeps two idle ones. The slack covers pages of 4 KiB. */
#define PINNED_PAGES 100
#define TIMEOUT_MS 15000

static struct blocks blocks;
static long baseline_bytes;

static void burst(size_t bytes)
{
	struct rng rng = { 1 };

	if (!blocks.items) {
		blocks = blocks_make(300000);
		baseline_bytes = rss_bytes();
	}
	blocks_fill_mixed(&blocks, &rng, bytes);
	blocks_free(&blocks);
}

static long kept_bytes(void)
{
	return rss_bytes() - baseline_bytes;
}

static void keep_working(size_t bytes)
{
	burst(12 * MIB);
	for (int ms = 0; ms < TIMEOUT_MS && kept_bytes() >= SLACK_BYTES; ms += 10) {
		blocks_fill(&blocks, bytes, 256 * KIB);
		blocks_free(&blocks);
		usleep(10000);
	}
	CHECK_OP(kept_bytes(), <, SLACK_BYTES);
}

SCENARIO(work_with_large_blocks)
{
	keep_working(LARGE_BYTES);
}

SCENARIO(work_with_small_blocks)
{
	keep_working(256);
}

TEST(idle_pages_go_as_the_program_runs)
{
	EXPECT_SCENARIO(work_with_large_blocks, "backend=mmap,delay=100ms");
}

TEST(idle_pages_go_even_if_the_work_fits_in_a_threads_cache)
{
	EXPECT_SCENARIO(work_with_small_blocks, "backend=mmap,delay=100ms");
}

SCENARIO(keep_the_base_cache)
{
	burst(128 * MIB);
	CHECK_OP(kept_bytes(), <, BASE_CACHE_BYTES + SLACK_BYTES);
}

SCENARIO(keep_nothing)
{
	burst(48 * MIB);
	CHECK_OP(kept_bytes(), <, SLACK_BYTES + PINNED_PAGES * (getpagesize() - 4 * KIB));
}

TEST(a_burst_leaves_only_a_bounded_cache)
{
	EXPECT_SCENARIO(keep_the_base_cache, "backend=mmap,delay=1min");
	EXPECT_SCENARIO(keep_nothing, "backend=mmap,delay=1min,cache=0");
}

#define CYCLE_BYTES (48 * MIB)

SCENARIO(learn_a_cycle)
{
	long faults;

	for (int turn = 0; turn < 4; turn++)
		burst(CYCLE_BYTES);
	faults = page_faults();
	burst(CYCLE_BYTES);
	CHECK_OP(page_faults() - faults, <, CYCLE_BYTES / getpagesize() / 10);
	CHECK_OP(kept_bytes(), >, CYCLE_BYTES * 9 / 10);
}

SCENARIO(cycle_beyond_the_cache)
{
	for (int turn = 0; turn < 4; turn++)
		burst(CYCLE_BYTES);
	CHECK_OP(kept_bytes(), <, 24 * MIB + SLACK_BYTES);
}

TEST(the_cache_grows_for_memory_taken_straight_back_up_to_the_option)
{
	/* With a timer, the first refault raises the limit, however slow the machine is. */
	EXPECT_SCENARIO(learn_a_cycle, "backend=mmap,delay=1min,background=1");
	EXPECT_SCENARIO(cycle_beyond_the_cache, "backend=mmap,delay=1min,cache=24M");
}

static void burst_and_sleep(void)
{
	burst(12 * MIB);
	CHECK_OP(wait_for_rss_below(baseline_bytes + SLACK_BYTES, TIMEOUT_MS), <,
		 baseline_bytes + SLACK_BYTES);
	CHECK_OP(count_entries("/proc/self/task"), ==, 2);
}

SCENARIO(sleep_after_bursts)
{
	pid_t pid;

	burst_and_sleep();
	burst_and_sleep();
	pid = fork();
	if (!pid) {
		burst_and_sleep();
		_exit(0);
	}
	CHECK_OP(wait_for(pid), ==, 0);
}

TEST(the_background_thread_purges_a_sleeping_process_and_its_child)
{
	EXPECT_SCENARIO(sleep_after_bursts, "backend=mmap,background=1,delay=100ms");
}

/* A thread that did not block the signal would be killed by it, and the process with it. */
SCENARIO(wait_for_a_blocked_signal)
{
	sigset_t signals;

	burst_and_sleep();
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	kill(getpid(), SIGUSR1);
	CHECK_OP(sigwaitinfo(&signals, NULL), ==, SIGUSR1);
}

TEST(the_background_thread_takes_no_signal)
{
	EXPECT_SCENARIO(wait_for_a_blocked_signal, "backend=mmap,background=1,delay=20ms");
}

SCENARIO(reach_512_mib)
{
	static const size_t sizes[] = { 4 * MIB, 50 * MIB, 20 * MIB };
	char *block;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		CHECK_OP(exhaust(sizes[i], 512 * MIB), >=, 480 * MIB);
	block = touch(malloc(300 * MIB), 1);
	CHECK(!realloc(opaque(block), 600 * MIB) && errno == ENOMEM);
	CHECK(!calloc(1, 300 * MIB) && errno == ENOMEM);
	CHECK(!memalign(4 * MIB, 300 * MIB) && errno == ENOMEM);
	block = realloc(block, 480 * MIB);
	CHECK(block && block[0] == 1);
	free(block);
}

TEST(a_limit_gives_enomem_and_recovers)
{
	EXPECT_SCENARIO(reach_512_mib, "limit=512M");
}

/* What one kind of block left idle has to be released before another kind can have it. */
SCENARIO(stay_below_48_mib)
{
	const size_t sizes[] = { 512, 40 * MIB, 3000, roundup(LARGE_BYTES, getpagesize()) };

	blocks = blocks_make(100000);
	baseline_bytes = peak_rss_bytes();
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		blocks_fill(&blocks, sizes[i], 40 * MIB);
		blocks_free(&blocks);
	}
	CHECK_OP(exhaust(512, 48 * MIB), >=, 40 * MIB);
	CHECK_OP(peak_rss_bytes() - baseline_bytes, <, 48 * MIB + SLACK_BYTES);
}

TEST(a_limit_releases_idle_memory_before_it_fails)
{
	EXPECT_SCENARIO(stay_below_48_mib, "limit=48M,delay=1min");
}

TEST_HARNESS_MAIN
