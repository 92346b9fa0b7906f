// SPDX-License-Identifier: MIT
/* The heap under limit=, mlockall and RLIMIT_AS. */
#include <malloc.h>
#include <sys/resource.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define LIMIT_BYTES (64 * MIB)
#define THREAD_COUNT 8
#define SLOT_COUNT 8
#define STEP_COUNT (in_guest() ? 100 : 600)
#define LOCKED_BYTES (96 * MIB)
#define ADDRESS_LIMIT_BYTES (256 * MIB)
#define POLL_US 20000
#define POLL_COUNT 500

/* Together the threads request four times LIMIT_BYTES, so many calls fail. */
static void *churn_blocks(void *seed)
{
	struct rng rng = { (uintptr_t)seed };
	void *blocks[SLOT_COUNT] = {};
	uintptr_t success_count = 0;

	for (int step = 0; step < STEP_COUNT; step++) {
		size_t index = rng_below(&rng, SLOT_COUNT), bytes = rng_between(&rng, 1, 8 * MIB);

		free(blocks[index]);
		blocks[index] = malloc(bytes);
		if (blocks[index]) {
			touch(blocks[index], bytes);
			success_count++;
		}
	}
	for (int i = 0; i < SLOT_COUNT; i++)
		free(blocks[i]);
	return (void *)success_count;
}

SCENARIO(churn_at_the_limit)
{
	long baseline_bytes = peak_rss_bytes();
	pthread_t threads[THREAD_COUNT];
	uintptr_t success_count = 0;

	for (uintptr_t i = 0; i < THREAD_COUNT; i++)
		threads[i] = start_thread(churn_blocks, (void *)i);
	for (int i = 0; i < THREAD_COUNT; i++)
		success_count += (uintptr_t)join_thread(threads[i]);
	CHECK_OP(peak_rss_bytes() - baseline_bytes, <=, LIMIT_BYTES + LIMIT_BYTES / 8);
	CHECK_OP(success_count, >=, THREAD_COUNT * STEP_COUNT / 10);
	/* The accounting has not drifted. */
	free(touch(malloc(LIMIT_BYTES * 3 / 4), LIMIT_BYTES * 3 / 4));
}

TEST(concurrent_threads_do_not_overshoot_the_limit)
{
	EXPECT_SCENARIO(churn_at_the_limit, "limit=64M");
}

static bool can_lock_enough_memory(void)
{
	void *mapping = mmap(NULL, GIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	bool can_lock = !mlock2(mapping, GIB, MLOCK_ONFAULT);

	munmap(mapping, GIB);
	return can_lock;
}

/* Returns the resident bytes from before the blocks were allocated. */
static long allocate_and_free_locked_memory(void)
{
	struct blocks blocks = blocks_make(LOCKED_BYTES / MIB);
	long baseline_bytes;

	CHECK(!mlockall(MCL_CURRENT | MCL_FUTURE));
	baseline_bytes = rss_bytes();
	blocks_fill(&blocks, MIB, LOCKED_BYTES);
	CHECK_OP(rss_bytes() - baseline_bytes, <=, LOCKED_BYTES * 5 / 4 + 4 * MIB);
	blocks_free(&blocks);
	return baseline_bytes;
}

SCENARIO(trim_locked_memory)
{
	long baseline_bytes = allocate_and_free_locked_memory();

	malloc_trim(0);
	CHECK_OP(rss_bytes() - baseline_bytes, <=, 4 * MIB);
}

SCENARIO(age_locked_memory)
{
	long bound_bytes = allocate_and_free_locked_memory() + 16 * MIB;

	for (int i = 0; i < POLL_COUNT && rss_bytes() > bound_bytes; i++) {
		for (size_t bytes = 1; bytes < MIB; bytes += bytes / 4 + 1)
			free(malloc(bytes));
		usleep(POLL_US);
	}
	CHECK_OP(rss_bytes(), <=, bound_bytes);
}

/* The usual recipe of real-time programs: no release, no mmap block, and a touched reserve. */
SCENARIO(allocate_from_a_locked_reserve)
{
	struct blocks blocks = blocks_make(100000);
	struct rng rng = { 1 };
	long fault_count;

	CHECK(mallopt(M_TRIM_THRESHOLD, -1) && mallopt(M_MMAP_MAX, 0));
	CHECK(!mlockall(MCL_CURRENT | MCL_FUTURE));
	free(touch(malloc(LOCKED_BYTES), LOCKED_BYTES));
	usleep(5 * POLL_US);
	fault_count = page_faults();
	for (int round = 0; round < 2; round++) {
		blocks_fill(&blocks, MIB, LOCKED_BYTES * 3 / 4);
		blocks_free(&blocks);
		free(touch(malloc(HUGE_BYTES), HUGE_BYTES));
	}
	CHECK_OP(page_faults() - fault_count, <=, 16);
	/* Small blocks may need new metadata pages, but no new data page. */
	blocks_fill_mixed(&blocks, &rng, LOCKED_BYTES / 4);
	CHECK_OP(page_faults() - fault_count, <=, 4 * MIB / getpagesize());
}

#define SKIP_WITHOUT_MLOCK()                                                              \
	do {                                                                              \
		if (!can_lock_enough_memory())                                            \
			SKIP(return, "needs CAP_IPC_LOCK or an RLIMIT_MEMLOCK of 1 GiB"); \
	} while (0)

TEST(malloc_trim_releases_locked_memory)
{
	SKIP_WITHOUT_MLOCK();
	EXPECT_SCENARIO(trim_locked_memory, NULL);
}

TEST(locked_memory_is_released_by_age)
{
	SKIP_WITHOUT_MLOCK();
	EXPECT_SCENARIO(age_locked_memory, "delay=50ms");
}

TEST(the_real_time_recipe_takes_no_page_faults)
{
	SKIP_WITHOUT_MLOCK();
	EXPECT_SCENARIO(allocate_from_a_locked_reserve, "delay=20ms");
}

static void limit_address_space(size_t bytes)
{
	CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){ bytes, bytes }));
}

/* Long-lived small blocks are allocated while big temporaries are live. */
SCENARIO(allocate_after_temporaries)
{
	struct blocks survivors = blocks_make(20000);
	void *temporaries[3];

	limit_address_space(GIB);
	for (int round = 0; round < 4; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(temporaries); i++) {
			CHECK((temporaries[i] = malloc(200 * MIB)));
			blocks_fill(&survivors, 1000, MIB);
		}
		for (size_t i = 0; i < ARRAY_SIZE(temporaries); i++)
			free(temporaries[i]);
	}
	CHECK(opaque(malloc(800 * MIB)));
}

TEST(freed_temporaries_leave_their_address_space_to_one_big_block)
{
	EXPECT_SCENARIO(allocate_after_temporaries, NULL);
}

SCENARIO(map_after_exhaustion)
{
	static const size_t sizes[] = { MIB, 16 * KIB, LARGE_BYTES, HUGE_BYTES, 8 * MIB };
	const size_t mapping_bytes = ADDRESS_LIMIT_BYTES * 3 / 4;

	limit_address_space(ADDRESS_LIMIT_BYTES);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		void *mapping;

		exhaust(sizes[i], ADDRESS_LIMIT_BYTES);
		mapping = mmap(NULL, mapping_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (mapping == MAP_FAILED)
			check_failed(__FILE__, __LINE__,
				     "mmap failed after freeing blocks of %zu bytes", sizes[i]);
		munmap(mapping, mapping_bytes);
	}
}

TEST(mmap_succeeds_after_enomem_and_freeing_everything)
{
	EXPECT_SCENARIO(map_after_exhaustion, NULL);
}

TEST_HARNESS_MAIN
