// SPDX-License-Identifier: MIT
/* Starting the heap, and leaving it at the end of a thread. */
#include "core/init.h"

#include "arena/device.h"
#include "base/memcheck.h"
#include "base/options.h"
#include "core/fork.h"
#include "core/inspect.h"
#include "core/trim.h"

bool heap_is_ready;

/* The key's value is not to be trusted: a reused stack can bring a dead thread's. */
static void exit_thread(void *)
{
	thread_exit();
	trim_poll(0);
}

/* Maps the first arena while the device is open. */
static void reserve_arena(void)
{
	struct span span;

	shard_lock(shards);
	span = span_alloc_locked(shards, &shards->spans, PAGEMAP_UNIT_BYTES, MIN_ALIGN);
	if (span.start)
		span_free_locked(span);
	shard_unlock(shards);
}

static void start_heap(char **envp)
{
	static struct lock start_lock;

	lock_acquire(&start_lock);
	if (!heap_is_ready) {
		os_init();
		memcheck_detect();
		arenas_init();
		options_init(envp);
		decay_init();
		decay_read_memory_limit();
		classes_init();
		pagemap_init();
		shards_init();
		threads_init(exit_thread);
		device_attach();
		if (device.doorbell)
			reserve_arena();
		device_close();
		inspect_init();
		store_release(&heap_is_ready, true);
		fork_init();
	}
	lock_release(&start_lock);
}

void heap_init_slow(void)
{
	start_heap(NULL);
}

/*
 * The library is linked to start before all others. Its fork handlers then run
 * innermost, as glibc's locking does, and no sandbox is up when it opens the
 * device. It also starts before libc has set environ.
 */
__attribute__((constructor(101))) static void construct(int, char **, char **envp)
{
	start_heap(envp);
}
