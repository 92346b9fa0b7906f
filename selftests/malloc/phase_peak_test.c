// SPDX-License-Identifier: MIT
/*
 * Invariant: growth reuses first. When each phase frees its blocks before the next allocates blocks
 * of another size, the peak is at most 1.25 times the pages that the largest phase wrote, plus 8
 * MiB.
 */
#include <malloc.h>
#include <semaphore.h>
#include <sys/param.h>

#include "lib/harness.h"
#include "malloc/property.h"

constexpr long PEAK_SLACK_DIVISOR = 4;
constexpr long PEAK_SLACK_BYTES = 8 * MIB;

constexpr int PHASE_COUNT = 4;
constexpr size_t MIN_PHASE_BYTES = 40 * MIB;
constexpr size_t MAX_PHASE_BYTES = 100 * MIB;
constexpr size_t MAX_BLOCK_COUNT = 500'000;

enum threading {
	MAIN_THREAD_ONLY,
	THREADS_EXIT,
	THREADS_SLEEP,
	THREADS_SLEEP_MAIN_FREES
};

static const char *const THREADING_NAMES[] = {
	"the main thread runs every phase",
	"a thread runs each phase and exits",
	"a thread runs each phase and sleeps",
	"a thread allocates each phase and sleeps; the main thread frees",
};

static struct {
	size_t block_bytes, block_count;
	enum free_order order;
} phase;

static struct rng rng;
static enum threading threading;
static struct page_set *written_pages;
static void **blocks;
static sem_t phase_done;

static void free_phase()
{
	free_blocks_in_order(blocks, phase.block_count, phase.order, &rng);
}

static void *allocate_and_free_phase(void *)
{
	for (size_t i = 0; i < phase.block_count; i++) {
		blocks[i] = malloc(phase.block_bytes);
		page_set_write(written_pages, blocks[i], phase.block_bytes);
	}
	if (threading != THREADS_SLEEP_MAIN_FREES)
		free_phase();
	return nullptr;
}

static void *run_phase_then_sleep(void *)
{
	allocate_and_free_phase(nullptr);
	sem_post(&phase_done);
	sleep_forever();
}

static void run_phase()
{
	if (threading == MAIN_THREAD_ONLY) {
		allocate_and_free_phase(nullptr);
	} else if (threading == THREADS_EXIT) {
		join_thread(start_measured_thread(allocate_and_free_phase, nullptr));
	} else {
		start_measured_thread(run_phase_then_sleep, nullptr);
		CHECK(!sem_wait(&phase_done));
	}
	if (threading == THREADS_SLEEP_MAIN_FREES)
		free_phase();
}

/* One size from each of four bands between 16 bytes and @phase_bytes, in a random order. */
static void choose_sizes(size_t sizes[PHASE_COUNT], size_t phase_bytes)
{
	sizes[0] = rng_size(&rng, 4, 11);
	sizes[1] = rng_size(&rng, 11, 17);
	sizes[2] = rng_size(&rng, 17, 23);
	sizes[3] = phase_bytes / PICK_NUMBER(&rng, 1, 1, 2, 4);
	for (int count = PHASE_COUNT; count > 1; count--) {
		size_t index = rng_below(&rng, count), bytes = sizes[index];

		sizes[index] = sizes[count - 1];
		sizes[count - 1] = bytes;
	}
}

static void run_phases()
{
	size_t phase_bytes = PICK_NUMBER(&rng, MIN_PHASE_BYTES, 64 * MIB, MAX_PHASE_BYTES);
	long baseline_bytes, largest_bytes = 0;
	size_t sizes[PHASE_COUNT];

	log_case("%s", THREADING_NAMES[threading]);
	choose_sizes(sizes, phase_bytes);
	written_pages = page_set_create();
	blocks = (void **)map_shared_table(MAX_BLOCK_COUNT * sizeof(*blocks));
	CHECK(!sem_init(&phase_done, 0, 0));
	reset_peak_rss();
	baseline_bytes = peak_rss_bytes();
	for (int i = 0; i < PHASE_COUNT; i++) {
		long peak_kib, limit_kib;

		phase.block_bytes = sizes[i];
		phase.block_count = MIN(phase_bytes / sizes[i], MAX_BLOCK_COUNT);
		phase.order = rng_below(&rng, FREE_ORDER_COUNT);
		page_set_clear(written_pages);
		run_phase();
		log_case("%zu blocks of %zu bytes on %ld KiB of pages, freed %s", phase.block_count,
			 phase.block_bytes, page_set_get_bytes(written_pages) / KIB,
			 FREE_ORDER_NAMES[phase.order]);
		largest_bytes = MAX(largest_bytes, page_set_get_bytes(written_pages));
		peak_kib = (peak_rss_bytes() - baseline_bytes) / KIB;
		limit_kib =
			(largest_bytes + largest_bytes / PEAK_SLACK_DIVISOR + PEAK_SLACK_BYTES) /
			KIB;
		CHECK_OP(peak_kib, <=, limit_kib);
	}
}

SCENARIO(run_phases_in_one_thread)
{
	rng = make_case_rng();
	run_phases();
}

TEST(a_phase_reuses_the_memory_of_the_last)
{
	EXPECT_EQ(0, count_failed_cases("run_phases_in_one_thread", 8, 2));
}

SCENARIO(run_each_phase_in_a_new_thread)
{
	rng = make_case_rng();
	threading = rng_between(&rng, THREADS_EXIT, THREADS_SLEEP_MAIN_FREES);
	run_phases();
}

TEST(a_phase_reuses_the_memory_of_another_thread)
{
	EXPECT_EQ(0, count_failed_cases("run_each_phase_in_a_new_thread", 9, 3));
}

/* The second phase spans several ticks, and first fills the arenas that growth has emptied. */
SCENARIO(run_a_slow_phase_with_small_frees)
{
	constexpr size_t BLOCK_BYTES = 160 * KIB;
	constexpr size_t PHASE_BYTES = 64 * MIB;
	constexpr size_t BLOCK_COUNT = PHASE_BYTES / BLOCK_BYTES;
	long baseline_bytes = peak_rss_bytes();
	static void *slow_blocks[BLOCK_COUNT];
	void *halves[2];

	/* As with the module, no dirty limit empties the heap between the phases. */
	CHECK(mallopt(M_TRIM_THRESHOLD, 4 * PHASE_BYTES));
	for (size_t i = 0; i < BLOCK_COUNT; i++)
		slow_blocks[i] = touch(malloc(BLOCK_BYTES), BLOCK_BYTES);
	free_blocks_in_order(slow_blocks, BLOCK_COUNT, FREE_FIFO, &rng);
	for (size_t i = 0; i < ARRAY_SIZE(halves); i++)
		halves[i] = touch(malloc(PHASE_BYTES / 2), PHASE_BYTES / 2);
	free_blocks_in_order(halves, ARRAY_SIZE(halves), FREE_FIFO, &rng);
	for (size_t i = 0; i < BLOCK_COUNT; i++) {
		free(malloc(4 * BLOCK_BYTES + i % 8 * BLOCK_BYTES));
		touch(malloc(BLOCK_BYTES), BLOCK_BYTES);
		usleep(4000);
	}
	CHECK_OP(peak_rss_bytes() - baseline_bytes, <=,
		 PHASE_BYTES + PHASE_BYTES / PEAK_SLACK_DIVISOR + PEAK_SLACK_BYTES);
}

TEST(a_slow_phase_is_not_taken_for_a_steady_heap)
{
	EXPECT_SCENARIO(run_a_slow_phase_with_small_frees, "delay=4s");
}

TEST_HARNESS_MAIN
