// SPDX-License-Identifier: MIT
/*
 * A stop lists the threads, signals the new ones and waits for them, until a listing is complete
 * and has no new one: a stopped thread starts no other. The listing is that of /proc, or of glibc
 * where that cannot be read.
 *
 * Each signal names an entry of stopped_threads.others. The handler and a stopper that times out
 * race to clear the entry's @awaited_tid, so a signal that arrives late does nothing.
 *
 * A thread may sleep with the signal blocked until one that has stopped wakes it: glibc starts a
 * thread so if it has an affinity or a priority. That failure is transient.
 */
#include "mark/suspend.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

#include "arena/os.h"
#include "mark/blocking.h"
#include "mark/mark_workers.h"
#include "mark/nofault.h"
#include "mark/nptl.h"
#include "mark/proc.h"
#include "reclaimer/reclaimer.h"

#define SIGSETXID (__SIGRTMIN + 1)
/* How long to wait for answers before looking for threads that will never send one. */
#define POLL_NS 1000000
/* Without /proc, a thread that is silent for this long is assumed to sleep. */
#define UNKNOWN_STATE_TIMEOUT_MS 200
#define INERT_FILTER_WORDS 64
/* PID_MAX_LIMIT of 64-bit Linux. */
#define MAX_TID_COUNT (1 << 22)

/* One sparse mapping. */
struct tables {
	struct stopped threads[WORLD_MAX_THREADS];
	u64 known_tids[MAX_TID_COUNT / 64]; /* a bit for each thread that is awaited or stopped */
};

THREAD_LOCAL struct suspend_deferral suspend_deferral;

/* Under the world lock, but for what the handler touches. */
static struct {
	struct tables *tables;
	u64 inert_filter[INERT_FILTER_WORDS]; /* a bit, by tid, for each thread once found inert */
	long listed_count; /* by the current listing */
	bool has_listed_self, has_signalled;
	u32 unanswered_count, resume_count;
	struct kernel_sigaction glibc_action;
	struct suspend_failure failure;
	char message[96];
} suspend;

static const char *get_interrupted_sp(const ucontext_t *context)
{
#ifdef __x86_64__
	return (const char *)context->uc_mcontext.gregs[REG_RSP] - RED_ZONE_BYTES;
#else
	return (const char *)context->uc_mcontext.sp;
#endif
}

/* The kernel's frame holds every register, and ends with the vector ones. */
static const char *get_frame_end(const ucontext_t *context)
{
#ifdef __x86_64__
	const struct _libc_fpstate *state = context->uc_mcontext.fpregs;
	const struct _fpx_sw_bytes *extension = (const struct _fpx_sw_bytes *)(state + 1) - 1;

	return (const char *)state +
	       (extension->magic1 == FP_XSTATE_MAGIC1 ? extension->xstate_size : sizeof(*state));
#else
	return (const char *)(context + 1);
#endif
}

static void wait_until_resumed(struct stopped *self, const ucontext_t *context)
{
	const char *signal_stack = context->uc_stack.ss_sp;
	u32 tid = gettid(), resume_count;

	if (!try_cmpxchg(&self->awaited_tid, &tid, 0))
		return;
	resume_count = load_acquire(&suspend.resume_count);
	self->thread = (const char *)pthread_self();
	self->sp = get_interrupted_sp(context);
	self->registers = (const char *)context;
	self->registers_end = get_frame_end(context);
	if ((size_t)(self->sp + RED_ZONE_BYTES - signal_stack) < context->uc_stack.ss_size)
		self->signal_stack_end = signal_stack + context->uc_stack.ss_size;
	self->home = &own_stack;
	self->is_reclaimer = is_reclaimer_thread;
	if (!__atomic_sub_fetch(&suspend.unanswered_count, 1, __ATOMIC_ACQ_REL))
		futex_wake(&suspend.unanswered_count);
	while (load_acquire(&suspend.resume_count) == resume_count)
		futex_wait(&suspend.resume_count, resume_count);
}

static void handle_signal(int signal, siginfo_t *info, void *context)
{
	u32 index = info->si_value.sival_int;

	if (info->si_code != SI_QUEUE)
		suspend.glibc_action.handler(signal, info, context);
	else if (index < WORLD_MAX_THREADS && suspend_deferral.is_active)
		suspend_deferral.pending_index = index + 1;
	else if (index < WORLD_MAX_THREADS)
		wait_until_resumed(&stopped_threads.others[index], context);
}

static bool send_signal(pid_t tid, u32 index)
{
	siginfo_t info = { .si_signo = SIGSETXID, .si_code = SI_QUEUE };

	info.si_value.sival_int = (int)index;
	return !syscall(SYS_rt_tgsigqueueinfo, getpid(), tid, SIGSETXID, &info);
}

void suspend_resend_pending(void)
{
	PRESERVE_ERRNO;

	send_signal(gettid(), exchange(&suspend_deferral.pending_index, 0) - 1);
}

/* glibc installs its handler once, before it starts its first thread. */
static bool install_handler(void)
{
	struct kernel_sigaction action;

	if (suspend.glibc_action.handler)
		return true;
	if (!signal_swap_action(SIGSETXID, NULL, &action) || !(action.flags & SA_SIGINFO))
		return false;
	suspend.glibc_action = action;
	action.handler = handle_signal;
	/* No handler of the program may run in a stopped thread. */
	action.mask = ~0ULL;
	return signal_swap_action(SIGSETXID, &action, NULL);
}

static void fail_for_thread(pid_t tid, const char *reason, bool is_transient)
{
	if (suspend.failure.reason)
		return;
	(void)snprintf(suspend.message, sizeof(suspend.message), "thread %d %s", tid, reason);
	suspend.failure = (struct suspend_failure){ suspend.message, is_transient };
}

static bool map_tables(void)
{
	size_t bytes = align_up(sizeof(struct tables), page_bytes);

	if (suspend.tables)
		return true;
	suspend.tables = os_map(bytes, page_bytes, MAP_NORESERVE, -1);
	if (!suspend.tables)
		return false;
	os_advise(suspend.tables, bytes, MADV_NOHUGEPAGE);
	stopped_threads.others = suspend.tables->threads;
	return true;
}

static u64 get_tid_bit(pid_t tid)
{
	return 1ULL << tid % 64;
}

static u64 *get_known_word(pid_t tid)
{
	return &suspend.tables->known_tids[tid % MAX_TID_COUNT / 64];
}

static u64 *get_inert_word(pid_t tid)
{
	return &suspend.inert_filter[tid / 64 % INERT_FILTER_WORDS];
}

/* Returns NULL after recording a failure. */
static struct stopped *add_thread(const struct stopped *thread)
{
	struct stopped *entry;

	if (stopped_threads.other_count == WORLD_MAX_THREADS || !map_tables()) {
		fail_for_thread(thread->tid, "does not fit in the thread table", false);
		return NULL;
	}
	entry = &stopped_threads.others[stopped_threads.other_count++];
	*entry = *thread;
	*get_known_word(thread->tid) |= get_tid_bit(thread->tid);
	return entry;
}

static void add_blocking_thread(const struct stopped *thread)
{
	add_thread(thread);
}

/* Returns false if the thread has answered after all. */
static bool cancel_request(struct stopped *other)
{
	u32 tid = other->tid;

	if (!try_cmpxchg(&other->awaited_tid, &tid, 0))
		return false;
	*get_known_word(other->tid) &= ~get_tid_bit(other->tid);
	__atomic_sub_fetch(&suspend.unanswered_count, 1, __ATOMIC_ACQ_REL);
	return true;
}

static enum thread_state get_thread_state(pid_t tid)
{
	enum thread_state state = proc_get_thread_state(tid);

	return state == THREAD_UNKNOWN && tgkill(getpid(), tid, 0) && errno == ESRCH ?
		       THREAD_INERT :
		       state;
}

/* Signals to an inert thread would stay queued, until no more could be sent to any thread. */
static bool is_known_inert(pid_t tid)
{
	if (!(*get_inert_word(tid) & get_tid_bit(tid)))
		return false;
	if (get_thread_state(tid) == THREAD_INERT)
		return true;
	*get_inert_word(tid) &= ~get_tid_bit(tid);
	return false;
}

static void signal_thread(pid_t tid)
{
	struct stopped *other = add_thread(&(struct stopped){ .tid = tid });

	if (!other)
		return;
	suspend.has_signalled = true;
	__atomic_add_fetch(&suspend.unanswered_count, 1, __ATOMIC_ACQ_REL);
	store_release(&other->awaited_tid, tid);
	if (!send_signal(tid, other - stopped_threads.others) && cancel_request(other) &&
	    errno != ESRCH)
		fail_for_thread(tid, "cannot be signalled", false);
}

static void visit_listed_thread(pid_t tid)
{
	suspend.listed_count++;
	if (tid == stopped_threads.self.tid)
		suspend.has_listed_self = true;
	else if (suspend.failure.reason || mark_workers_include(tid) ||
		 (suspend.tables && *get_known_word(tid) & get_tid_bit(tid)) || is_known_inert(tid))
		return;
	else if (install_handler())
		signal_thread(tid);
	else if (get_thread_state(tid) != THREAD_INERT)
		fail_for_thread(tid, "cannot be signalled", false);
}

static void check_silent_thread(struct stopped *other, u64 elapsed_ms)
{
	enum thread_state state = get_thread_state(other->tid);
	bool has_timed_out = elapsed_ms > WORLD_TIMEOUT_MS;
	bool is_asleep = state == THREAD_ASLEEP ||
			 (state == THREAD_UNKNOWN && elapsed_ms > UNKNOWN_STATE_TIMEOUT_MS);

	if (state == THREAD_INERT) {
		*get_inert_word(other->tid) |= get_tid_bit(other->tid);
		cancel_request(other);
	} else if ((has_timed_out || is_asleep) && cancel_request(other)) {
		fail_for_thread(other->tid, "does not stop", !has_timed_out);
	}
}

static void wait_for_answers(void)
{
	u64 start_ms = os_now_ms();
	u32 count;

	while ((count = load_acquire(&suspend.unanswered_count))) {
		if (futex_wait_for(&suspend.unanswered_count, count, POLL_NS))
			continue;
		for (size_t i = 0; i < stopped_threads.other_count; i++)
			if (load_acquire(&stopped_threads.others[i].awaited_tid))
				check_silent_thread(&stopped_threads.others[i],
						    os_now_ms() - start_ms);
	}
}

/* Whether glibc counts no more threads than are stopped or need not be. */
static bool are_all_counted(void)
{
	size_t count = mark_workers_get_count();

	for (const struct stopped *thread = NULL; (thread = world_next(thread));)
		count++;
	return nptl_get_thread_count() <= count;
}

/* Returns false if /proc cannot be read, or is that of another PID namespace. */
static bool stop_threads_in_proc(void)
{
	for (;;) {
		size_t earlier_count = stopped_threads.other_count;
		long thread_count;

		suspend.listed_count = 0;
		suspend.has_listed_self = false;
		thread_count = proc_for_each_thread(visit_listed_thread);
		wait_for_answers();
		if (suspend.failure.reason)
			return true;
		/* A listing can skip a thread when another exits meanwhile. */
		if (thread_count < 0 ||
		    (thread_count == suspend.listed_count && !suspend.has_listed_self))
			return false;
		if (thread_count == suspend.listed_count &&
		    stopped_threads.other_count == earlier_count)
			return true;
	}
}

static void stop_threads_of_glibc(void)
{
	size_t earlier_count;
	bool is_complete;

	nofault_enable();
	do {
		earlier_count = stopped_threads.other_count;
		is_complete = nptl_for_each_thread(visit_listed_thread);
		wait_for_answers();
	} while (!suspend.failure.reason && stopped_threads.other_count != earlier_count);
	/* Also if a thread has stopped within pthread_create(), which counts the new one first. */
	if (!suspend.failure.reason && !(is_complete && are_all_counted()))
		suspend.failure = (struct suspend_failure){ "the threads cannot be listed", true };
}

struct suspend_failure suspend_begin(enum suspend_scope scope)
{
	stopped_threads.other_count = 0;
	suspend.failure = (struct suspend_failure){};
	suspend.has_signalled = false;
	if (single_threaded())
		return suspend.failure;
	mark_workers_wait_until_started();
	if (scope == SUSPEND_MUTATORS)
		blocking_for_each(add_blocking_thread);
	/* The leak finder runs in exit(), where glibc may have stopped counting the caller. */
	if (!suspend.failure.reason && !(scope == SUSPEND_MUTATORS && are_all_counted()) &&
	    !stop_threads_in_proc())
		stop_threads_of_glibc();
	return suspend.failure;
}

void suspend_end(void)
{
	for (size_t i = 0; i < stopped_threads.other_count; i++)
		*get_known_word(stopped_threads.others[i].tid) = 0;
	store_release(&suspend.resume_count, suspend.resume_count + 1);
	if (suspend.has_signalled)
		futex_wake_all(&suspend.resume_count);
}
