// SPDX-License-Identifier: MIT
/* Threads that sleep: in blocking regions, in great numbers, and under the loader's lock. */
#include <link.h>
#include <poll.h>
#include <semaphore.h>

#include "gc/probes.h"
#include "lib/harness.h"

#define IDLE_THREAD_COUNT 300

static sem_t is_ready;
static int pipe_fds[2];

static void wait_until_ready(void)
{
	while (sem_wait(&is_ready))
		;
}

/* Returns NULL if a signal has interrupted it. */
static void *poll_pipe(void *result)
{
	sem_post(&is_ready);
	return poll(&(struct pollfd){ .fd = pipe_fds[0], .events = POLLIN }, 1, -1) == 1 ? result :
											   NULL;
}

static pthread_t start_sleeper(void *(*function)(void *))
{
	pthread_t thread;

	CHECK(!pipe(pipe_fds));
	thread = start_thread(function, pipe_fds);
	wait_until_ready();
	return thread;
}

static void wake_sleepers(void)
{
	CHECK_OP(write(pipe_fds[1], "", 1), ==, 1);
}

static void *hold_across_blocking_call(void *result)
{
	void *word;

	plant(0, &word);
	result = karena_gc_call_blocking(poll_pipe, result);
	opaque(&word);
	return result;
}

TEST(a_blocking_call_is_not_interrupted_and_its_caller_is_scanned)
{
	pthread_t thread = start_sleeper(hold_across_blocking_call);

	for (int i = 0; i < 20; i++) {
		collect();
		apart(collect);
	}
	EXPECT_TRUE(is_intact(0));
	wake_sleepers();
	EXPECT_NE(NULL, join_thread(thread));
}

TEST(a_thread_is_cancelled_in_a_blocking_call)
{
	pthread_t thread = start_sleeper(hold_across_blocking_call);

	ASSERT_EQ(0, pthread_cancel(thread));
	EXPECT_EQ(PTHREAD_CANCELED, join_thread(thread));
	collect();
	EXPECT_FALSE(is_alive(0));
}

static void collect_in_child(void *)
{
	alarm(100);
	plant(1, map_table(KIB));
	collect();
	CHECK(!is_alive(1));
}

static void check_child_collects(void)
{
	struct outcome outcome;

	run_function(&outcome, collect_in_child, NULL);
	CHECK_OP(outcome.status, ==, 0);
}

TEST(a_child_forgets_the_blocking_threads)
{
	pthread_t thread = start_sleeper(hold_across_blocking_call);

	check_child_collects();
	wake_sleepers();
	join_thread(thread);
}

static int sleep_in_callback(struct dl_phdr_info *, size_t, void *)
{
	char byte;

	sem_post(&is_ready);
	CHECK_OP(read(pipe_fds[0], &byte, 1), ==, 1);
	return 1;
}

static void *hold_loader_lock(void *)
{
	dl_iterate_phdr(sleep_in_callback, NULL);
	return NULL;
}

TEST(another_thread_holds_the_loader_s_lock)
{
	pthread_t thread = start_sleeper(hold_loader_lock);

	check_child_collects();
	collect();
	check_child_collects();
	wake_sleepers();
	join_thread(thread);
}

static int fork_in_callback(struct dl_phdr_info *, size_t, void *)
{
	check_child_collects();
	return 1;
}

TEST(the_forking_thread_holds_the_loader_s_lock)
{
	EXPECT_EQ(1, dl_iterate_phdr(fork_in_callback, NULL));
}

SCENARIO(search_for_leaks_in_child)
{
	pthread_t thread;
	pid_t child;

	CHECK(!sem_init(&is_ready, 0, 0));
	thread = start_sleeper(hold_loader_lock);
	child = fork();
	if (!child) {
		alarm(100);
		exit(0);
	}
	CHECK_OP(wait_for(child), <, 128);
	wake_sleepers();
	join_thread(thread);
	_exit(0);
}

TEST(a_leak_search_in_a_child_needs_no_loader_s_lock)
{
	EXPECT_SCENARIO(search_for_leaks_in_child, "leaks=1");
}

static void *allocate_and_sleep(void *result)
{
	for (size_t bytes = 16; bytes <= 320; bytes += 16)
		CHECK(karena_gc_alloc(bytes));
	return karena_gc_call_blocking(poll_pipe, result);
}

/* Each thread allocates under 4 KiB, in 20 size classes. */
TEST(threads_that_allocate_little_share_their_slabs)
{
	pthread_t threads[IDLE_THREAD_COUNT];

	karena_gc_pause();
	ASSERT_EQ(0, pipe(pipe_fds));
	for (int i = 0; i < IDLE_THREAD_COUNT; i++) {
		threads[i] = start_thread(allocate_and_sleep, NULL);
		wait_until_ready();
	}
	EXPECT_LT(gc_stats().heap_bytes, 4 * MIB);
	wake_sleepers();
	for (int i = 0; i < IDLE_THREAD_COUNT; i++)
		join_thread(threads[i]);
}

int main(int argc, char **argv)
{
	sem_init(&is_ready, 0, 0);
	return test_harness_run(argc, argv);
}
