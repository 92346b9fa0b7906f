// SPDX-License-Identifier: MIT
/*
 * The order of locks, all of which the prepare handler takes:
 *
 *	handlers_lock
 *	each handler's own		in the order in which they were added
 *	the same, of handlers that serve malloc
 *	threads_lock
 *	shard->pages.lock		another shard's only by lock_try()
 *	shard->pages.reclaim_lock
 *	decay_lock			otherwise only by lock_try()
 *
 * After that handler, fork() takes locks of libc's, which differ between releases, and other
 * threads allocate and free while they hold those. So the malloc family never waits for a fork
 * for more than a moment. It then does without the heap: a new block gets a mapping of its own
 * (core/mmap_block.h), and a freed one goes on a queue (core/remote_free.h).
 */
#include "core/fork.h"

#include <pthread.h>

#include "core/trim.h"

static struct lock handlers_lock;
static struct list handlers;

/* A fork takes no lock if the process has one thread. */
static bool is_locked_for_fork;
/* The holder of the locks can add a shard. */
static u32 locked_shard_count;

static void for_each_page_lock(u32 shard_count, void (*apply)(struct lock *lock))
{
	for (u32 i = 0; i < shard_count; i++)
		apply(&shards[i].pages.lock);
	for (u32 i = 0; i < shard_count; i++)
		apply(&shards[i].pages.reclaim_lock);
	apply(&decay_lock);
}

void heap_lock_all(void)
{
	lock_acquire(&threads_lock);
	locked_shard_count = get_shard_count();
	for_each_page_lock(locked_shard_count, lock_acquire);
	lock_set_recursive(true);
}

void heap_unlock_all(void)
{
	lock_set_recursive(false);
	for_each_page_lock(locked_shard_count, lock_release);
	lock_release(&threads_lock);
}

bool heap_is_unlocked(void)
{
	for (u32 i = 0; i < get_shard_count(); i++)
		if (lock_is_held(&shards[i].pages.lock) ||
		    lock_is_held(&shards[i].pages.reclaim_lock))
			return false;
	return !lock_is_held(&threads_lock) && !lock_is_held(&decay_lock);
}

static void add_handler_locked(struct atfork_handler *handler)
{
	if (!handler->is_added)
		list_append(&handlers, &handler->link);
	store_release(&handler->is_added, true);
}

void fork_add_handler(struct atfork_handler *handler)
{
	if (load_acquire(&handler->is_added))
		return;
	lock_acquire(&handlers_lock);
	add_handler_locked(handler);
	lock_release(&handlers_lock);
}

bool fork_try_block(struct atfork_handler *handler)
{
	if (!lock_try(&handlers_lock))
		return false;
	add_handler_locked(handler);
	return true;
}

void fork_unblock(void)
{
	lock_release(&handlers_lock);
}

static void lock_handlers(bool serves_malloc)
{
	list_for_each_entry(handler, &handlers, struct atfork_handler, link) {
		if (handler->serves_malloc != serves_malloc)
			continue;
		handler->lock();
		handler->is_locked = true;
	}
}

/* Another fork handler may have added one meanwhile. */
static void unlock_handlers(void)
{
	for (struct link *link = handlers.last; link; link = link->prev) {
		struct atfork_handler *handler = container_of(link, struct atfork_handler, link);

		if (handler->is_locked)
			handler->unlock();
		handler->is_locked = false;
	}
}

/* With one thread, a held lock means that a signal handler has interrupted its holder. */
static bool is_heap_interrupted(void)
{
	return !is_locked_for_fork && single_threaded() && !heap_is_unlocked();
}

static void prepare_fork(void)
{
	if (!is_heap_interrupted())
		trim_before_fork();
	if (single_threaded())
		return;
	lock_acquire(&handlers_lock);
	lock_handlers(false);
	counter_add(&fork_sequence, 1);
	lock_handlers(true);
	heap_lock_all();
	is_locked_for_fork = true;
}

static void finish_fork(void)
{
	if (!is_locked_for_fork)
		return;
	is_locked_for_fork = false;
	heap_unlock_all();
	counter_add(&fork_sequence, 1);
	unlock_handlers();
	lock_release(&handlers_lock);
}

static void finish_fork_in_child(void)
{
	threads_reinit_child();
	for (struct shard *shard = shards; shard < shards + get_shard_count(); shard++) {
		thp_reinit_child(&shard->pages.thp);
		/* Or its first touch there would fault a huge page on the parent's credit. */
		if (shard->pages.thp_arena && !is_heap_interrupted()) {
			shard_lock(shard);
			arena_group_end_thp_locked(&shard->pages);
			shard_unlock(shard);
		}
	}
	list_for_each_entry(handler, &handlers, struct atfork_handler, link)
		handler->reinit_child();
	finish_fork();
}

void fork_init(void)
{
	pthread_atfork(prepare_fork, finish_fork, finish_fork_in_child);
}
