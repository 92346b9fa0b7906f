// SPDX-License-Identifier: MIT
/*
 * soak SECONDS: bursts of mixed, checked load with threads that come and go, and
 * forks. It prints the mean memory in each tenth of the run, and fails if the
 * last is a tenth more than the second.
 */
#include <err.h>
#include <karena/karena.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "lib/check.h"
#include "lib/child.h"
#include "lib/memory.h"
#include "malloc/model.h"

#define THREADS 6
#define SLOTS 20000
#define STEPS_PER_BURST 4000
#define PAUSE_US 400000
#define TENTHS 10
/* The heap is still filling in the first tenth, and must be full by the second. */
#define MIN_SECONDS 300

static struct slot {
	pthread_mutex_t lock;
	struct model model;
} slots[SLOTS];

static void *step_slots(void *rng)
{
	for (int step = 0; step < STEPS_PER_BURST; step++) {
		struct slot *slot = &slots[rng_below(rng, SLOTS)];

		pthread_mutex_lock(&slot->lock);
		model_step(&slot->model, rng);
		pthread_mutex_unlock(&slot->lock);
	}
	return NULL;
}

static void burst(struct rng *rng)
{
	pthread_t threads[THREADS];
	struct rng rngs[THREADS];
	pid_t child;

	for (int i = 0; i < THREADS; i++) {
		rngs[i].state = rng_next(rng);
		threads[i] = start_thread(step_slots, &rngs[i]);
	}
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	child = fork();
	if (!child) {
		step_slots(rng);
		_exit(EXIT_SUCCESS);
	}
	CHECK_OP(wait_for(child), ==, 0);
}

/* Gives the means over the bursts. */
static struct karena_stats run_until(time_t end, struct rng *rng)
{
	struct karena_stats sum = { 0 }, now;
	uint64_t bursts = 0;

	do {
		burst(rng);
		usleep(PAUSE_US);
		karena_stats(&now);
		sum.live_bytes += now.live_bytes;
		sum.resident_bytes += now.resident_bytes;
		sum.mapped_bytes += now.mapped_bytes;
		bursts++;
	} while (time(NULL) < end);
	return (struct karena_stats){ .live_bytes = sum.live_bytes / bursts,
				      .resident_bytes = sum.resident_bytes / bursts,
				      .mapped_bytes = sum.mapped_bytes / bursts };
}

int main(int argc, char **argv)
{
	long seconds = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	struct karena_stats means[TENTHS];
	time_t start = time(NULL);
	struct rng rng = { 1 };

	if (seconds < MIN_SECONDS)
		errx(2, "usage: soak SECONDS (at least %d)", MIN_SECONDS);
	for (int tenth = 0; tenth < TENTHS; tenth++) {
		struct karena_stats *mean = &means[tenth];

		*mean = run_until(start + seconds * (tenth + 1) / TENTHS, &rng);
		printf("%5ld s: live %lu MiB, resident %lu MiB, mapped %lu MiB\n",
		       time(NULL) - start, mean->live_bytes / MIB, mean->resident_bytes / MIB,
		       mean->mapped_bytes / MIB);
		(void)fflush(stdout);
	}
	CHECK_OP(means[TENTHS - 1].resident_bytes, <=, means[1].resident_bytes / 10 * 11);
	return 0;
}
