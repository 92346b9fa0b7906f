// SPDX-License-Identifier: MIT
/*
 * Replaces the blocks of a heap of 256 MiB until its input ends, and prints its longest stall. That
 * is the CPU time of a batch of calls; or the elapsed time, if the batch slept. Preemption by other
 * processes therefore does not count, and waiting for a lock does.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/util.h"

#define BLOCK_BYTES 256
#define BLOCK_COUNT (256 * MIB / BLOCK_BYTES)
#define BATCH_CALLS 64

struct clocks {
	u64 cpu_ns, elapsed_ns;
	long sleep_count;
};

static void *blocks[BLOCK_COUNT];

static u64 read_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (u64)now.tv_sec * 1000000000 + now.tv_nsec;
}

static struct clocks read_clocks(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return (struct clocks){ read_clock_ns(CLOCK_THREAD_CPUTIME_ID),
				read_clock_ns(CLOCK_MONOTONIC), usage.ru_nvcsw };
}

static void replace_block(size_t index)
{
	free(blocks[index]);
	blocks[index] = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
}

int main(void)
{
	size_t index = 0;
	u64 longest_ns = 0;

	for (size_t i = 0; i < BLOCK_COUNT; i++)
		replace_block(i);
	puts("ready");
	fflush(stdout);
	while (!poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 0)) {
		struct clocks start = read_clocks(), end;

		for (size_t i = 0; i < BATCH_CALLS; i++, index = (index + 7919) % BLOCK_COUNT)
			replace_block(index);
		end = read_clocks();
		longest_ns = max_size(longest_ns, end.sleep_count == start.sleep_count ?
							  end.cpu_ns - start.cpu_ns :
							  end.elapsed_ns - start.elapsed_ns);
	}
	printf("%llu us\n", (unsigned long long)longest_ns / 1000);
}
