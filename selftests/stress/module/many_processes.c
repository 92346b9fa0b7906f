// SPDX-License-Identifier: MIT
/* A thousand processes on the device at once: each is shown, and each has its memory taken back. */
#include "module/module.h"

#define PROCESSES 1000
#define BYTES (512 * KIB)

static int count_rows_that_released(void)
{
	FILE *file = fopen(PROC_HEAPS, "r");
	struct row row;
	int count = 0;

	CHECK(file);
	while (next_row(file, &row))
		count += row.pid != getpid() && row.pid != getppid() &&
			 row.stats.released_bytes >= BYTES * 3 / 4;
	fclose(file);
	return count;
}

TEST(a_thousand_processes)
{
	static pid_t children[PROCESSES];
	long heaps = read_total("heaps"), anchors = read_total("anchors");
	int gate[2];

	ASSERT_EQ(0, pipe(gate));
	for (int i = 0; i < PROCESSES; i++) {
		children[i] = fork_child();
		if (!children[i]) {
			char *block = touch(malloc(BYTES), BYTES);

			/* All of them free at the same moment. */
			close(gate[1]);
			CHECK(!read(gate[0], block, 1));
			free(block);
			pause();
		}
	}
	EXPECT_EQ(heaps + PROCESSES, read_total("heaps"));
	close(gate[1]);
	WAIT_UNTIL(count_rows_that_released() == PROCESSES);
	wait_for_idle_worker();
	TH_LOG("%ld MiB released in %ld visits", read_total("released_bytes") / MIB,
	       read_total("worker_visits"));
	for (int i = 0; i < PROCESSES; i++)
		end_child(children[i]);
	WAIT_UNTIL(read_total("anchors") == anchors);
}

TEST_HARNESS_MAIN
