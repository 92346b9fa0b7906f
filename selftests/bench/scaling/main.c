// SPDX-License-Identifier: MIT
/*
 * scaling churn|queue THREADS WARM_UP_ROUNDS ROUNDS
 *
 * Reports the events of counters.h in a preloaded libkarena-counted.so, for the warm-up and for the
 * rounds after it. In a round each thread makes ROUND_CALL_COUNT calls, and then waits for all the
 * others. Without that barrier a thread would run alone for a whole time slice, and would find in
 * its cache the lines that other threads take from it on a machine with more CPUs.
 *
 * churn: each thread replaces random blocks of its own.
 * queue: in each pair of threads, one allocates a batch, and the other frees the previous batch.
 */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "../loads/block.h"
#include "counters.h"

constexpr int EXIT_USAGE = 2;
constexpr size_t ROUND_CALL_COUNT = 256;
constexpr size_t MAX_ROUND_COUNT = 1'000'000;
constexpr size_t STACK_BYTES = 128 * KIB;
constexpr struct sizes BLOCK_SIZES = { 16, 8 * KIB };

static const char *const EVENT_NAMES[EVENT_COUNT] = {
	[EVENT_LOCK_ACQUISITION] = "lock_acquisitions",
	[EVENT_ATOMIC] = "atomics",
	[EVENT_SHARED_ATOMIC] = "shared_atomics",
	[EVENT_MMAP_WRITE_LOCK] = "mmap_write_locks",
	[EVENT_CPU_COUNT_QUERY] = "cpu_count_queries",
};

static struct worker {
	alignas(2 * LINES) void *blocks[ROUND_CALL_COUNT];
	uint64_t seed;
	pthread_t thread;
} workers[SIMULATED_CPU_COUNT];

static void (*run_round)(size_t index, size_t round);
static size_t thread_count, warm_up_round_count, round_count;
static pthread_barrier_t barrier;

static void *allocate_block(struct worker *worker)
{
	size_t bytes = random_size(&worker->seed, BLOCK_SIZES);
	void *block = malloc(bytes);

	if (!block)
		errx(EXIT_FAILURE, "malloc(%zu) failed", bytes);
	word_write(block, 0, bytes);
	word_write(block, bytes - sizeof(uint64_t), bytes);
	return block;
}

static void run_churn_round(size_t index, size_t)
{
	struct worker *worker = &workers[index];

	for (size_t i = 0; i < ROUND_CALL_COUNT / 2; i++) {
		void **slot = &worker->blocks[random_below(&worker->seed, ROUND_CALL_COUNT)];

		free(*slot);
		*slot = allocate_block(worker);
	}
}

/* The two arrays of a pair of workers are swapped between its threads after each round. */
static void run_queue_round(size_t index, size_t round)
{
	void **batch = workers[index ^ (round % 2)].blocks;

	for (size_t i = 0; i < ROUND_CALL_COUNT; i++)
		if (index % 2)
			free(batch[i]);
		else
			batch[i] = allocate_block(&workers[index]);
}

/* Reports the events since the previous report, while all other threads wait. */
static void report_phase(size_t index, const char *prefix, size_t phase_round_count)
{
	if (!index) {
		for (enum event event = 0; event < EVENT_COUNT; event++)
			fprintf(stderr, "@%s%s %" PRIu64 "\n", prefix, EVENT_NAMES[event],
				reset_event_count(event));
		fprintf(stderr, "@%scalls %zu\n", prefix,
			thread_count * phase_round_count * ROUND_CALL_COUNT);
	}
	pthread_barrier_wait(&barrier);
}

static void *run_worker(void *worker)
{
	size_t index = (struct worker *)worker - workers;

	for (size_t round = 0; round < warm_up_round_count + round_count; round++) {
		if (round == warm_up_round_count)
			report_phase(index, "warm_up_", warm_up_round_count);
		run_round(index, round);
		pthread_barrier_wait(&barrier);
	}
	report_phase(index, "", round_count);
	return nullptr;
}

static void run_workers()
{
	pthread_attr_t attributes;

	pthread_barrier_init(&barrier, nullptr, thread_count);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	for (size_t i = 0; i < thread_count; i++) {
		workers[i].seed = i << 32;
		errno = pthread_create(&workers[i].thread, &attributes, run_worker, &workers[i]);
		if (errno)
			err(EXIT_FAILURE, "pthread_create");
	}
	for (size_t i = 0; i < thread_count; i++)
		pthread_join(workers[i].thread, nullptr);
	pthread_attr_destroy(&attributes);
}

static size_t parse_count(const char *name, const char *text, size_t maximum)
{
	char *end;
	size_t count = strtoul(text, &end, 10);

	if (*end || !count || count > maximum)
		errx(EXIT_USAGE, "%s is %s: expected a number from 1 to %zu", name, text, maximum);
	return count;
}

int main(int argc, char **argv)
{
	if (argc != 5 || (strcmp(argv[1], "churn") != 0 && strcmp(argv[1], "queue") != 0))
		errx(EXIT_USAGE, "usage: scaling churn|queue THREADS WARM_UP_ROUNDS ROUNDS");
	run_round = strcmp(argv[1], "queue") ? run_churn_round : run_queue_round;
	thread_count = parse_count("THREADS", argv[2], SIMULATED_CPU_COUNT);
	warm_up_round_count = parse_count("WARM_UP_ROUNDS", argv[3], MAX_ROUND_COUNT);
	round_count = parse_count("ROUNDS", argv[4], MAX_ROUND_COUNT);
	if (run_round == run_queue_round && thread_count % 2)
		errx(EXIT_USAGE, "THREADS is %zu: queue needs an even number", thread_count);
	run_workers();
	return 0;
}
