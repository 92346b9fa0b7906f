// SPDX-License-Identifier: MIT
/*
 * idle ordered|shuffled|crossed | survivors BYTES | bursts
 *
 * What stays resident when a program frees its memory and sleeps. Threads stay alive while they
 * sleep, nothing calls the allocator meanwhile, and the lists of blocks are not on its heap.
 * With BENCH_CGROUP naming a memory.current file, that is reported too.
 */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>

#include "../loads/block.h"
#include "clock.h"
#include "resident.h"

#define THREADS 8
#define FILL_BYTES (512 * MIB)
#define IDLE_NS (2 * NS_PER_S)
#define SURVIVOR_ODDS 100
#define SAMPLE_NS (50 * NS_PER_MS)
#define TIMELINE_NS (18 * NS_PER_S)

static const struct sizes mixed_sizes = { 16, MIB };

static const struct burst {
	uint64_t fill_ms;
	uint64_t free_ms;
	size_t bytes;
} bursts[] = { { 500, 3000, 400 * MIB }, { 7000, 9000, 150 * MIB }, { 12000, 14500, 300 * MIB } };

#define BURSTS (sizeof(bursts) / sizeof(bursts[0]))

struct pile {
	void **blocks;
	size_t count;
	size_t list_bytes;
	uint64_t seed;
};

static struct pile piles[THREADS];
static pthread_barrier_t filled, freed;
static bool shuffled, crossed;
static uint64_t start_ns;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static _Atomic size_t late_fills = THREADS * BURSTS; /* less each that ends in time */

static void sleep_until(uint64_t ns)
{
	struct timespec wake = { .tv_sec = (time_t)(ns / NS_PER_S),
				 .tv_nsec = (long)(ns % NS_PER_S) };

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
}

static void pile_fill(struct pile *pile, size_t total_bytes, struct sizes sizes)
{
	pile->list_bytes = (total_bytes / sizes.min + 1) * sizeof(void *);
	pile->blocks = mmap(NULL, pile->list_bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (pile->blocks == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	madvise(pile->blocks, pile->list_bytes, MADV_NOHUGEPAGE);
	pile->count = 0;
	for (size_t filled_bytes = 0; filled_bytes < total_bytes;) {
		size_t bytes = random_size(&pile->seed, sizes);
		void *block = malloc(bytes);

		if (!block)
			err(EXIT_FAILURE, "malloc");
		block_write(block, bytes, PAGES, pile->seed);
		pile->blocks[pile->count++] = block;
		filled_bytes += bytes;
	}
}

static void pile_free(struct pile *pile)
{
	for (size_t i = 0; i < pile->count; i++) {
		size_t pick = shuffled ? i + random_below(&pile->seed, pile->count - i) : i;

		free(pile->blocks[pick]);
		pile->blocks[pick] = pile->blocks[i];
	}
	munmap(pile->blocks, pile->list_bytes);
}

static void start_threads(void *(*work)(void *pile))
{
	for (size_t i = 0; i < THREADS; i++) {
		pthread_t thread;

		piles[i].seed = i;
		errno = pthread_create(&thread, NULL, work, &piles[i]);
		if (errno)
			err(EXIT_FAILURE, "pthread_create");
	}
}

static void report_after_idling(void)
{
	const char *cgroup = getenv("BENCH_CGROUP");

	sleep_until(clock_ns() + IDLE_NS);
	fprintf(stderr, "@resident_bytes %" PRIu64 "\n", exact_resident_bytes());
	if (cgroup)
		fprintf(stderr, "@cgroup_bytes %" PRIu64 "\n", number_in_file(cgroup, ""));
}

static void *spike_thread(void *argument)
{
	struct pile *pile = argument;

	pile_fill(pile, FILL_BYTES / THREADS, mixed_sizes);
	pthread_barrier_wait(&filled);
	pile_free(crossed ? &piles[(pile - piles + 1) % THREADS] : pile);
	pthread_barrier_wait(&freed);
	pause();
	return NULL;
}

static void run_spike(void)
{
	pthread_barrier_init(&filled, NULL, THREADS);
	pthread_barrier_init(&freed, NULL, THREADS + 1);
	start_threads(spike_thread);
	pthread_barrier_wait(&freed);
	report_after_idling();
}

/* Also reports the least that could stay, were the blocks packed in order from a page boundary. */
static void run_survivors(size_t bytes)
{
	size_t page_bytes = getpagesize(), touched_pages = 0, next_page = 0;
	struct pile *pile = &piles[0];

	if (bytes < mixed_sizes.min || bytes > mixed_sizes.max)
		errx(2, "survivors are of %zu to %zu bytes", mixed_sizes.min, mixed_sizes.max);
	pile_fill(pile, FILL_BYTES, (struct sizes){ bytes, bytes });
	for (size_t i = 0; i < pile->count; i++) {
		size_t first_page = i * bytes / page_bytes;
		size_t end_page = ((i + 1) * bytes - 1) / page_bytes + 1;

		if (random_below(&pile->seed, SURVIVOR_ODDS)) {
			free(pile->blocks[i]);
			continue;
		}
		touched_pages += end_page - (first_page > next_page ? first_page : next_page);
		next_page = end_page;
	}
	munmap(pile->blocks, pile->list_bytes);
	fprintf(stderr, "@touched_bytes %zu\n", touched_pages * page_bytes);
	report_after_idling();
}

/*
 * The timetable is fixed, so that the curves of different allocators line up. Threads take turns to
 * fill, because contention under emulation can slow an allocator many times over.
 */
static void *burst_thread(void *pile)
{
	for (size_t i = 0; i < BURSTS; i++) {
		sleep_until(start_ns + bursts[i].fill_ms * NS_PER_MS);
		pthread_mutex_lock(&turn);
		pile_fill(pile, bursts[i].bytes / THREADS, mixed_sizes);
		pthread_mutex_unlock(&turn);
		if (clock_ns() < start_ns + bursts[i].free_ms * NS_PER_MS)
			late_fills--;
		sleep_until(start_ns + bursts[i].free_ms * NS_PER_MS);
		pile_free(pile);
	}
	pause();
	return NULL;
}

/* Prints a line of milliseconds and resident bytes for each sample. */
static void run_bursts(void)
{
	static char buffer[64 * KIB];

	setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	start_ns = clock_ns();
	start_threads(burst_thread);
	for (uint64_t ns = 0; ns <= TIMELINE_NS; ns += SAMPLE_NS) {
		sleep_until(start_ns + ns);
		printf("%" PRIu64 " %" PRIu64 "\n", (clock_ns() - start_ns) / NS_PER_MS,
		       resident_bytes("/proc/self/statm"));
	}
	fprintf(stderr, "@late_fills %zu\n", late_fills);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	shuffled = !strcmp(mode, "shuffled");
	crossed = !strcmp(mode, "crossed");
	if (shuffled || crossed || !strcmp(mode, "ordered"))
		run_spike();
	else if (!strcmp(mode, "survivors") && argc == 3)
		run_survivors(strtoul(argv[2], NULL, 10));
	else if (!strcmp(mode, "bursts"))
		run_bursts();
	else
		errx(2, "usage: idle ordered|shuffled|crossed | survivors BYTES | bursts");
	return 0;
}
