// SPDX-License-Identifier: MIT
#include "mark/mark_workers.h"

#include <pthread.h>
#include <unistd.h>

#include "arena/os.h"
#include "mark/nofault.h"
#include "mark/stopped.h"

#define IDLE_TIMEOUT_NS 2000000000ULL
#define START_TIMEOUT_NS (WORLD_TIMEOUT_MS * 1000000ULL)
/* The value in workers.tids of a worker that has not yet stored its thread id. */
#define STARTING UINT32_MAX

static struct {
	u32 tids[MAX_MARK_WORKERS]; /* 0 for an unused index */
	u32 wake_count;
	void (*work)(unsigned int index);
} workers;

static bool try_to_exit(u32 *tid)
{
	if (!world_lock_acquire_within(0))
		return false;
	*tid = 0;
	world_lock_release();
	return true;
}

static void *run_worker(void *argument)
{
	u32 *tid = argument, seen_count = load_acquire(&workers.wake_count);

	(void)pthread_setname_np(pthread_self(), "karena-mark");
	signal_change_mask(SIG_UNBLOCK, NOFAULT_SIGNALS);
	store_release(tid, gettid());
	futex_wake(tid);
	while (futex_wait_for(&workers.wake_count, seen_count, IDLE_TIMEOUT_NS) ||
	       !try_to_exit(tid)) {
		void (*work)(unsigned int index);

		if (load_acquire(&workers.wake_count) == seen_count)
			continue;
		seen_count = load_acquire(&workers.wake_count);
		work = load_relaxed(&workers.work);
		work(tid - workers.tids + 1);
	}
	return NULL;
}

size_t mark_workers_choose_count(size_t max_count)
{
	return min_size(os_cpu_count() - 1, min_size(max_count, MAX_MARK_WORKERS));
}

void mark_workers_start(size_t max_count)
{
	size_t count = mark_workers_choose_count(max_count);
	pthread_t thread;

	if (!world_lock_acquire_within(0))
		return;
	for (u32 *tid = workers.tids; tid < workers.tids + count; tid++) {
		if (load_relaxed(tid))
			continue;
		store_relaxed(tid, STARTING);
		if (os_start_thread(&thread, 0, run_worker, tid)) {
			store_relaxed(tid, 0);
			break;
		}
		pthread_detach(thread);
	}
	world_lock_release();
}

void mark_workers_wait_until_started(void)
{
	for (u32 *tid = workers.tids; tid < workers.tids + MAX_MARK_WORKERS; tid++)
		while (load_acquire(tid) == STARTING)
			if (!futex_wait_for(tid, STARTING, START_TIMEOUT_NS))
				return;
}

void mark_workers_wake(void (*work)(unsigned int index))
{
	store_relaxed(&workers.work, work);
	__atomic_add_fetch(&workers.wake_count, 1, __ATOMIC_RELEASE);
	futex_wake_all(&workers.wake_count);
}

unsigned int mark_workers_get_count(void)
{
	unsigned int count = 0;

	for (size_t i = 0; i < MAX_MARK_WORKERS; i++)
		count += !!load_relaxed(&workers.tids[i]);
	return count;
}

unsigned int mark_workers_get_max_index(void)
{
	unsigned int index = MAX_MARK_WORKERS;

	while (index && !load_relaxed(&workers.tids[index - 1]))
		index--;
	return index;
}

bool mark_workers_include(pid_t tid)
{
	for (size_t i = 0; i < MAX_MARK_WORKERS; i++)
		if (load_relaxed(&workers.tids[i]) == (u32)tid)
			return true;
	return false;
}

void mark_workers_reinit_child(void)
{
	for (size_t i = 0; i < MAX_MARK_WORKERS; i++)
		workers.tids[i] = 0;
}
