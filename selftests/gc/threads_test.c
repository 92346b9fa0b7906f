// SPDX-License-Identifier: MIT
/* Collections among threads that start, exit, block, fork and will not stop. */
#include <dlfcn.h>
#include <liburing.h>
#include <link.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "gc/probes.h"
#include "lib/harness.h"

#define SIGSETXID 33

struct cell {
	struct cell *next;
	long value;
};

static atomic_bool is_over;
static sem_t is_ready;

static struct cell *make_list(long length)
{
	struct cell *head = NULL;

	for (long i = 1; i <= length; i++) {
		struct cell *cell = karena_gc_alloc(sizeof(*cell));

		CHECK(!cell->next && !cell->value);
		*cell = (struct cell){ head, i };
		head = cell;
	}
	return head;
}

static void check_list(const struct cell *cell, long length)
{
	for (; length; cell = cell->next)
		CHECK_OP(cell->value, ==, length--);
	CHECK(!cell);
}

static void *churn(void *unused)
{
	while (!is_over)
		check_list(make_list(30000), 30000);
	return unused;
}

static void *keep_collecting(void *unused)
{
	while (!is_over)
		CHECK_OP(karena_gc_collect(), ==, 0);
	return unused;
}

static void finish(pthread_t thread)
{
	is_over = true;
	join_thread(thread);
	CHECK_OP(gc_stats().failed_collections, ==, 0);
	CHECK_OP(gc_stats().collections, >, 0);
}

static void await_ready(void)
{
	while (sem_wait(&is_ready))
		;
}

static void allocate_at_exit(void *key)
{
	check_list(make_list(10), 10);
	/* Again, for as many rounds as glibc makes. */
	pthread_setspecific(*(pthread_key_t *)key, key);
}

static pthread_key_t late_key;

static void *pass_list_on(void *list)
{
	check_list(list, 100);
	pthread_setspecific(late_key, &late_key);
	return make_list(100);
}

TEST(threads_start_and_exit)
{
	struct cell *lists[8];
	pthread_t threads[8], churner;

	for (int i = 0; i < 8; i++)
		lists[i] = make_list(100);
	pthread_key_create(&late_key, allocate_at_exit);
	churner = start_thread(churn, NULL);
	for (int round = 0; round < 300; round++) {
		for (int i = 0; i < 8; i++) {
			threads[i] = start_thread(pass_list_on, lists[i]);
			lists[i] = NULL;
		}
		for (int i = 0; i < 8; i++)
			lists[i] = join_thread(threads[i]);
	}
	finish(churner);
	EXPECT_LT(peak_rss_bytes(), 32 * MIB);
}

static void *allocate_and_post(void *unused)
{
	check_list(make_list(10), 10);
	sem_post(&is_ready);
	return unused;
}

TEST(detached_threads_start_and_exit)
{
	pthread_t churner = start_thread(churn, NULL);

	for (int i = 0; i < 1000; i++) {
		pthread_detach(start_thread(allocate_and_post, NULL));
		await_ready();
	}
	finish(churner);
}

static void *do_nothing(void *unused)
{
	return unused;
}

/* Each waits, with every signal blocked, until its maker has set its affinity. */
static void *start_pinned_threads(void *unused)
{
	pthread_attr_t attributes;
	pthread_t thread;
	cpu_set_t cpus;

	CHECK(!sched_getaffinity(0, sizeof(cpus), &cpus) && !pthread_attr_init(&attributes) &&
	      !pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus));
	while (!is_over) {
		CHECK(!pthread_create(&thread, &attributes, do_nothing, NULL));
		join_thread(thread);
	}
	return unused;
}

TEST(threads_start_with_an_affinity)
{
	pthread_t maker = start_thread(start_pinned_threads, NULL);

	for (int i = 0; i < 30; i++) {
		usleep(300);
		ASSERT_EQ(0, karena_gc_collect());
	}
	finish(maker);
}

static int pipe_ends[2];

static void *read_with_signals_blocked(void *unused)
{
	struct cell *list = make_list(1000);
	sigset_t all;
	char byte;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	sem_post(&is_ready);
	CHECK_OP(read(pipe_ends[0], &byte, 1), ==, 1);
	check_list(list, 1000);
	return unused;
}

static void *wait_for_any_signal(void *unused)
{
	struct cell *list = make_list(1000);
	sigset_t all;
	int signal;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	sem_post(&is_ready);
	CHECK(!sigwait(&all, &signal) && signal == SIGUSR1);
	check_list(list, 1000);
	return unused;
}

TEST(threads_that_block_and_block_signals)
{
	pthread_t readers[200], waiter = start_thread(wait_for_any_signal, NULL);
	char bytes[200] = "";

	ASSERT_EQ(0, pipe(pipe_ends));
	for (int i = 0; i < 200; i++)
		readers[i] = start_thread(read_with_signals_blocked, NULL);
	for (int i = 0; i <= 200; i++)
		await_ready();
	for (int i = 0; i < 5; i++) {
		collect();
		make_list(10000);
	}
	ASSERT_EQ(200, write(pipe_ends[1], bytes, 200));
	for (int i = 0; i < 200; i++)
		join_thread(readers[i]);
	pthread_kill(waiter, SIGUSR1);
	finish(waiter);
}

static void *refuse_to_stop(void *unused)
{
	const uint64_t all = ~0ULL, none = 0;
	char byte;

	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof(all));
	sem_post(&is_ready);
	CHECK_OP(read(pipe_ends[0], &byte, 1), ==, 1);
	/* The signal that was given up on arrives now. */
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &none, NULL, sizeof(none));
	return unused;
}

static char warning[200];

static void record_warning(const char *message)
{
	snprintf(warning, sizeof(warning), "%s", message);
}

TEST(nothing_is_freed_if_a_thread_will_not_stop)
{
	void **unscanned = map_table(KIB);
	pthread_t thread;

	ASSERT_EQ(0, pipe(pipe_ends));
	karena_gc_set_warning_handler(record_warning);
	thread = start_thread(refuse_to_stop, NULL);
	await_ready();
	plant(0, unscanned);
	EXPECT_TRUE(karena_gc_collect() == -1 && errno == EAGAIN);
	EXPECT_CONTAINS(warning, "nothing freed");
	EXPECT_CONTAINS(warning, "does not stop");
	EXPECT_TRUE(is_intact(0));
	EXPECT_EQ(1, gc_stats().failed_collections);
	ASSERT_EQ(1, write(pipe_ends[1], "", 1));
	join_thread(thread);
	collect();
	EXPECT_FALSE(is_alive(0));
}

SCENARIO(no_descriptors)
{
	pthread_t waiter, churner;

	CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 0 }));
	CHECK(!sem_init(&is_ready, 0, 0));
	waiter = start_thread(wait_for_any_signal, NULL);
	await_ready();
	plant(0, map_table(KIB));
	collect();
	CHECK(!is_alive(0));
	churner = start_thread(churn, NULL);
	for (int i = 0; i < 10; i++)
		collect();
	pthread_kill(waiter, SIGUSR1);
	join_thread(waiter);
	finish(churner);
}

TEST(it_collects_without_proc)
{
	EXPECT_SCENARIO(no_descriptors, NULL);
}

static void allocate_in_handler(void)
{
	check_list(make_list(100), 100);
}

TEST(fork_while_others_allocate_and_collect)
{
	struct cell *list = make_list(50000);
	pthread_t churner = start_thread(churn, NULL),
		  collector = start_thread(keep_collecting, NULL);

	pthread_atfork(allocate_in_handler, allocate_in_handler, allocate_in_handler);
	for (int i = 0; i < 30; i++) {
		pid_t child = fork();

		if (!child) {
			collect();
			check_list(make_list(100000), 100000);
			check_list(list, 50000);
			_exit(0);
		}
		ASSERT_EQ(0, wait_for(child));
	}
	finish(churner);
	finish(collector);
}

static void fork_and_collect(void)
{
	struct cell *list = make_list(1000);
	pid_t child = fork();

	if (!child) {
		collect();
		make_list(10000);
		check_list(list, 1000);
		_exit(0);
	}
	CHECK_OP(wait_for(child), ==, 0);
}

TEST(fork_from_another_thread)
{
	apart(fork_and_collect);
}

static int allocate_in_callback(struct dl_phdr_info *info, size_t size, void *data)
{
	(void)info;
	(void)size;
	(void)data;
	check_list(make_list(50000), 50000);
	return 1;
}

TEST(the_loader_is_busy)
{
	pthread_t churner = start_thread(churn, NULL);

	for (int i = 0; i < 300; i++) {
		void *plugin = dlopen(build_path("selftests/gc/holder.so"), RTLD_NOW);
		void **(*tls_word)(void) = dlsym(plugin, "tls_word");

		*tls_word() = make_list(1000);
		check_list(*tls_word(), 1000);
		dlclose(plugin);
	}
	for (int i = 0; i < 5; i++)
		dl_iterate_phdr(allocate_in_callback, NULL);
	finish(churner);
}

/* The pauses only give the others time to get stuck. */
static int free_in_callback(struct dl_phdr_info *info, size_t size, void *block)
{
	(void)info;
	(void)size;
	sem_post(&is_ready);
	usleep(200000);
	free(block);
	return 1;
}

static void *free_under_loader_lock(void *block)
{
	dl_iterate_phdr(free_in_callback, block);
	return NULL;
}

/* A fork waits for a collection, that for the loader's lock, and its holder for the checker's. */
SCENARIO(fork_with_the_checker)
{
	pthread_t holder, collector;
	pid_t child;

	CHECK(!sem_init(&is_ready, 0, 0));
	collect();
	holder = start_thread(free_under_loader_lock, malloc(1));
	await_ready();
	collector = start_thread(keep_collecting, NULL);
	usleep(50000);
	is_over = true;
	child = fork();
	if (!child)
		_exit(0);
	CHECK_OP(wait_for(child), ==, 0);
	join_thread(holder);
	finish(collector);
}

TEST(fork_takes_the_checker_s_locks_last)
{
	EXPECT_SCENARIO(fork_with_the_checker, "check=1");
}

TEST(setuid_still_reaches_every_thread)
{
	pthread_t churner = start_thread(churn, NULL);

	while (gc_stats().collections < 50)
		ASSERT_EQ(0, setuid(getuid()));
	finish(churner);
}

TEST(the_kernel_s_workers_are_not_waited_for)
{
	struct io_uring ring;
	int error = io_uring_queue_init(4, &ring, IORING_SETUP_SQPOLL);
	long pending;

	if (error)
		SKIP(return, "io_uring: %s", strerror(-error));
	apart(collect);
	/* Each signal that was sent to one would stay queued. */
	pending = read_number("/proc/self/status", "SigQ");
	for (int i = 0; i < 1000; i++)
		ASSERT_EQ(0, karena_gc_collect());
	EXPECT_LT(read_number("/proc/self/status", "SigQ"), pending + 500);
	io_uring_queue_exit(&ring);
}

static void *outlive_first_thread(void *first)
{
	struct cell *list;

	pthread_join(*(pthread_t *)first, NULL);
	list = make_list(200000);
	collect();
	check_list(list, 200000);
	CHECK_OP(write(STDOUT_FILENO, "done", 4), ==, 4);
	return NULL;
}

static void exit_first_thread(void *unused)
{
	static pthread_t first;

	first = pthread_self();
	start_thread(outlive_first_thread, &first);
	pthread_exit(unused);
}

/* The process ends with its last thread: the helpers that marked do not keep it. */
TEST(the_first_thread_exits)
{
	struct outcome outcome;

	run_function(&outcome, exit_first_thread, NULL);
	EXPECT_SUCCESS(&outcome);
	EXPECT_STREQ("done", outcome.out);
}

static bool has_our_handler(void)
{
	void *action[4];
	Dl_info info;

	CHECK(!syscall(SYS_rt_sigaction, SIGSETXID, NULL, action, sizeof(uint64_t)));
	return dladdr(action[0], &info) && strstr(info.dli_fname, "libkarena");
}

static void use_malloc(void)
{
	free(touch(malloc(16 * MIB), 16 * MIB));
}

SCENARIO(unused)
{
	char status[4 * KIB];

	use_malloc();
	CHECK(strstr(read_text("/proc/self/status", status, sizeof(status)),
		     "SigCgt:\t0000000000000000"));
	CHECK_OP(count_entries("/proc/self/task"), ==, 1);
	apart(use_malloc);
	CHECK(!has_our_handler());
	apart(collect);
	CHECK(has_our_handler());
}

SCENARIO(serial)
{
	karena_gc_set_parallel(false);
	check_list(make_list(1000000), 1000000);
	CHECK_OP(count_entries("/proc/self/task"), ==, 1);
	CHECK(!has_our_handler());
}

TEST(no_signal_or_thread_unless_it_is_needed)
{
	EXPECT_SCENARIO(unused, NULL);
	EXPECT_SCENARIO(serial, NULL);
}

int main(int argc, char **argv)
{
	sem_init(&is_ready, 0, 0);
	return test_harness_run(argc, argv);
}
