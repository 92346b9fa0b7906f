// SPDX-License-Identifier: MIT
/*
 * Invariant: sleeping threads are cheap. With nothing live, they pin at most 16 MiB plus 32 KiB a
 * thread after malloc_trim(), and they do not take a busy thread's cache away.
 */
#include <malloc.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "lib/harness.h"
#include "malloc/property.h"

constexpr long PINNED_BASE_BYTES = 16 * MIB;
constexpr long PINNED_BYTES_PER_THREAD = 32 * KIB;

/* Over all threads. They limit a case's memory and time. */
constexpr size_t MAX_LIVE_BYTES = 64 * MIB;
constexpr size_t MAX_LIVE_BLOCKS = 150'000;
constexpr size_t MAX_THREAD_COUNT = 1000;
constexpr size_t MAX_GUEST_THREAD_COUNT = 200;

constexpr int WINDOW_COUNT = 5;
constexpr int WINDOW_PAIR_COUNT = 2000;
constexpr int WARM_UP_PAUSE_COUNT = 5;
constexpr int WARM_UP_PAUSE_US = 15000;

enum freeing_thread {
	FREED_BY_OWNER,
	FREED_BY_NEXT_THREAD,
	FREED_BY_MAIN_THREAD,
	FREEING_THREAD_COUNT
};

static const char *const FREEING_THREAD_NAMES[] = { "their owner", "the next thread",
						    "the main thread" };

/* Each thread serves request_count requests of block_count blocks, and then sleeps. */
static struct {
	size_t thread_count, request_count, block_count;
	int low_shift, high_shift;
	enum free_order order;
	enum freeing_thread freeing_thread; /* of the last request */
	bool is_concurrent; /* or else one thread runs at a time */
	uint64_t seed;
} pool;

static void **pool_blocks;
static pthread_barrier_t all_allocated;
static sem_t thread_done;

/*
 * Counted by the interposed functions below. Volatile, because glibc declares malloc and free as
 * leaf functions, which cannot change this file's variables.
 */
static thread_local volatile long system_call_count;

int madvise(void *start, size_t bytes, int advice)
{
	system_call_count++;
	return (int)syscall(SYS_madvise, start, bytes, advice);
}

int munmap(void *start, size_t bytes)
{
	system_call_count++;
	return (int)syscall(SYS_munmap, start, bytes);
}

void *mmap(void *start, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	system_call_count++;
	return (void *)syscall(SYS_mmap, start, bytes, protection, flags, fd, offset);
}

static void allocate_request(size_t thread_index, struct rng *rng)
{
	for (size_t i = 0; i < pool.block_count; i++) {
		size_t bytes = rng_size(rng, pool.low_shift, pool.high_shift);

		pool_blocks[thread_index * pool.block_count + i] = touch(malloc(bytes), bytes);
	}
}

static void free_request(size_t thread_index, struct rng *rng)
{
	free_blocks_in_order(pool_blocks + thread_index * pool.block_count, pool.block_count,
			     pool.order, rng);
}

static void *serve_then_sleep(void *argument)
{
	size_t index = (size_t)argument;
	struct rng rng = { pool.seed + index };

	for (size_t request = 1; request < pool.request_count; request++) {
		allocate_request(index, &rng);
		free_request(index, &rng);
	}
	allocate_request(index, &rng);
	if (pool.is_concurrent)
		pthread_barrier_wait(&all_allocated);
	if (pool.freeing_thread == FREED_BY_OWNER)
		free_request(index, &rng);
	if (pool.freeing_thread == FREED_BY_NEXT_THREAD && index)
		free_request(index - 1, &rng);
	sem_post(&thread_done);
	sleep_forever();
}

static void choose_pool(struct rng *rng)
{
	size_t mean_bytes;

	pool.thread_count = PICK_NUMBER(rng, 8, 40, 200, 500, MAX_THREAD_COUNT);
	if (in_guest())
		pool.thread_count = MIN(pool.thread_count, MAX_GUEST_THREAD_COUNT);
	pool.high_shift = (int)PICK_NUMBER(rng, 7, 10, 13, 15, 16, 18, 20);
	pool.low_shift = (int)rng_between(rng, 3, pool.high_shift - 1);
	pool.request_count = PICK_NUMBER(rng, 1, 3, 8);
	pool.order = rng_below(rng, FREE_ORDER_COUNT);
	pool.freeing_thread =
		rng_below(rng, 2) ? FREED_BY_OWNER : rng_below(rng, FREEING_THREAD_COUNT);
	pool.is_concurrent = rng_below(rng, 2);
	pool.seed = rng_next(rng);
	mean_bytes = 3 * ((1UL << pool.high_shift) - (1UL << pool.low_shift)) / 2 /
		     (pool.high_shift - pool.low_shift);
	pool.thread_count = MIN(pool.thread_count, MAX_LIVE_BYTES / mean_bytes);
	pool.block_count = MIN(MAX_LIVE_BYTES / mean_bytes, MAX_LIVE_BLOCKS) / pool.thread_count;
	log_case("%zu threads, %s, serve %zu requests of %zu blocks of 2^%d to 2^%d bytes",
		 pool.thread_count, pool.is_concurrent ? "concurrently" : "in turn",
		 pool.request_count, pool.block_count, pool.low_shift, pool.high_shift);
	log_case("the last are freed by %s, %s", FREEING_THREAD_NAMES[pool.freeing_thread],
		 FREE_ORDER_NAMES[pool.order]);
}

/* Returns when nothing is live and no thread of the pool will call the allocator again. */
static void run_pool(struct rng *rng)
{
	choose_pool(rng);
	pool_blocks = (void **)map_shared_table(MAX_LIVE_BLOCKS * sizeof(*pool_blocks));
	CHECK(!sem_init(&thread_done, 0, 0));
	CHECK(!pthread_barrier_init(&all_allocated, nullptr, pool.thread_count));
	for (size_t i = 0; i < pool.thread_count; i++) {
		start_measured_thread(serve_then_sleep, (void *)i);
		if (!pool.is_concurrent)
			CHECK(!sem_wait(&thread_done));
	}
	for (size_t i = 0; pool.is_concurrent && i < pool.thread_count; i++)
		CHECK(!sem_wait(&thread_done));
	for (size_t i = 0; pool.freeing_thread == FREED_BY_MAIN_THREAD && i < pool.thread_count;
	     i++)
		free_request(i, rng);
	if (pool.freeing_thread == FREED_BY_NEXT_THREAD)
		free_request(pool.thread_count - 1, rng);
}

SCENARIO(trim_beside_sleeping_threads)
{
	struct rng rng = make_case_rng();
	long baseline_bytes = rss_bytes(), pinned_kib, limit_kib;

	run_pool(&rng);
	malloc_trim(0);
	pinned_kib = (get_rss_without_stacks() - baseline_bytes) / KIB;
	limit_kib = (PINNED_BASE_BYTES + (long)pool.thread_count * PINNED_BYTES_PER_THREAD) / KIB;
	CHECK_OP(pinned_kib, <=, limit_kib);
}

TEST(sleeping_threads_pin_little)
{
	EXPECT_EQ(0, count_failed_cases("trim_beside_sleeping_threads", 16, 6));
}

static long get_thread_fault_count()
{
	struct rusage usage;

	CHECK(!getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_minflt + usage.ru_majflt;
}

/* Page faults, system calls and changes of address in one window of malloc and free pairs. */
static long count_cache_misses(size_t bytes)
{
	long count = -get_thread_fault_count() - system_call_count;
	uintptr_t previous_address = 0;

	for (int i = 0; i < WINDOW_PAIR_COUNT; i++) {
		void *block = touch(malloc(bytes), bytes);

		count += i && (uintptr_t)block != previous_address;
		previous_address = (uintptr_t)block;
		free(block);
	}
	return count + get_thread_fault_count() + system_call_count;
}

static size_t pick_busy_size(struct rng *rng)
{
	size_t bytes = PICK_NUMBER(rng, 64, 3000, 20 * KIB, 100 * KIB, 100 * KIB, 100 * KIB);

	log_case("the busy thread allocates %zu bytes", bytes);
	return bytes;
}

SCENARIO(loop_beside_sleeping_threads)
{
	struct rng rng = make_case_rng();
	size_t bytes = pick_busy_size(&rng);
	long fewest_misses = LONG_MAX;

	run_pool(&rng);
	/* Otherwise the loop's calls may release the pool's idle pages as they age. */
	malloc_trim(0);
	/* The first window warms the cache, and periodic work may fall in another. */
	for (int window = 0; window < WINDOW_COUNT && fewest_misses; window++) {
		long miss_count = count_cache_misses(bytes);

		fewest_misses = MIN(fewest_misses, miss_count);
	}
	CHECK_OP(fewest_misses, ==, 0);
}

TEST(a_busy_thread_reuses_its_block)
{
	EXPECT_EQ(0, count_failed_cases("loop_beside_sleeping_threads", 6, 2));
}

/*
 * Single-stepping by the trap flag needs no tracer. With ptrace each step costs two context
 * switches, which take milliseconds on a busy machine.
 */
#ifdef __x86_64__
constexpr greg_t TRAP_FLAG = 0x100;
constexpr int STEPPED_PAIR_COUNT = 3;
constexpr int MAX_ATTEMPT_COUNT = 30;
/* Stepping stops here, as one step may take 300 microseconds in a virtual machine. */
constexpr int MAX_STEP_COUNT = 5000;

static volatile sig_atomic_t is_stepping, step_count;

static void count_step(int, siginfo_t *, void *context)
{
	greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];

	*flags = is_stepping && step_count < MAX_STEP_COUNT ? *flags | TRAP_FLAG :
							      *flags & ~TRAP_FLAG;
	step_count++;
}

static int count_pair_instructions(size_t bytes)
{
	int count;

	step_count = 0;
	is_stepping = true;
	CHECK(!raise(SIGTRAP));
	step_count = 0;
	free(malloc(bytes));
	count = step_count;
	is_stepping = false;
	return count;
}

/*
 * The fewest in @attempt_count pairs, or the first count within @limit. A stepped pair is so slow
 * that periodic work often falls in it.
 */
static int count_fewest_instructions(size_t bytes, struct rng *rng, int attempt_count, int limit)
{
	int fewest = MAX_STEP_COUNT;

	/* Cache misses, at which an allocator may recompute the thread's share of the budget. */
	for (size_t other_bytes = bytes / 2; other_bytes <= 2 * bytes; other_bytes += bytes / 4)
		free(malloc(other_bytes + rng_below(rng, bytes / 4)));
	/* A thread counts as asleep only after some milliseconds without a call. */
	for (int pause = 0; pause < WARM_UP_PAUSE_COUNT; pause++) {
		usleep(WARM_UP_PAUSE_US);
		for (int i = 0; i < WINDOW_PAIR_COUNT; i++)
			free(malloc(bytes));
	}
	for (int attempt = 0; attempt < attempt_count && fewest > limit; attempt++) {
		int count;

		for (int i = 0; i < WINDOW_PAIR_COUNT; i++)
			free(malloc(bytes));
		count = count_pair_instructions(bytes);
		fewest = MIN(fewest, count);
	}
	return fewest;
}

/* The shared heap also returns the same block without a fault, but by a much longer path. */
SCENARIO(step_beside_sleeping_threads)
{
	struct sigaction action = { .sa_sigaction = count_step, .sa_flags = SA_SIGINFO };
	struct rng rng = make_case_rng();
	size_t bytes = pick_busy_size(&rng);
	int instructions_alone, instructions_beside_sleepers;

	CHECK(!sigaction(SIGTRAP, &action, nullptr));
	/* An allocator may omit its locks in a process that has never had a second thread. */
	join_thread(start_measured_thread(opaque, nullptr));
	instructions_alone = count_fewest_instructions(bytes, &rng, STEPPED_PAIR_COUNT, 0);
	run_pool(&rng);
	instructions_beside_sleepers =
		count_fewest_instructions(bytes, &rng, MAX_ATTEMPT_COUNT, 2 * instructions_alone);
	CHECK_OP(instructions_alone, >, 0);
	CHECK_OP(2 * instructions_alone, <, MAX_STEP_COUNT);
	CHECK_OP(instructions_beside_sleepers, <=, 2 * instructions_alone);
}

TEST(a_busy_thread_keeps_its_fast_path)
{
	EXPECT_EQ(0, count_failed_cases("step_beside_sleeping_threads", 7, 2));
}
#endif /* __x86_64__ */

TEST_HARNESS_MAIN
