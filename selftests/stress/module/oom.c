// SPDX-License-Identifier: MIT
/* The OOM killer strikes, over and over, at processes that the worker and the shrinker are at. */
#include "module/module.h"

#define ROUNDS 3
#define VICTIMS 3
#define BLOCK_BYTES (256 * KIB)

static void *churn(void *unused __attribute__((unused)))
{
	for (;;) {
		char *block = memset(touch(malloc(4 * BLOCK_BYTES), 1), FILL_BYTE, 4 * BLOCK_BYTES);

		CHECK(is_filled(block, FILL_BYTE, 4 * BLOCK_BYTES));
		free(block);
		usleep(5000);
	}
	return NULL;
}

/* It keeps every other block, so that there are always pages to release and never enough. */
SCENARIO(grow_until_killed)
{
	start_thread(churn, NULL);
	for (;;) {
		void *passing = touch(malloc(BLOCK_BYTES), BLOCK_BYTES);

		touch(malloc(BLOCK_BYTES), BLOCK_BYTES);
		free(passing);
	}
}

TEST(in_a_cgroup)
{
	long anchors = read_total("anchors");
	pid_t victims[VICTIMS];

	cgroup_create(48 * MIB);
	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < VICTIMS; i++) {
			victims[i] = fork_child();
			if (!victims[i]) {
				cgroup_enter();
				exec_scenario("grow_until_killed", i ? "delay=0" : "delay=600s");
			}
		}
		for (int i = 0; i < VICTIMS; i++)
			ASSERT_EQ(128 + SIGKILL, wait_for(victims[i]));
	}
	EXPECT_LE(ROUNDS * VICTIMS, cgroup_read("memory.events", "oom_kill"));
	cgroup_remove();
	check_detached_and_reclaimed(anchors);
}

TEST(on_the_whole_machine)
{
	long anchors = read_total("anchors");
	pid_t victim = fork_child();

	if (!victim) {
		write_text("/proc/self/oom_score_adj", "1000");
		exec_scenario("grow_until_killed", "delay=0");
	}
	EXPECT_EQ(128 + SIGKILL, wait_for(victim));
	WAIT_UNTIL(read_total("anchors") == anchors);
}

TEST_HARNESS_MAIN
