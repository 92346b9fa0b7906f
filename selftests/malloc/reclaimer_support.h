/* SPDX-License-Identifier: MIT */
/* Workers, bursts and polling for the tests of background=auto. Each case is a new process. */
#ifndef SELFTESTS_MALLOC_RECLAIMER_SUPPORT_H
#define SELFTESTS_MALLOC_RECLAIMER_SUPPORT_H

#include <semaphore.h>
#include <sys/prctl.h>

#include "lib/harness.h"
#include "malloc/blocks.h"
#include "malloc/property.h"

#define OPTIONS "backend=mmap,delay=40ms"
#define POLL_INTERVAL_US 1000
#define MAX_POLL_COUNT 20000
#define SKIP_STATUS 77
#define BURST_BYTES (2 * MIB)
/* Metadata, stacks and the test's own tables. */
#define RESIDUE_BYTES (640 * KIB)
/* No other process has this user id, so RLIMIT_NPROC counts only the test's threads. */
#define PRIVATE_UID (0x40000000 + getpid())

#define WAIT_UNTIL(condition)                                                        \
	for (int poll_count = 0; !(condition); poll_count++) {                       \
		if (poll_count == MAX_POLL_COUNT)                                    \
			check_failed(__FILE__, __LINE__, "timeout: %s", #condition); \
		usleep(POLL_INTERVAL_US);                                            \
	}

/* Defines a test whose body runs in a new process with these KARENA_OPTIONS. */
#define TEST_WITH_OPTIONS(name, options)               \
	static void scenario_##name(void);             \
	TEST(name)                                     \
	{                                              \
		struct outcome child;                  \
                                                       \
		run_scenario(&child, #name, options);  \
		if (child.status == SKIP_STATUS)       \
			SKIP(return, "%s", child.err); \
		EXPECT_SUCCESS(&child);                \
	}                                              \
	SCENARIO(name)

static inline void skip_if(bool condition, const char *reason)
{
	if (!condition)
		return;
	fputs(reason, stderr);
	_exit(SKIP_STATUS);
}

/* A joined thread is counted until the kernel has reaped it, so poll for a decrease. */
static inline long count_threads()
{
	return read_number("/proc/self/status", "Threads");
}

struct worker {
	pthread_t thread;
	void (*function)();
	sem_t ready, stop;
};

static inline void *run_worker(void *argument)
{
	struct worker *worker = argument;

	if (worker->function)
		worker->function();
	sem_post(&worker->ready);
	while (sem_wait(&worker->stop))
		;
	return nullptr;
}

static inline void init_worker(struct worker *worker, void (*function)())
{
	worker->function = function;
	CHECK(!sem_init(&worker->ready, 0, 0) && !sem_init(&worker->stop, 0, 0));
}

/* Returns when the new thread has called @function, which may be null. The thread then sleeps. */
static inline void start_worker(struct worker *worker, void (*function)())
{
	init_worker(worker, function);
	worker->thread = start_thread(run_worker, worker);
	CHECK(!sem_wait(&worker->ready));
}

static inline void stop_worker(struct worker *worker)
{
	sem_post(&worker->stop);
	join_thread(worker->thread);
}

/* In a single-threaded process. */
static inline void start_worker_and_reclaimer(struct worker *worker)
{
	start_worker(worker, nullptr);
	CHECK_OP(count_threads(), ==, 3);
}

/* Leaves blocks of many classes in the thread's cache, and idle pages below the dirty limit. */
static inline void allocate_and_free_burst()
{
	void *head = nullptr;

	for (size_t total_bytes = 0, bytes = 16; total_bytes < BURST_BYTES; total_bytes += bytes) {
		void **block;

		bytes = bytes < 16 * KIB ? bytes + bytes / 4 : 16;
		block = touch(malloc(bytes), bytes);
		*block = head;
		head = block;
	}
	for (void *next; head; head = next) {
		next = *(void **)head;
		free(head);
	}
}

static inline void set_no_new_privs()
{
	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
}

#endif /* SELFTESTS_MALLOC_RECLAIMER_SUPPORT_H */
