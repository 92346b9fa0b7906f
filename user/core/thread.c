// SPDX-License-Identifier: MIT
/*
 * A scan drains the caches of sleeping threads, with no atomic operation on their fast paths:
 *
 *	scanner				owner, in a slow path
 *	close the gates			store is_busy = 1
 *	wait, interrupt the CPUs	load a gate
 *	load is_busy			if it is closed, take threads_lock and open it
 *	if 0, drain			use the cache; store is_busy = 0
 *
 * The fast paths need no flag, because a scan takes slots from the bottom of a bin, up to the top
 * that it reads, as in a work-stealing deque. A pop stores the top and then loads its gate again;
 * if that is closed, it undoes the store. A late push leaves one slot in the bin.
 *
 * An owner that saw its gate open stored is_busy or the top before that, so the scanner needs the
 * store to be visible. membarrier() would promise this, but sandboxes kill on it. A store leaves a
 * CPU's buffer within microseconds, or at an interrupt, and the scanner relies on either: it waits
 * for a millisecond or more, and it forces a TLB shootdown.
 *
 * A key's destructor retires the cache when its thread exits; the thread's later calls go
 * straight to the slabs. A thread whose first call comes after the destructors have run gets no
 * such notice. So each thread also holds a robust mutex, which the kernel marks at its death.
 */
#include "core/thread.h"

#include <errno.h>
#include <pthread.h>

#include "core/cache_list.h"

/* More than one, so that dead threads are found faster than they can arise. */
#define CHECKS_PER_NEW_THREAD 2
#define DRAIN_ALL_WAIT_NS 1000000

struct thread {
	struct tcache tcache;
	struct link link;
	pthread_mutex_t alive;
	u32 closed_ms; /* when a scan closed its gates; 0 while they are open */
	bool must_shrink;
};

struct scan {
	u32 now_ms, min_closed_ms;
	size_t drained_bytes;
	bool has_interrupted_cpus;
};

static struct tcache no_tcache = { .gates = { { 0, NO_OWNER_ID }, { 0, NO_OWNER_ID } },
				   .shard = shards };
THREAD_LOCAL struct tcache *thread_tcache = &no_tcache;
static THREAD_LOCAL_BOOL is_exiting, is_intercepted;

struct lock threads_lock;
static struct list threads; /* a scan takes the first and appends it */
static size_t thread_count;
static enum interception current_interception;
static pthread_key_t exit_key;
static bool has_exit_key;

/* The pass over all threads that threads_scan() is making, or made last. */
static struct {
	u32 start_ms;
	size_t remaining_count;
	bool is_periodic;
} pass;

void threads_init(void (*destructor)(void *value))
{
	has_exit_key = !pthread_key_create(&exit_key, destructor);
}

static void set_gate(struct tcache *tcache, enum gate_index gate, bool can_alloc, bool can_free)
{
	store_relaxed(&tcache->gates[gate].alloc_limit, can_alloc ? SMALL_MAX_BYTES + 1 : 0);
	store_relaxed(&tcache->gates[gate].free_id, can_free ? tcache->owner_id : NO_OWNER_ID);
}

/* Only its owner opens the gates of @thread. */
static void open_gates_locked(struct thread *thread)
{
	enum interception interception = is_intercepted ? INTERCEPT_ALL : current_interception;

	set_gate(&thread->tcache, GATE_INTERNAL, true, true);
	set_gate(&thread->tcache, GATE_PUBLIC, interception == INTERCEPT_NONE,
		 interception != INTERCEPT_ALL);
	thread->closed_ms = 0;
}

static void close_gates_locked(struct thread *thread, u32 now_ms)
{
	if (thread->closed_ms)
		return;
	for (enum gate_index gate = 0; gate < GATE_COUNT; gate++)
		set_gate(&thread->tcache, gate, false, false);
	thread->closed_ms = now_ms;
}

static void register_thread_locked(struct thread *thread)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&thread->alive, &attributes);
	pthread_mutex_lock(&thread->alive);
	list_append(&threads, &thread->link);
	cache_list_add_locked(&thread->tcache.cached);
	thread->tcache.shard->thread_count++;
	thread_count++;
}

/*
 * The caller holds thread->alive, and has reset the cache. No fork can hold a shard, since it
 * takes threads_lock first.
 */
static void retire_thread_locked(struct thread *thread)
{
	struct shard *shard = thread->tcache.shard;

	list_remove(&threads, &thread->link);
	cache_list_remove_locked(&thread->tcache.cached);
	shard->thread_count--;
	thread_count--;
	pthread_mutex_unlock(&thread->alive);
	shard_lock(shard);
	tcache_destroy_locked(&thread->tcache);
	meta_free_locked(shard, thread);
	shard_unlock(shard);
}

/* Moves the first thread to the end and returns it; or retires it, if it is dead. */
static struct thread *rotate_threads_locked(void)
{
	struct thread *thread = container_of(threads.first, struct thread, link);

	if (pthread_mutex_trylock(&thread->alive) == EOWNERDEAD) {
		tcache_reset(&thread->tcache);
		retire_thread_locked(thread);
		return NULL;
	}
	list_remove(&threads, &thread->link);
	list_append(&threads, &thread->link);
	return thread;
}

static bool create_tcache(void)
{
	struct thread *thread;
	struct shard *shard;

	if (is_exiting || !lock_acquire_unless_forking(&threads_lock))
		return false;
	for (size_t count = min_size(CHECKS_PER_NEW_THREAD, thread_count); count; count--)
		rotate_threads_locked();
	shard = shard_choose_locked();
	thread = meta_alloc(shard, sizeof(*thread));
	if (thread) {
		tcache_init(&thread->tcache, shard);
		thread->must_shrink = false;
		open_gates_locked(thread);
		register_thread_locked(thread);
	}
	lock_release(&threads_lock);
	if (!thread)
		return false;
	/* First, because pthread_setspecific() may call calloc(). */
	thread_tcache = &thread->tcache;
	if (has_exit_key)
		pthread_setspecific(exit_key, thread);
	return true;
}

struct tcache *thread_enter_slow(void)
{
	struct tcache *tcache = thread_tcache;
	struct thread *thread;
	bool must_shrink;

	if (tcache == &no_tcache && !create_tcache())
		return NULL;
	tcache = thread_tcache;
	thread = container_of(tcache, struct thread, tcache);
	tcache_begin_call(tcache);
	if (load_acquire(&tcache->gates[GATE_INTERNAL].alloc_limit))
		return tcache;
	if (!lock_acquire_unless_forking(&threads_lock)) {
		tcache_end_call(tcache);
		return NULL;
	}
	open_gates_locked(thread);
	must_shrink = thread->must_shrink;
	thread->must_shrink = false;
	lock_release(&threads_lock);
	if (must_shrink)
		tcache_halve(tcache);
	return tcache;
}

void thread_exit(void)
{
	struct tcache *tcache = thread_tcache == &no_tcache ? NULL : thread_enter();

	is_exiting = true;
	thread_tcache = &no_tcache;
	/* During a fork the cache stays on the list, where its robust mutex will reveal it. */
	if (!tcache)
		return;
	tcache_reset(tcache);
	tcache_end_call(tcache);
	if (lock_acquire_unless_forking(&threads_lock)) {
		retire_thread_locked(container_of(tcache, struct thread, tcache));
		lock_release(&threads_lock);
	}
}

void threads_set_interception(enum interception interception)
{
	lock_acquire(&threads_lock);
	current_interception = interception;
	list_for_each_entry(thread, &threads, struct thread, link)
		close_gates_locked(thread, decay_read_clock());
	lock_release(&threads_lock);
}

void thread_intercept_all(void)
{
	is_intercepted = true;
	set_gate(thread_tcache, GATE_PUBLIC, false, false);
}

static void visit_thread_locked(struct thread *thread, struct scan *scan)
{
	struct tcache *tcache = &thread->tcache;

	if (!load_relaxed(&tcache->capacity_bytes))
		return;
	if (!thread->closed_ms) {
		thread->must_shrink = pass.is_periodic ||
				      load_relaxed(&tcache->quota_bytes) > tcache_get_fair_quota();
		return close_gates_locked(thread, scan->now_ms);
	}
	if ((s32)(scan->now_ms - thread->closed_ms) < (s32)scan->min_closed_ms)
		return;
	if (!scan->has_interrupted_cpus && !single_threaded())
		os_interrupt_cpus();
	scan->has_interrupted_cpus = true;
	if (load_acquire(&tcache->is_busy))
		return;
	scan->drained_bytes += tcache->capacity_bytes;
	tcache_reset(tcache);
}

static void scan_threads_locked(struct scan *scan, size_t max_count, size_t max_bytes)
{
	for (;
	     max_count && pass.remaining_count && threads.first && scan->drained_bytes < max_bytes;
	     max_count--) {
		struct thread *thread = rotate_threads_locked();

		store_relaxed(&pass.remaining_count, pass.remaining_count - 1);
		if (thread)
			visit_thread_locked(thread, scan);
	}
}

void threads_scan(bool is_new_tick)
{
	struct scan scan = { .now_ms = decay_read_clock(), .min_closed_ms = TCACHE_IDLE_MS };
	bool is_due = is_new_tick || (threads_need_scan() &&
				      scan.now_ms - load_relaxed(&pass.start_ms) >= TCACHE_IDLE_MS);

	if ((!is_due && !load_relaxed(&pass.remaining_count)) || !lock_try(&threads_lock))
		return;
	if (is_new_tick || !pass.remaining_count) {
		store_relaxed(&pass.start_ms, scan.now_ms);
		store_relaxed(&pass.remaining_count, thread_count);
		pass.is_periodic = is_new_tick;
		store_relaxed(&tcache_budget.is_exhausted, false);
	}
	scan_threads_locked(&scan, TCACHE_SCAN_COUNT, TCACHE_SCAN_BYTES);
	if (pass.remaining_count && threads.first)
		decay_request();
	lock_release(&threads_lock);
}

void threads_drain_all(void)
{
	struct tcache *own = thread_tcache == &no_tcache ? NULL : thread_enter();
	struct scan scan = { .now_ms = decay_read_clock() };
	bool has_others = false;
	u32 unused = 0;

	if (own) {
		tcache_reset(own);
		tcache_end_call(own);
	}
	if (!lock_acquire_unless_forking(&threads_lock))
		return;
	list_for_each_entry(thread, &threads, struct thread, link) {
		if (!load_relaxed(&thread->tcache.capacity_bytes))
			continue;
		has_others = true;
		close_gates_locked(thread, scan.now_ms);
	}
	/* With the lock held, no gate opens and closes again within the wait. */
	while (has_others && futex_wait_for(&unused, 0, DRAIN_ALL_WAIT_NS))
		;
	scan.now_ms = decay_read_clock();
	store_relaxed(&pass.remaining_count, thread_count);
	pass.is_periodic = false;
	scan_threads_locked(&scan, SIZE_MAX, SIZE_MAX);
	lock_release(&threads_lock);
}

struct thread_totals threads_get_totals_locked(void)
{
	struct thread_totals totals = { 0 };

	list_for_each_entry(thread, &threads, struct thread, link) {
		size_t quota_bytes = load_relaxed(&thread->tcache.quota_bytes);

		totals.cached_bytes += tcache_count_bytes(&thread->tcache);
		totals.capacity_bytes += load_relaxed(&thread->tcache.capacity_bytes);
		totals.quota_bytes += quota_bytes;
		totals.holder_count += !!quota_bytes;
	}
	for (struct shard *shard = shards; shard < shards + get_shard_count(); shard++)
		totals.spare_bytes += load_relaxed(&shard->cached.large_bytes);
	/* Two threads may count their exchanges of a spare block in the other order. */
	if ((ptrdiff_t)totals.spare_bytes < 0)
		totals.spare_bytes = 0;
	return totals;
}

/* The others may have been halfway through changing their caches, so those stay as they are. */
void threads_reinit_child(void)
{
	threads = (struct list){ NULL, NULL };
	thread_count = pass.remaining_count = 0;
	control_block.caches = 0;
	for (u32 i = 0; i < get_shard_count(); i++) {
		cache_list_add_locked(&shards[i].cached);
		shards[i].cached.large_bytes =
			shards[i].spare_block ? shards[i].spare_block->bytes : 0;
		shards[i].thread_count = 0;
		shards[i].remote_frees.capacity_bytes = 0;
	}
	thread_tcache->shard->remote_frees.capacity_bytes = thread_tcache->remote_capacity_bytes;
	tcache_budget = (struct tcache_budget){ .quota_bytes = thread_tcache->quota_bytes,
						.holder_count = !!thread_tcache->quota_bytes };
	/* The child has a new thread id, and holds no robust mutex. */
	if (thread_tcache != &no_tcache)
		register_thread_locked(container_of(thread_tcache, struct thread, tcache));
}
