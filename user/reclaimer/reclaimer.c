// SPDX-License-Identifier: MIT
#include "reclaimer/reclaimer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "arena/device.h"
#include "base/options.h"
#include "base/report.h"
#include "core/init.h"
#include "core/inspect.h"
#include "core/trim.h"

#define NS_PER_MS 1000000
/* One tick of the coarse clock at 100 Hz, so that a wake-up finds the decay tick begun. */
#define CLOCK_MARGIN_MS 10
/* However long the delay option, so that a request of the tool is seen soon. */
#define MAX_SLEEP_MS 250
/* A step can be due for a whole second after a refused arena, and must not spin meanwhile. */
#define MAX_STEPS_PER_TICK 1024
/* With room for the static TLS of the program's libraries, which glibc takes out of it. */
#define AUTO_STACK_BYTES (512 * KIB)
/* A program that keeps creating and joining threads pays for this many starts a second. */
#define MAX_STARTS_PER_SECOND 8

/* In a page with MADV_WIPEONFORK: a child of a raw clone() must not wait for the thread either. */
struct state {
	struct lock lock; /* guards the rest; the reclaimer never takes it */
	u32 is_running;
	u32 thread_count;
	uintptr_t epoch; /* the key's value in the threads that @thread_count counts */
	pthread_t thread;
	u32 window_ms, start_count;
	bool is_requested, is_disabled; /* by reclaimer_set_enabled() */
};

THREAD_LOCAL_BOOL is_reclaimer_thread;
static struct state *state;
static pthread_key_t exit_key;
static bool is_withdrawn; /* for good */

static bool has_work(void)
{
	struct page_counts totals = pages_get_totals();
	struct thread_totals caches;

	if (page_counts_get_idle(&totals) || !lock_acquire_unless_forking(&threads_lock))
		return true;
	caches = threads_get_totals_locked();
	lock_release(&threads_lock);
	return caches.capacity_bytes || caches.spare_bytes;
}

/* With no cache and no idle page left, the program's next call takes a step, which wakes it. */
static void park_until_used(void)
{
	exchange(&reclaimer_is_parked, 1);
	decay_request();
	full_barrier();
	if (!has_work() && load_relaxed(&state->is_running))
		futex_wait(&reclaimer_is_parked, 1);
	store_relaxed(&reclaimer_is_parked, 0);
}

static void run_due_steps(void)
{
	decay_read_clock();
	for (size_t count = 0; decay_is_due() && count < MAX_STEPS_PER_TICK; count++)
		trim_run_step(0);
}

static void *run_reclaimer(void *unused)
{
	is_reclaimer_thread = true;
	/* This calls prctl(), on which a seccomp filter inherited through exec may kill. */
	if (options.background == BACKGROUND_ON)
		(void)pthread_setname_np(pthread_self(), "karena");
	while (load_acquire(&state->is_running)) {
		u32 elapsed_ms = decay_read_clock() - load_relaxed(&decay_trigger.tick_start_ms);
		u64 sleep_ms = min_size(sub_sat(decay_trigger.tick_ms, elapsed_ms), MAX_SLEEP_MS);

		store_relaxed(&inspect_block.is_polled, true);
		futex_wait_for(&state->is_running, true, (sleep_ms + CLOCK_MARGIN_MS) * NS_PER_MS);
		run_due_steps();
		store_relaxed(&inspect_block.is_polled, false);
		if (!has_work())
			park_until_used();
	}
	decay_set_timer(false);
	run_due_steps();
	return unused;
}

/* A program that has a malloc of its own may never use it. */
static bool is_heap_in_use(void)
{
	return load_relaxed(&shards->meta.arena_bytes);
}

static bool is_needed_locked(void)
{
	if (options.background == BACKGROUND_ON)
		return state->thread_count;
	if (state->is_disabled || load_relaxed(&is_withdrawn))
		return false;
	if (state->is_requested)
		return state->thread_count;
	return state->thread_count >= 2 && is_heap_in_use();
}

static bool take_start_token_locked(void)
{
	u32 now_ms = decay_read_clock();

	if (now_ms - state->window_ms >= 1000) {
		state->window_ms = now_ms;
		state->start_count = 0;
	}
	return state->start_count++ < MAX_STARTS_PER_SECOND;
}

void reclaimer_start(void)
{
	bool is_forced = options.background == BACKGROUND_ON;
	int error = 0;

	lock_acquire(&state->lock);
	if (!state->is_running && is_needed_locked() && take_start_token_locked()) {
		store_release(&state->is_running, true);
		decay_set_timer(true);
		error = os_start_thread(&state->thread, is_forced ? 0 : AUTO_STACK_BYTES,
					run_reclaimer, NULL);
	}
	if (error) {
		state->is_running = false;
		decay_set_timer(false);
	}
	lock_release(&state->lock);
	if (error && is_forced)
		report("background=1, but cannot start the thread: %s", strerrordesc_np(error));
}

/* Returns whether it was running. */
static bool stop_unless_needed_locked(void)
{
	int cancel_state;

	if (!state->is_running || is_needed_locked())
		return false;
	store_release(&state->is_running, false);
	futex_wake(&state->is_running);
	exchange(&reclaimer_is_parked, 0);
	futex_wake(&reclaimer_is_parked);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_join(state->thread, NULL);
	pthread_setcancelstate(cancel_state, NULL);
	return true;
}

void reclaimer_remove_thread(void)
{
	lock_acquire(&state->lock);
	state->thread_count--;
	stop_unless_needed_locked();
	lock_release(&state->lock);
}

static void notice_exit(void *epoch)
{
	if ((uintptr_t)epoch == load_relaxed(&state->epoch))
		reclaimer_remove_thread();
}

void reclaimer_adopt_thread(void)
{
	if (pthread_setspecific(exit_key, (void *)load_relaxed(&state->epoch)))
		reclaimer_remove_thread();
}

static void add_threads(u32 new_count)
{
	static uintptr_t last_epoch;
	bool is_counted;

	lock_acquire(&state->lock);
	if (!state->epoch)
		store_relaxed(&state->epoch, ++last_epoch);
	is_counted = (uintptr_t)pthread_getspecific(exit_key) == state->epoch;
	state->thread_count += new_count + !is_counted;
	lock_release(&state->lock);
	if (!is_counted)
		reclaimer_adopt_thread();
}

static void start_forced(void)
{
	add_threads(0);
	reclaimer_start();
}

static void reinit_child(void)
{
	extern void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");

	if (!state)
		return;
	/* An emulator may accept MADV_WIPEONFORK and ignore it. */
	if (state->epoch)
		*state = (struct state){ 0 };
	reclaimer_is_parked = is_withdrawn = false;
	inspect_block.is_polled = false;
	decay_set_timer(false);
	/* pthread_create() calls calloc(), and the program's own may still be locked for the fork.
	 */
	if (options.background == BACKGROUND_ON &&
	    optimizer_hide_var((size_t)calloc) == (size_t)libc_calloc)
		start_forced();
}

static void create_state(void)
{
	struct state *page = os_map(page_bytes, page_bytes, 0, -1);

	if (!page)
		return;
	if ((!os_advise(page, page_bytes, MADV_WIPEONFORK) &&
	     options.background == BACKGROUND_AUTO) ||
	    pthread_key_create(&exit_key, notice_exit))
		return os_unmap(page, page_bytes);
	store_release(&state, page);
}

static bool has_state(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	heap_init();
	if (options.background == BACKGROUND_OFF || device.reclaims)
		return false;
	pthread_once(&once, create_state);
	return state;
}

bool reclaimer_add_thread(void)
{
	if (is_starting_own_thread || load_relaxed(&is_withdrawn) || !has_state())
		return false;
	add_threads(1);
	return true;
}

void reclaimer_set_enabled(bool is_enabled)
{
	if (!has_state() || options.background != BACKGROUND_AUTO)
		return;
	add_threads(0);
	lock_acquire(&state->lock);
	state->is_requested = is_enabled;
	state->is_disabled = !is_enabled;
	stop_unless_needed_locked();
	lock_release(&state->lock);
	reclaimer_start();
}

bool reclaimer_is_running(void)
{
	return load_acquire(&state) && load_relaxed(&state->is_running);
}

bool reclaimer_withdraw(void)
{
	PRESERVE_ERRNO;
	bool was_running;

	if (single_threaded() || options.background != BACKGROUND_AUTO)
		return false;
	store_relaxed(&is_withdrawn, true);
	/* Pairs with the lock that a start takes: either it sees the flag, or this sees the state.
	 */
	full_barrier();
	if (!load_acquire(&state))
		return false;
	lock_acquire(&state->lock);
	was_running = stop_unless_needed_locked();
	lock_release(&state->lock);
	return was_running;
}

/* After the heap's constructor, so that in a child its handler has unlocked the heap. */
__attribute__((constructor(104))) static void construct(void)
{
	pthread_atfork(NULL, NULL, reinit_child);
	if (options.background == BACKGROUND_ON && has_state())
		start_forced();
}
