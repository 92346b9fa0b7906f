// SPDX-License-Identifier: MIT
/*
 * pause SCENARIO BLOCK_BYTES HEAP_MIB LIGHT_WORK_MS
 *
 * Builds a heap, frees it as the scenario says, and goes on with light work. Reports the most CPU
 * time that the calling thread spent in one malloc or free. Calls on blocks above MAX_TIMED_BYTES
 * are not timed, since mapping or releasing their own pages is work that the caller asked for.
 */
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "../loads/block.h"
#include "clock.h"

constexpr int EXIT_USAGE = 2;
constexpr size_t MAX_TIMED_BYTES = 256 * KIB;
/* The most by which a call's CPU time is overestimated. */
constexpr uint64_t CPU_CLOCK_PERIOD_NS = 50'000;
constexpr int LIGHT_BLOCK_COUNT = 64;
constexpr struct sizes LIGHT_SIZES = { 16, 4 * KIB };
constexpr int LIGHT_SLEEP_US = 1000;

static void **blocks;
static size_t block_bytes, block_count;
static uint64_t random_state, checksum;
/* Only one thread runs at a time. */
static uint64_t longest_ns, timed_call_count;
/* The thread's CPU clock at its last reading, and the wall clock at that reading. */
static thread_local uint64_t sampled_cpu_ns, sampled_wall_ns;

static void sample_cpu_clock()
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	sampled_cpu_ns = now.tv_sec * NS_PER_S + now.tv_nsec;
	sampled_wall_ns = clock_ns();
}

/* Reading the CPU clock is a system call, so most calls read only the wall clock. */
static uint64_t begin_call()
{
	uint64_t now_ns = clock_ns();

	if (now_ns - sampled_wall_ns < CPU_CLOCK_PERIOD_NS)
		return now_ns;
	sample_cpu_clock();
	return sampled_wall_ns;
}

/* A call's CPU time is at most its wall time, and at most the CPU time since the last sample. */
static void end_call(uint64_t begin_ns, size_t bytes)
{
	uint64_t wall_ns = clock_ns() - begin_ns, previous_cpu_ns = sampled_cpu_ns;

	if (bytes > MAX_TIMED_BYTES)
		return;
	timed_call_count++;
	if (wall_ns <= longest_ns)
		return;
	sample_cpu_clock();
	longest_ns = MAX(longest_ns, MIN(wall_ns, sampled_cpu_ns - previous_cpu_ns));
}

static void *allocate_block(size_t bytes)
{
	uint64_t begin_ns = begin_call();
	void *block = malloc(bytes);

	end_call(begin_ns, bytes);
	if (!block)
		errx(EXIT_FAILURE, "malloc(%zu) failed", bytes);
	block_write(block, bytes, PAGES, bytes);
	return block;
}

static void free_block(void *block)
{
	size_t bytes = word_read(block, 0);
	uint64_t begin_ns = begin_call();

	free(block);
	end_call(begin_ns, bytes);
}

static void serve_request()
{
	void *request[LIGHT_BLOCK_COUNT];

	for (int i = 0; i < LIGHT_BLOCK_COUNT; i++)
		request[i] = allocate_block(random_size(&random_state, LIGHT_SIZES));
	for (int i = 0; i < LIGHT_BLOCK_COUNT; i++)
		free_block(request[i]);
}

static void free_heap_block(size_t index)
{
	checksum += block_read(blocks[index]);
	free_block(blocks[index]);
	/* The work that an untimed free defers must show in the calls that follow it. */
	if (block_bytes > MAX_TIMED_BYTES)
		serve_request();
}

static void keep_heap()
{
	for (size_t i = 0; i < block_count; i++)
		checksum += block_read(blocks[i]);
}

static void free_random_half()
{
	for (size_t i = 0; i < block_count; i++)
		if (random_below(&random_state, 2))
			free_heap_block(i);
}

static void free_in_order()
{
	for (size_t i = 0; i < block_count; i++)
		free_heap_block(i);
}

static void free_shuffled()
{
	for (size_t count = block_count; count; count--) {
		size_t index = random_below(&random_state, count);

		free_heap_block(index);
		blocks[index] = blocks[count - 1];
	}
}

static void *run_freeing_thread(void *)
{
	free_in_order();
	return nullptr;
}

static void free_remotely()
{
	pthread_t thread;

	if (pthread_create(&thread, nullptr, run_freeing_thread, nullptr))
		errx(EXIT_FAILURE, "pthread_create failed");
	pthread_join(thread, nullptr);
}

static const struct scenario {
	const char *name;
	void (*free_heap)();
} SCENARIOS[] = {
	{ "growth", keep_heap },       { "drop-half", free_random_half },
	{ "teardown", free_in_order }, { "shuffled", free_shuffled },
	{ "remote", free_remotely },
};

[[noreturn]] static void exit_with_usage()
{
	errx(EXIT_USAGE, "usage: pause growth|drop-half|teardown|shuffled|remote "
			 "BLOCK_BYTES HEAP_MIB LIGHT_WORK_MS\n"
			 "BLOCK_BYTES is at least 16 and at most the heap's size");
}

static const struct scenario *find_scenario(const char *name)
{
	for (size_t i = 0; i < sizeof(SCENARIOS) / sizeof(*SCENARIOS); i++)
		if (!strcmp(name, SCENARIOS[i].name))
			return &SCENARIOS[i];
	exit_with_usage();
}

static size_t parse_number(const char *text)
{
	char *end;
	size_t number = strtoull(text, &end, 10);

	if (end == text || *end || number > UINT32_MAX)
		exit_with_usage();
	return number;
}

int main(int argc, char **argv)
{
	const struct scenario *scenario;
	size_t heap_bytes;
	uint64_t light_work_ns;

	if (argc != 5)
		exit_with_usage();
	scenario = find_scenario(argv[1]);
	block_bytes = parse_number(argv[2]);
	heap_bytes = parse_number(argv[3]) * MIB;
	light_work_ns = parse_number(argv[4]) * NS_PER_MS;
	if (block_bytes < 2 * sizeof(uint64_t) || block_bytes > heap_bytes)
		exit_with_usage();
	block_count = heap_bytes / block_bytes;
	blocks = (void **)mmap(nullptr, block_count * sizeof(*blocks), PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if ((void *)blocks == MAP_FAILED)
		err(EXIT_FAILURE, "mmap of a table of %zu entries", block_count);

	for (size_t i = 0; i < block_count; i++)
		blocks[i] = allocate_block(block_bytes);
	scenario->free_heap();
	for (uint64_t end_ns = clock_ns() + light_work_ns; clock_ns() < end_ns;) {
		serve_request();
		usleep(LIGHT_SLEEP_US);
	}
	fprintf(stderr, "@longest_ns %" PRIu64 "\n@calls %" PRIu64 "\n", longest_ns,
		timed_call_count);
	printf("%016" PRIx64 "\n", checksum);
	return 0;
}
