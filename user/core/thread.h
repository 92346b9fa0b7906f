// SPDX-License-Identifier: MIT
/* Which cache a thread uses from its first call to its last, and who drains it while it sleeps. */
#ifndef KARENA_CORE_THREAD_H
#define KARENA_CORE_THREAD_H

#include "core/tcache.h"

/* Never NULL: threads without a cache share one whose gates are closed. */
extern HIDDEN THREAD_LOCAL struct tcache *thread_tcache;

/* Guards the list of threads, their gates, and their spread over the shards. */
extern HIDDEN struct lock threads_lock;

/* Which of the program's calls miss at GATE_PUBLIC, so that a higher layer sees them. */
enum interception {
	INTERCEPT_NONE,
	INTERCEPT_ALLOC,
	INTERCEPT_ALL
};

/* @destructor is to run when a thread with a cache exits, and to call thread_exit(). */
void threads_init(void (*destructor)(void *value));
void thread_exit(void);

struct tcache *thread_enter_slow(void);

/*
 * Begins a call on the caller's cache, which is created on first use. Returns NULL, with no call
 * begun, once the thread is exiting, during a fork, or without memory.
 */
static inline struct tcache *thread_enter(void)
{
	struct tcache *tcache = thread_tcache;

	tcache_begin_call(tcache);
	return likely(tcache_is_open(tcache)) ? tcache : thread_enter_slow();
}

/* The shard of the caller's cache; shard 0 if it has none. */
static inline struct shard *thread_get_shard(void)
{
	return thread_tcache->shard;
}

/* For every thread, now and to come. */
void threads_set_interception(enum interception interception);
/* INTERCEPT_ALL for the calling thread until it exits, whatever is set for the others. */
void thread_intercept_all(void);

/* Whether threads_scan() has work, or will have when TCACHE_IDLE_MS have passed. */
static inline bool threads_need_scan(void)
{
	return load_relaxed(&tcache_budget.is_exhausted);
}

/* A bounded step towards draining sleeping threads, and shrinking busy ones in a new tick. */
void threads_scan(bool is_new_tick);
/* Drains every cache whose thread makes no call for a millisecond, and the caller's own. */
void threads_drain_all(void);

struct thread_totals {
	size_t cached_bytes, capacity_bytes, quota_bytes, holder_count;
	size_t spare_bytes; /* in the shards' spare blocks */
};

struct thread_totals threads_get_totals_locked(void);

/* In the child of a fork, where the caller is the only thread. */
void threads_reinit_child(void);

#endif /* KARENA_CORE_THREAD_H */
