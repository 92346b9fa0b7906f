// SPDX-License-Identifier: MIT
#include "debug/runtime/fork_barrier.h"

#include "core/thread.h"

#define STRIPE_COUNT 8
/* Longer than most forks, so that the modes rarely miss a call. Only the first call waits. */
#define CLOSED_TIMEOUT_NS 20000000
#define DRAIN_POLL_NS 20000

enum {
	BARRIER_OPEN,
	BARRIER_CLOSED,
	BARRIER_TIMED_OUT
};

static u32 barrier_state;
static SPARSE struct stripe {
	u32 call_count;
} CACHE_ALIGNED stripes[STRIPE_COUNT];
/* NULL outside a call, and in one that began while the process had one thread. */
static THREAD_LOCAL struct stripe *thread_stripe;

void fork_barrier_leave_threaded(void)
{
	if (thread_stripe)
		__atomic_sub_fetch(&thread_stripe->call_count, 1, __ATOMIC_RELEASE);
	thread_stripe = NULL;
}

bool fork_barrier_enter_threaded(void)
{
	for (;;) {
		u32 state;

		thread_stripe = &stripes[thread_tcache->owner_id % STRIPE_COUNT];
		/* Sequentially consistent with the store and the loads in fork_barrier_close(). */
		__atomic_add_fetch(&thread_stripe->call_count, 1, __ATOMIC_SEQ_CST);
		state = __atomic_load_n(&barrier_state, __ATOMIC_SEQ_CST);
		if (likely(state == BARRIER_OPEN))
			return true;
		fork_barrier_leave_threaded();
		if (state == BARRIER_TIMED_OUT)
			return false;
		if (!futex_wait_for(&barrier_state, BARRIER_CLOSED, CLOSED_TIMEOUT_NS))
			try_cmpxchg(&barrier_state, &state, BARRIER_TIMED_OUT);
	}
}

/* The caller may have entered the barrier itself, if it forks in an mcheck() handler. */
void fork_barrier_close(void)
{
	__atomic_store_n(&barrier_state, BARRIER_CLOSED, __ATOMIC_SEQ_CST);
	for (struct stripe *stripe = stripes; stripe < stripes + STRIPE_COUNT; stripe++)
		for (u32 count; (count = __atomic_load_n(&stripe->call_count, __ATOMIC_SEQ_CST)) >
				(stripe == thread_stripe);)
			futex_wait_for(&stripe->call_count, count, DRAIN_POLL_NS);
}

void fork_barrier_open(void)
{
	store_release(&barrier_state, BARRIER_OPEN);
	futex_wake_all(&barrier_state);
}

/* Another thread may have incremented call_count and not yet loaded barrier_state. */
void fork_barrier_reinit_child(void)
{
	for (struct stripe *stripe = stripes; stripe < stripes + STRIPE_COUNT; stripe++)
		stripe->call_count = stripe == thread_stripe;
}
