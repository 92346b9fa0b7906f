// SPDX-License-Identifier: MIT
/*
 * Idle memory never causes an OOM kill, on either backend: past a budget it has had MADV_FREE.
 *
 * The library reads its cgroup's limit at start-up, so each scenario is executed inside a new
 * cgroup. Most keep every idle page resident, so that only the kernel can take them.
 * TEST_ROUNDS repeats each case.
 */
#include <malloc.h>

#include "module/module.h"

#define LIMIT_BYTES (48 * MIB)
#define IDLE_BYTES (32 * MIB)
#define FORK_LIMIT_BYTES (128 * MIB)
#define BUDGET_DIVISOR 32
#define BLOCK_BYTES 4000
#define WRITER_COUNT 2
#define PROCESS_COUNT 8
#define RETENTION_VARIABLE "MALLOC_TRIM_THRESHOLD_"

FIXTURE(backend){};

FIXTURE_VARIANT(backend)
{
	const char *options, *default_options;
};

FIXTURE_VARIANT_ADD(backend, device){ "backend=device,delay=60min", "backend=device" };
FIXTURE_VARIANT_ADD(backend, mmap){ "backend=mmap,delay=60min", "backend=mmap" };

FIXTURE_SETUP(backend)
{
	ASSERT_EQ(0, setenv(RETENTION_VARIABLE, "268435456", 1));
}

FIXTURE_TEARDOWN(backend)
{
}

static pid_t start_scenario_in_cgroup(const char *name, const char *options)
{
	pid_t pid = fork_child();

	if (!pid) {
		cgroup_enter();
		exec_scenario(name, options);
	}
	return pid;
}

/* Returns the number of rounds in which the scenario failed or any process was OOM-killed. */
static int count_failed_rounds(const char *name, const char *options, long limit_bytes)
{
	long round_count = get_setting("TEST_ROUNDS", 1);
	int failure_count = 0, kill_count = 0;

	for (long round = 0; round < round_count; round++) {
		int status;
		bool was_killed;

		cgroup_create(limit_bytes);
		status = wait_for(start_scenario_in_cgroup(name, options));
		was_killed = cgroup_read("memory.events", "oom_kill");
		kill_count += was_killed;
		failure_count += status || was_killed;
		cgroup_remove();
	}
	printf("# %s, %s: %d of %ld rounds failed, %d with an OOM kill\n", name, options,
	       failure_count, round_count, kill_count);
	fflush(stdout);
	return failure_count;
}

/* Defines a test whose body runs in a new process, in a cgroup with a limit of @limit_bytes. */
#define TEST_IN_CGROUP(name, limit_bytes)                                                \
	TEST_F(backend, name)                                                            \
	{                                                                                \
		SKIP_UNLESS_GUEST();                                                     \
		EXPECT_EQ(0, count_failed_rounds(#name, variant->options, limit_bytes)); \
	}                                                                                \
	SCENARIO(name)

/* Defines a test that runs on default settings, in a cgroup with a limit of @limit_bytes. */
#define TEST_IN_CGROUP_WITH_DEFAULTS(name, limit_bytes)                                          \
	TEST_F(backend, name)                                                                    \
	{                                                                                        \
		SKIP_UNLESS_GUEST();                                                             \
		ASSERT_EQ(0, unsetenv(RETENTION_VARIABLE));                                      \
		EXPECT_EQ(0, count_failed_rounds(#name, variant->default_options, limit_bytes)); \
	}                                                                                        \
	SCENARIO(name)

/* Allocates and writes @bytes of blocks, and frees them in the same order. */
static void create_idle_pages(long bytes)
{
	void *head = nullptr;
	void **tail = &head;

	for (long count = bytes / BLOCK_BYTES; count; count--) {
		*tail = touch(malloc(BLOCK_BYTES), BLOCK_BYTES);
		tail = *tail;
	}
	*tail = nullptr;
	for (void *next; head; head = next) {
		next = *(void **)head;
		free(head);
	}
	if (getenv(RETENTION_VARIABLE))
		CHECK_OP(rss_bytes(), >, bytes / 8 * 7);
}

static long get_lazy_bytes()
{
	return read_number("/proc/self/smaps_rollup", "LazyFree") * KIB;
}

TEST_IN_CGROUP(idle_pages_past_the_budget_are_lazy, LIMIT_BYTES)
{
	create_idle_pages(IDLE_BYTES);
	CHECK_OP(get_lazy_bytes(), >, IDLE_BYTES - LIMIT_BYTES / BUDGET_DIVISOR - 2 * MIB);
}

TEST_IN_CGROUP(malloc_trim_reads_a_new_limit, GIB)
{
	create_idle_pages(8 * MIB);
	CHECK_OP(get_lazy_bytes(), ==, 0);
	cgroup_write("memory.max", "32M");
	malloc_trim(0);
	create_idle_pages(8 * MIB);
	CHECK_OP(get_lazy_bytes(), >, 4 * MIB);
}

/* The write fails with EAGAIN unless reclaim counts that many pages. */
TEST_IN_CGROUP(memory_reclaim_counts_the_lazy_pages, FORK_LIMIT_BYTES)
{
	create_idle_pages(IDLE_BYTES);
	cgroup_write("memory.reclaim", "16M");
}

TEST_IN_CGROUP(plain_faults, LIMIT_BYTES)
{
	create_idle_pages(IDLE_BYTES);
	touch(map_base_pages(IDLE_BYTES), IDLE_BYTES);
}

static struct {
	void *start;
	long bytes;
	int started_count;
} writers;

/* Takes the write locks of the address space and of one whole VMA, and allocates nothing. */
static void *toggle_vma_flag(void *)
{
	__atomic_fetch_add(&writers.started_count, 1, __ATOMIC_RELAXED);
	for (;;) {
		CHECK(!madvise(writers.start, writers.bytes, MADV_DONTDUMP));
		CHECK(!madvise(writers.start, writers.bytes, MADV_DODUMP));
		usleep(100);
	}
	return nullptr;
}

static void start_writers(void *start, long bytes)
{
	writers.start = start;
	writers.bytes = bytes;
	for (int i = 0; i < WRITER_COUNT; i++)
		start_thread(toggle_vma_flag, nullptr);
	WAIT_UNTIL(__atomic_load_n(&writers.started_count, __ATOMIC_RELAXED) == WRITER_COUNT);
}

/* A shared mapping merges with no other. */
static void start_writers_on_another_vma()
{
	start_writers(mmap(nullptr, PAGE_BYTES, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
		      PAGE_BYTES);
}

TEST_IN_CGROUP(populate_while_writers_wait_for_the_mmap_lock, LIMIT_BYTES)
{
	create_idle_pages(IDLE_BYTES);
	start_writers_on_another_vma();
	CHECK(!madvise(map_base_pages(IDLE_BYTES), IDLE_BYTES, MADV_POPULATE_WRITE));
}

TEST_IN_CGROUP(read_while_writers_wait_for_the_mmap_lock, LIMIT_BYTES)
{
	int zero = open("/dev/zero", O_RDONLY);

	create_idle_pages(IDLE_BYTES);
	start_writers_on_another_vma();
	CHECK_OP(read(zero, map_base_pages(IDLE_BYTES), IDLE_BYTES), ==, IDLE_BYTES);
}

TEST_IN_CGROUP(faults_while_a_writer_waits_for_the_same_vma, LIMIT_BYTES)
{
	void *start = map_base_pages(IDLE_BYTES);

	create_idle_pages(IDLE_BYTES);
	start_writers(start, IDLE_BYTES);
	touch(start, IDLE_BYTES);
}

/* cgroup_remove() ends them. */
static void fork_sleeping_children(int count)
{
	for (; count; count--)
		if (!fork_child())
			for (;;)
				pause();
}

TEST_IN_CGROUP(fork_at_the_limit, LIMIT_BYTES)
{
	long free_bytes;

	create_idle_pages(IDLE_BYTES);
	free_bytes = (LIMIT_BYTES - cgroup_bytes()) / PAGE_BYTES * PAGE_BYTES;
	touch(map_base_pages(free_bytes), free_bytes);
	fork_sleeping_children(8);
}

static void free_fork_and_map(long idle_bytes, int child_count, long mapped_bytes)
{
	create_idle_pages(idle_bytes);
	fork_sleeping_children(child_count);
	touch(map_base_pages(mapped_bytes), mapped_bytes);
}

/* The budget, and each child's page tables for the idle pages, must fit beside the mapping. */
TEST_IN_CGROUP(thirty_children_share_the_idle_pages, FORK_LIMIT_BYTES)
{
	free_fork_and_map(118 * MIB, 30, 100 * MIB);
}

TEST_IN_CGROUP_WITH_DEFAULTS(thirty_children_on_default_settings, FORK_LIMIT_BYTES)
{
	free_fork_and_map(118 * MIB, 30, 104 * MIB);
}

/* A process that retains its idle pages keeps a budget of them dirty, and the budgets add up. */
SCENARIO(free_fork_and_allocate)
{
	const long bytes = 11 * MIB;

	create_idle_pages(bytes);
	stop_self();
	fork_sleeping_children(3);
	touch(map_base_pages(bytes), bytes);
	stop_self();
}

static void run_eight_processes()
{
	pid_t pids[PROCESS_COUNT];

	for (int i = 0; i < PROCESS_COUNT; i++) {
		pids[i] = start_scenario_in_cgroup("free_fork_and_allocate", nullptr);
		wait_for_stop(pids[i]);
	}
	for (int i = 0; i < PROCESS_COUNT; i++)
		CHECK(!kill(pids[i], SIGCONT));
	for (int i = 0; i < PROCESS_COUNT; i++)
		wait_for_stop(pids[i]);
}

TEST_IN_CGROUP(eight_processes_share_one_cgroup, FORK_LIMIT_BYTES)
{
	run_eight_processes();
}

TEST_IN_CGROUP_WITH_DEFAULTS(eight_processes_on_default_settings, FORK_LIMIT_BYTES)
{
	run_eight_processes();
}

struct checked_block {
	uint64_t *words;
	size_t word_count;
	uint64_t seed;
};

/* Every page gets several words, none of them zero. */
#define WORD_STRIDE 61

static void verify_and_free_block(struct checked_block *block)
{
	for (size_t i = 0; i < block->word_count; i += WORD_STRIDE)
		CHECK_OP(block->words[i], ==, (block->seed + i) | 1);
	free(block->words);
	*block = (struct checked_block){};
}

static void allocate_and_fill_block(struct checked_block *block, struct rng *rng)
{
	size_t bytes = rng_size(rng, 10, 19) / sizeof(uint64_t) * sizeof(uint64_t);
	bool is_zeroed = rng_below(rng, 2);

	*block = (struct checked_block){ is_zeroed ? calloc(1, bytes) : malloc(bytes),
					 bytes / sizeof(uint64_t), rng_next(rng) };
	CHECK(block->words && (!is_zeroed || is_filled(block->words, 0, bytes)));
	for (size_t i = 0; i < block->word_count; i += WORD_STRIDE)
		block->words[i] = (block->seed + i) | 1;
}

static long old_shrinker_bytes;

/* Where cgroup reclaim counts its pages, the shrinker can take every lazy page before the LRU. */
static bool has_lost_lazy_pages()
{
	return cgroup_read("memory.stat", "pglazyfreed") ||
	       (kernel_counts_shrinker_pages() &&
		read_total("shrinker_released_bytes") > old_shrinker_bytes);
}

/* Each cycle frees several budgets. It goes on until the kernel has dropped lazy pages. */
static void *cycle_checked_blocks(void *seed)
{
	struct checked_block blocks[64] = {};
	struct rng rng = { (uintptr_t)seed };

	for (int cycle = 0; cycle < 8 || !has_lost_lazy_pages(); cycle++) {
		CHECK_OP(cycle, <, 1000);
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			if (!blocks[i].words)
				allocate_and_fill_block(&blocks[i], &rng);
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			if (rng_below(&rng, 8))
				verify_and_free_block(&blocks[i]);
	}
	return nullptr;
}

TEST_IN_CGROUP(constant_reclaim_loses_no_byte_and_calloc_stays_zero, LIMIT_BYTES)
{
	uintptr_t seed = 2 * (uintptr_t)getpid();
	pthread_t thread;

	old_shrinker_bytes = read_total("shrinker_released_bytes");
	if (!fork_child())
		for (;; usleep(1000))
			cgroup_reclaim(MIB);
	thread = start_thread(cycle_checked_blocks, (void *)seed);
	cycle_checked_blocks((void *)(seed + 1));
	join_thread(thread);
}

TEST_HARNESS_MAIN
