// SPDX-License-Identifier: MIT
/*
 * fork takes libc's locks after the prepare handlers, and other threads allocate under those
 * locks. So no thread may wait for the heap between karena's prepare handler and the fork, and
 * the child's heap must be usable whatever those threads were doing. A deadlock ends in SIGALRM.
 */
#include <malloc.h>
#include <pwd.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "lib/harness.h"
#include "malloc/blocks.h"
#include "malloc/directory.h"

#define FORK_COUNT 40
#define WORKER_COUNT 2
#define SHARED_SLOT_COUNT 64
#define BURST_BYTES (512 * KIB)
/* popen's list of descriptors to close outgrows its first allocation, under popen's lock. */
#define OPEN_PIPE_COUNT 12
#define ATFORK_BATCH_COUNT 100
#define HANDOFF_US 2000

/* From plugins/early_atfork.c. */
extern void (*last_prepare_handler)(void);
extern bool registered_before_libc;

static atomic_bool stop_requested;
/* Blocks that any thread, or the child, may take and free. Each starts with its own address. */
static _Atomic(void *) shared_blocks[SHARED_SLOT_COUNT];
static atomic_uint_fast64_t next_seed;

static void restart_timeout(void)
{
	alarm(in_guest() ? 100 : 10);
}

static void replace_shared_block(size_t index, void **block)
{
	void **previous;

	if (block)
		*block = (void *)block;
	previous = (void **)atomic_exchange(&shared_blocks[index], (void *)block);
	CHECK(!previous || *previous == (void *)previous);
	free((void *)previous);
}

static void free_shared_blocks(void)
{
	for (size_t i = 0; i < SHARED_SLOT_COUNT; i++)
		replace_shared_block(i, NULL);
}

/* Allocates, resizes and frees a block of each power of two up to 2^@max_shift bytes. */
static void allocate_each_size(struct rng *rng, int max_shift)
{
	for (int shift = 4; shift < max_shift; shift++) {
		size_t bytes = rng_size(rng, shift, shift + 1);
		char *block = shift % 3 ? malloc(bytes) : aligned_alloc(256, bytes), *resized;

		CHECK(block);
		block[0] = (char)shift;
		resized = realloc(block, rng_size(rng, 4, shift < 20 ? shift + 2 : 21));
		CHECK(resized && resized[0] == shift);
		replace_shared_block(rng_below(rng, SHARED_SLOT_COUNT), (void **)resized);
	}
}

/* More blocks of one size than a thread cache holds, so that it is refilled and flushed. */
static void allocate_burst(size_t bytes)
{
	void **chain = NULL, **block;

	for (size_t total_bytes = 0; total_bytes < BURST_BYTES; total_bytes += bytes) {
		block = (void **)calloc(1, bytes);
		CHECK(block && !*block);
		*block = (void *)chain;
		chain = block;
	}
	for (; chain; chain = block) {
		block = (void **)*chain;
		free((void *)chain);
	}
}

static void *use_heap(void *)
{
	struct rng rng = { next_seed++ };

	allocate_each_size(&rng, rng_below(&rng, 4) ? 21 : 26);
	allocate_burst(rng_size(&rng, 9, 17));
	return NULL;
}

static void fork_and_check_child(void)
{
	pid_t pid;

	restart_timeout();
	pid = fork();
	if (!pid) {
		restart_timeout();
		last_prepare_handler = NULL;
		free_shared_blocks();
		use_heap(NULL);
		malloc_trim(0);
		join_thread(start_thread(use_heap, NULL));
		_exit(0);
	}
	CHECK_OP(wait_for(pid), ==, 0);
}

/* Without exit(), whose leak report would count the blocks that libc retains. */
[[noreturn]] static void finish_scenario(void)
{
	free_shared_blocks();
	_exit(0);
}

static pthread_mutex_t held_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t lock_is_held, fork_is_prepared;

static void acquire_held_lock(void)
{
	sem_post(&fork_is_prepared);
	pthread_mutex_lock(&held_lock);
	pthread_mutex_unlock(&held_lock);
}

static void *(*operation_under_lock)(void *);

static void *run_operation_under_lock(void *has_cache)
{
	if (has_cache)
		use_heap(NULL);
	pthread_mutex_lock(&held_lock);
	sem_post(&lock_is_held);
	sem_wait(&fork_is_prepared);
	operation_under_lock(NULL);
	pthread_mutex_unlock(&held_lock);
	return NULL;
}

/* Each fork can proceed only after @operation has run entirely after karena's prepare handler. */
static void fork_after_operation(void *(*operation)(void *))
{
	CHECK(registered_before_libc);
	sem_init(&lock_is_held, 0, 0);
	sem_init(&fork_is_prepared, 0, 0);
	operation_under_lock = operation;
	last_prepare_handler = acquire_held_lock;
	use_heap(NULL);
	for (int i = 0; i < FORK_COUNT / 4; i++) {
		pthread_t thread =
			start_thread(run_operation_under_lock, i % 2 ? &held_lock : NULL);

		sem_wait(&lock_is_held);
		fork_and_check_child();
		join_thread(thread);
	}
	finish_scenario();
}

static void *run_thread_to_exit(void *)
{
	return join_thread(start_thread(use_heap, NULL));
}

static void *trim_and_read_statistics(void *)
{
	free_shared_blocks();
	malloc_trim(0);
	mallinfo2();
	return NULL;
}

SCENARIO(allocate_under_lock)
{
	fork_after_operation(use_heap);
}

SCENARIO(exit_thread_under_lock)
{
	fork_after_operation(run_thread_to_exit);
}

SCENARIO(trim_under_lock)
{
	fork_after_operation(trim_and_read_statistics);
}

static void *(*repeated_operation)(void *);

/* A new thread has an empty cache, so each of its allocations takes the slow path. */
static void *repeat_operation(void *in_new_threads)
{
	while (!stop_requested)
		if (in_new_threads)
			join_thread(start_thread(repeated_operation, NULL));
		else
			repeated_operation(NULL);
	return NULL;
}

static void yield_to_workers(void)
{
	usleep(HANDOFF_US);
}

/* The workers keep running through the fork itself, so the child sees them at random points. */
static void fork_during_operation(void *(*operation)(void *))
{
	pthread_t workers[WORKER_COUNT];

	repeated_operation = operation;
	operation(NULL);
	for (int i = 0; i < WORKER_COUNT; i++)
		workers[i] = start_thread(repeat_operation, i % 2 ? NULL : &held_lock);
	for (int i = 0; i < FORK_COUNT; i++) {
		last_prepare_handler = i % 2 ? yield_to_workers : NULL;
		fork_and_check_child();
	}
	stop_requested = true;
	for (int i = 0; i < WORKER_COUNT; i++)
		join_thread(workers[i]);
	finish_scenario();
}

static FILE *open_pipe(void)
{
	FILE *stream = popen(":", "r"); /* NOLINT(bugprone-command-processor,cert-env33-c) */

	CHECK(stream);
	return stream;
}

static void *open_and_close_pipe(void *)
{
	CHECK(!pclose(open_pipe()));
	return NULL;
}

static ssize_t write_with_allocation(void *, const char *, size_t bytes)
{
	use_heap(NULL);
	return (ssize_t)bytes;
}

/* fflush(NULL) calls the stream's write function under the lock of the list of streams. */
static void *flush_all_streams(void *)
{
	FILE *stream =
		fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_with_allocation });

	CHECK(stream && fputc('x', stream) == 'x');
	CHECK(!fflush(NULL) && !fclose(stream));
	/* The lock is not fair: without a pause the forking thread would starve. */
	usleep(HANDOFF_US);
	return NULL;
}

static void *look_up_user(void *)
{
	struct passwd entry, *result;
	char strings[4 * KIB];

	getpwuid_r(0, &entry, strings, sizeof(strings), &result);
	return NULL;
}

SCENARIO(fork_during_allocation)
{
	fork_during_operation(use_heap);
}

SCENARIO(fork_during_popen)
{
	for (int i = 0; i < OPEN_PIPE_COUNT; i++)
		open_pipe();
	fork_during_operation(open_and_close_pipe);
}

SCENARIO(fork_during_fflush)
{
	fork_during_operation(flush_all_streams);
}

SCENARIO(fork_during_nss_lookup)
{
	fork_during_operation(look_up_user);
}

/*
 * The array of handlers grows under a lock that fork retakes after each handler. The growth must
 * end within a handler: glibc's fork reads an element after it has dropped that lock.
 */
static void *register_fork_handlers(void *)
{
	for (int i = 0; i < ATFORK_BATCH_COUNT; i++)
		CHECK(!pthread_atfork(NULL, NULL, NULL));
	return NULL;
}

SCENARIO(fork_during_pthread_atfork)
{
	fork_after_operation(register_fork_handlers);
}

FIXTURE(mode){};

FIXTURE_VARIANT(mode)
{
	const char *options;
};

FIXTURE_VARIANT_ADD(mode, plain){ NULL };
FIXTURE_VARIANT_ADD(mode, check){ "check=1" };
FIXTURE_VARIANT_ADD(mode, leaks){ "leaks=1" };
FIXTURE_VARIANT_ADD(mode, profile){ "profile=profile,sample=4K" };
FIXTURE_VARIANT_ADD(mode, trace){ "trace=trace" };

FIXTURE_SETUP(mode)
{
}

FIXTURE_TEARDOWN(mode)
{
}

#define TEST_IN_EACH_MODE(scenario)                                             \
	TEST_F(mode, scenario)                                                  \
	{                                                                       \
		struct outcome child;                                           \
                                                                                \
		run_scenario_in_directory(&child, #scenario, variant->options); \
		EXPECT_SUCCESS(&child);                                         \
	}

TEST_IN_EACH_MODE(allocate_under_lock)
TEST_IN_EACH_MODE(exit_thread_under_lock)
TEST_IN_EACH_MODE(trim_under_lock)
TEST_IN_EACH_MODE(fork_during_allocation)
TEST_IN_EACH_MODE(fork_during_popen)
TEST_IN_EACH_MODE(fork_during_pthread_atfork)

TEST(fork_during_fflush)
{
	EXPECT_SCENARIO(fork_during_fflush, NULL);
}

TEST(fork_during_nss_lookup)
{
	EXPECT_SCENARIO(fork_during_nss_lookup, NULL);
}

static volatile sig_atomic_t handler_fork_count;

static void fork_in_handler(int)
{
	pid_t pid = fork();

	if (!pid)
		_exit(0);
	if (pid < 0 || waitpid(pid, nullptr, 0) != pid)
		_exit(1);
	handler_fork_count++;
}

/* glibc takes no lock in the fork of a single-threaded process, so a handler may interrupt malloc.
 */
SCENARIO(fork_from_a_signal_handler)
{
	struct blocks blocks = blocks_make(64);
	struct rng rng = { 1 };

	CHECK(signal(SIGPROF, fork_in_handler) != SIG_ERR);
	CHECK(!setitimer(ITIMER_PROF, &(struct itimerval){ { 0, 1000 }, { 0, 1000 } }, nullptr));
	while (handler_fork_count < 100) {
		restart_timeout();
		while (blocks.count < blocks.capacity)
			blocks.items[blocks.count++] = malloc(rng_size(&rng, 14, 23));
		blocks_free(&blocks);
	}
	_exit(0);
}

TEST(a_signal_handler_can_fork_inside_malloc)
{
	EXPECT_SCENARIO(fork_from_a_signal_handler, NULL);
}

TEST_HARNESS_MAIN
