// SPDX-License-Identifier: MIT
/*
 * Measures what reclaim costs: the worker's time for each GiB that it returns, and the calls of a
 * busy thread while it does so, beside the same calls with nothing to return.
 */
#include "module/module.h"

#define BURST_BYTES GIB
#define BLOCK_BYTES MIB
#define BUSY_SLOTS 256
#define WINDOW_NS 2500000000L
#define SLOW_NS 100000

static void *burst[BURST_BYTES / BLOCK_BYTES];

static void allocate_burst(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(burst); i++)
		burst[i] = touch(malloc(BLOCK_BYTES), BLOCK_BYTES);
}

static void free_burst(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(burst); i++)
		free(burst[i]);
}

static void time_busy_calls(const char *label)
{
	static void *slots[BUSY_SLOTS];
	long worst = 0, calls = 0, slow = 0, last = now_ns(), end = last + WINDOW_NS;
	struct rng rng = { 1 };

	for (; last < end; calls++) {
		void **slot = &slots[rng_below(&rng, BUSY_SLOTS)];
		long took;

		free(*slot);
		*slot = malloc(rng_size(&rng, 4, 18));
		took = now_ns() - last;
		last += took;
		slow += took > SLOW_NS;
		worst = took > worst ? took : worst;
	}
	if (label)
		printf("# %s: worst call %ld us; %ld of %ld calls over %d us\n", label,
		       worst / 1000, slow, calls, SLOW_NS / 1000);
}

SCENARIO(measure)
{
	long worker_ns, released;

	time_busy_calls(NULL);
	allocate_burst();
	time_busy_calls("nothing to return");
	worker_ns = read_total("worker_ns");
	released = read_total("worker_released_bytes");
	free_burst();
	time_busy_calls("returning 1 GiB");
	WAIT_UNTIL(rss_bytes() < BURST_BYTES / 16);
	printf("# worker: %ld ms for each GiB\n",
	       (read_total("worker_ns") - worker_ns) / 1000000 * GIB /
		       (read_total("worker_released_bytes") - released));
	fflush(stdout);
}

TEST(with_small_pages_and_with_huge_pages)
{
	static const char *const options[] = { "huge_pages=0", "huge_pages=1" };
	struct outcome outcome;

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		run_scenario(&outcome, "measure", options[i]);
		EXPECT_SUCCESS(&outcome);
		printf("# %s\n%s", options[i], outcome.out);
	}
}

TEST_HARNESS_MAIN
