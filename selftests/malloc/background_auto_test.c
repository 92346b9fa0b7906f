// SPDX-License-Identifier: MIT
/*
 * background=auto: the reclaimer thread exists only while the program has threads of its own.
 * reclaimer_test.c has the cases in which the main thread calls pthread_exit().
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "malloc/reclaimer_support.h"

TEST_WITH_OPTIONS(a_single_threaded_program_never_sees_a_thread, OPTIONS)
{
	for (int round = 0; round < 3; round++) {
		allocate_and_free_burst();
		usleep(20000);
		CHECK_OP(count_threads(), ==, 1);
	}
}

TEST_WITH_OPTIONS(background_0_starts_no_thread, OPTIONS ",background=0")
{
	struct worker worker;

	start_worker(&worker, allocate_and_free_burst);
	CHECK_OP(count_threads(), ==, 2);
}

TEST_WITH_OPTIONS(background_auto_overrides_an_earlier_value,
		  OPTIONS ",background=1, Background = AUTO ")
{
	struct worker worker;

	CHECK_OP(count_threads(), ==, 1);
	start_worker_and_reclaimer(&worker);
}

SCENARIO(start_one_worker)
{
	struct worker worker;

	start_worker_and_reclaimer(&worker);
}

TEST(an_invalid_background_value_is_reported_and_ignored)
{
	struct outcome child;

	run_scenario(&child, "start_one_worker", OPTIONS ",background=auto");
	EXPECT_SUCCESS(&child);
	EXPECT_STREQ("", child.err);
	run_scenario(&child, "start_one_worker", OPTIONS ",background=automatic");
	EXPECT_SUCCESS(&child);
	EXPECT_CONTAINS(child.err, "auto, 0 or 1");
}

/* The second round needs a reclaimer that has run out of work to wake up again. */
TEST_WITH_OPTIONS(idle_pages_and_caches_are_released_while_all_threads_sleep, OPTIONS)
{
	struct worker workers[4];
	long base_bytes = rss_bytes();

	for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
		start_worker(&workers[i], allocate_and_free_burst);
	for (int round = 0; round < 2; round++) {
		long limit_bytes = base_bytes + 2 * RESIDUE_BYTES;

		allocate_and_free_burst();
		CHECK_OP(wait_for_rss_below(limit_bytes, MAX_POLL_COUNT), <, limit_bytes);
		usleep(100000);
	}
}

TEST_WITH_OPTIONS(without_a_reclaimer_later_calls_release_aged_pages, OPTIONS)
{
	long limit_bytes = rss_bytes() + RESIDUE_BYTES;

	CHECK(mallopt(M_TRIM_THRESHOLD, 2 * BURST_BYTES));
	free(touch(malloc(BURST_BYTES), BURST_BYTES));
	CHECK_OP(rss_bytes(), >, limit_bytes);
	WAIT_UNTIL((free(opaque(malloc(LARGE_BYTES))), rss_bytes() < limit_bytes));
	CHECK_OP(count_threads(), ==, 1);
}

/* Each of these fails with EINVAL in a process that has another thread. */
static void check_single_threaded_calls()
{
	int mount_namespace = open("/proc/self/ns/mnt", O_RDONLY);

	WAIT_UNTIL(count_threads() == 1);
	CHECK(!unshare(CLONE_THREAD));
	CHECK(!setns(mount_namespace, CLONE_NEWNS) || errno == EPERM);
	CHECK(!unshare(CLONE_NEWUSER) || errno == EPERM || errno == ENOSPC);
}

TEST_WITH_OPTIONS(the_reclaimer_exits_when_the_last_thread_is_joined, OPTIONS)
{
	struct worker first, second;

	start_worker_and_reclaimer(&first);
	start_worker(&second, allocate_and_free_burst);
	stop_worker(&first);
	WAIT_UNTIL(count_threads() == 3);
	stop_worker(&second);
	WAIT_UNTIL(count_threads() == 1);
	start_worker_and_reclaimer(&first);
	stop_worker(&first);
	check_single_threaded_calls();
}

TEST_WITH_OPTIONS(the_reclaimer_exits_with_the_last_detached_thread, OPTIONS)
{
	struct worker worker;

	start_worker_and_reclaimer(&worker);
	CHECK(!pthread_detach(worker.thread));
	sem_post(&worker.stop);
	check_single_threaded_calls();
}

TEST_WITH_OPTIONS(the_reclaimer_exits_with_the_last_cancelled_thread, OPTIONS)
{
	struct worker worker;

	start_worker_and_reclaimer(&worker);
	CHECK(!pthread_cancel(worker.thread));
	CHECK(join_thread(worker.thread) == PTHREAD_CANCELED);
	check_single_threaded_calls();
}

TEST_WITH_OPTIONS(a_forked_child_has_no_reclaimer_until_it_creates_a_thread, OPTIONS)
{
	struct worker worker, child_worker;
	pid_t pid;

	start_worker_and_reclaimer(&worker);
	pid = fork();
	if (!pid) {
		allocate_and_free_burst();
		CHECK_OP(count_threads(), ==, 1);
		start_worker_and_reclaimer(&child_worker);
		stop_worker(&child_worker);
		check_single_threaded_calls();
		exit(0);
	}
	CHECK_OP(wait_for(pid), ==, 0);
	CHECK_OP(count_threads(), ==, 3);
}

static pid_t fork_with_raw_clone()
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static void check_child_exits(pid_t (*create_child)(), void (*function)())
{
	pid_t pid = create_child();

	if (!pid) {
		alarm(MAX_POLL_COUNT / 1000);
		function();
		_exit(0);
	}
	CHECK_OP(wait_for(pid), ==, 0);
}

static void exit_normally()
{
	exit(0);
}

TEST_WITH_OPTIONS(children_that_skip_the_fork_handlers_do_not_wait_for_the_reclaimer, OPTIONS)
{
	struct worker worker;

	start_worker_and_reclaimer(&worker);
	check_child_exits(_Fork, set_no_new_privs);
	check_child_exits(_Fork, exit_normally);
	check_child_exits(fork_with_raw_clone, set_no_new_privs);
	check_child_exits(fork_with_raw_clone, exit_normally);
	CHECK_OP(count_threads(), ==, 3);
}

/* Blocks in read(), with the dynamic loader's lock held. */
static void *load_library_from_pipe(void *descriptor)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", *(int *)descriptor);
	return dlopen(path, RTLD_NOW);
}

static void call_interposed_functions()
{
	CHECK(!prctl(PR_SET_NAME, "test"));
	CHECK(!unshare(0));
	CHECK(setns(-1, 0) && syscall(SYS_getpid) == getpid());
	setfsuid(geteuid());
	setfsgid(getegid());
}

/* A library's constructor may wait for a thread that makes these calls. */
TEST_WITH_OPTIONS(interposed_functions_do_not_take_the_loader_lock, OPTIONS)
{
	int descriptors[2], unread_bytes;
	struct worker worker;
	pthread_t thread;

	/* First, because glibc starts no thread while dlopen() is reading a file. */
	start_worker_and_reclaimer(&worker);
	CHECK(!pipe(descriptors) && write(descriptors[1], "", 1) == 1);
	thread = start_thread(load_library_from_pipe, descriptors);
	WAIT_UNTIL(!ioctl(descriptors[0], FIONREAD, &unread_bytes) && !unread_bytes);
	check_child_exits(_Fork, call_interposed_functions);
	close(descriptors[1]);
	CHECK(!join_thread(thread));
}

/* A thread that does not block one of these signals is chosen for it, and the process dies. */
TEST_WITH_OPTIONS(the_reclaimer_takes_no_signal, OPTIONS)
{
	static sigset_t signals;
	struct worker worker;
	pthread_attr_t attributes;

	/* The reclaimer's creator blocks nothing, so an inherited mask does not pass. */
	sigfillset(&signals);
	init_worker(&worker, nullptr);
	CHECK(!pthread_attr_init(&attributes) &&
	      !pthread_attr_setsigmask_np(&attributes, &signals));
	CHECK(!pthread_create(&worker.thread, &attributes, run_worker, &worker));
	CHECK_OP(count_threads(), ==, 3);
	CHECK(!pthread_sigmask(SIG_BLOCK, &signals, nullptr));
	for (int number = 1; number <= SIGRTMAX; number++) {
		sigset_t expected;

		if (number == SIGKILL || number == SIGSTOP || sigismember(&signals, number) != 1)
			continue;
		sigemptyset(&expected);
		sigaddset(&expected, number);
		CHECK(!kill(getpid(), number));
		usleep(POLL_INTERVAL_US);
		CHECK_OP(sigwaitinfo(&expected, nullptr), ==, number);
	}
}

static void cycle_threads(int count)
{
	for (struct worker worker; count; count--) {
		start_worker(&worker, nullptr);
		stop_worker(&worker);
	}
	WAIT_UNTIL(count_threads() == 1);
}

/* More cycles than pthread_create() has slots for start arguments. */
TEST_WITH_OPTIONS(creating_and_joining_threads_leaks_nothing, OPTIONS)
{
	long old_live_bytes, old_mapped_kib;
	struct worker worker;

	cycle_threads(2);
	old_live_bytes = live_bytes();
	old_mapped_kib = read_number("/proc/self/status", "VmSize");
	cycle_threads(300);
	CHECK_OP(live_bytes(), <=, old_live_bytes + KIB);
	/* Arenas come and go, but each leaked thread would keep a stack of megabytes. */
	CHECK_OP(read_number("/proc/self/status", "VmSize"), <=, old_mapped_kib + 64 * KIB);
	/* The number of starts in a second is limited. */
	usleep(1100000);
	start_worker_and_reclaimer(&worker);
}

TEST(syscall_passes_six_arguments_and_errno)
{
	long page_bytes = getpagesize();
	int file = memfd_create("pages", 0);
	char *hint = map_table(page_bytes);

	ASSERT_EQ(1, pwrite(file, "x", 1, 3 * page_bytes));
	ASSERT_EQ((long)hint, syscall(SYS_mmap, hint, page_bytes, PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_FIXED, file, 3 * page_bytes));
	EXPECT_EQ('x', hint[0]++);
	EXPECT_EQ(-1, syscall(SYS_close, -1));
	EXPECT_EQ(EBADF, errno);
}

TEST_HARNESS_MAIN
