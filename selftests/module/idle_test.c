// SPDX-License-Identifier: MIT
/* With the real malloc: what a process has freed goes back while the process does nothing. */
#include "module/module.h"

#include <sys/mount.h>
#include <sys/stat.h>

#define THREADS 8
#define FILL_BYTES (512 * MIB)
#define MAX_BLOCKS 4096 /* of one thread, several times what its share takes */
#define LEFT_BYTES (16 * MIB)
#define SURVIVOR_FILL_BYTES (128 * MIB)
#define TURN_PROCESSES 4
#define TURN_BYTES (250 * MIB)
#define TURN_BLOCK_BYTES (100 * KIB)
#define REPORT_MS 2000 /* after the last free; the sizes are printed, not asserted */
/* The large cache grows by 2 KiB a miss up to 2 MiB, and each step moves the other blocks. */
#define WARM_UP_TURNS 1000
#define STEADY_MS 1500
#define STEADY_ATTEMPTS 20
#define STALL_MS 500

enum order {
	IN_ORDER,
	SHUFFLED,
	EACH_OTHERS
};

static struct share {
	struct rng rng;
	size_t count;
	void *blocks[MAX_BLOCKS];
} shares[THREADS];

static enum order order;
static pthread_barrier_t filled, freed;

static void fill_share(struct share *share)
{
	share->rng.state = share - shares;
	for (long bytes = 0; bytes < FILL_BYTES / THREADS; share->count++) {
		size_t size = rng_size(&share->rng, 4, 20);

		CHECK(share->count < MAX_BLOCKS);
		share->blocks[share->count] = touch(malloc(size), size);
		bytes += (long)size;
	}
}

static void free_share(struct share *share)
{
	if (order != IN_ORDER)
		rng_shuffle(&share->rng, share->blocks, share->count);
	for (size_t i = 0; i < share->count; i++)
		free(share->blocks[i]);
}

static void *fill_free_and_sleep(void *argument)
{
	struct share *share = argument;

	fill_share(share);
	pthread_barrier_wait(&filled);
	free_share(order == EACH_OTHERS ? &shares[(share - shares + 1) % THREADS] : share);
	pthread_barrier_wait(&freed);
	pause();
	return NULL;
}

/* Returns once the threads have freed everything. They are asleep, not gone. */
static void burst(enum order how)
{
	order = how;
	CHECK(!pthread_barrier_init(&filled, NULL, THREADS));
	CHECK(!pthread_barrier_init(&freed, NULL, THREADS + 1));
	for (int i = 0; i < THREADS; i++)
		start_thread(fill_free_and_sleep, &shares[i]);
	pthread_barrier_wait(&freed);
}

static long now_ms(void)
{
	return now_ns() / 1000000;
}

static long rss_of(pid_t pid)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	return read_number(path, "RssAnon") * KIB;
}

FIXTURE(idle)
{
	int ready[2];
};

FIXTURE_SETUP(idle)
{
	cgroup_create(0);
	ASSERT_EQ(0, pipe(self->ready));
}

FIXTURE_TEARDOWN(idle)
{
	cgroup_remove();
}

/* A process in the cgroup that has just freed its burst, and sleeps. */
static pid_t start_burst(const int ready[2], enum order how)
{
	pid_t child = fork_child();

	if (!child) {
		cgroup_enter();
		burst(how);
		send_byte(ready[1]);
		pause();
	}
	close(ready[1]);
	receive_byte(ready[0]);
	return child;
}

static void wait_for_release(pid_t pid)
{
	long started = now_ms(), worker_ns = read_total("worker_ns"), elapsed_ms;

	WAIT_UNTIL(rss_of(pid) < LEFT_BYTES);
	elapsed_ms = now_ms() - started;
	if (elapsed_ms < REPORT_MS)
		usleep((REPORT_MS - elapsed_ms) * 1000);
	printf("# RSS under %ld MiB after %ld ms, of which the worker ran %ld; then %ld MiB, and memory.current %ld\n",
	       LEFT_BYTES / MIB, elapsed_ms, (read_total("worker_ns") - worker_ns) / 1000000,
	       rss_of(pid) / MIB, cgroup_bytes() / MIB);
	cgroup_reclaim_until_below(LEFT_BYTES);
	CHECK_OP(get_row(pid).stats.peak_bytes, >, FILL_BYTES * 9 / 10);
	end_child(pid);
}

TEST_F(idle, freed_in_order)
{
	wait_for_release(start_burst(self->ready, IN_ORDER));
}

TEST_F(idle, freed_shuffled)
{
	wait_for_release(start_burst(self->ready, SHUFFLED));
}

TEST_F(idle, freed_by_each_other)
{
	wait_for_release(start_burst(self->ready, EACH_OTHERS));
}

TEST_F(idle, stopped)
{
	pid_t child = start_burst(self->ready, SHUFFLED);

	kill(child, SIGSTOP);
	wait_for_stop(child);
	wait_for_release(child);
}

TEST(a_forked_child_shrinks_and_its_parent_stays_whole)
{
	pid_t child;

	for (int i = 0; i < THREADS; i++)
		fill_share(&shares[i]);
	child = fork_child();
	if (!child) {
		for (int i = 0; i < THREADS; i++)
			free_share(&shares[i]);
		stop_self();
	}
	wait_for_stop(child);
	WAIT_UNTIL(rss_of(child) < LEFT_BYTES);
	end_child(child);

	/* The sizes come again from the seeds. */
	for (int i = 0; i < THREADS; i++) {
		struct rng rng = { i };

		for (size_t block = 0; block < shares[i].count; block++) {
			const char *start = shares[i].blocks[block];
			size_t size = rng_size(&rng, 4, 20);

			for (size_t at = 0; at < size; at += PAGE_BYTES)
				ASSERT_EQ(1, start[at]);
		}
	}
}

TEST(python_drops_a_large_structure)
{
	static const char script[] = "import os, signal\n"
				     "table = {i: str(i).encode() * 400 for i in range(60000)}\n"
				     "os.kill(os.getpid(), signal.SIGSTOP)\n"
				     "del table\n"
				     "signal.pause()\n";
	pid_t child = fork_child();

	if (!child) {
		setenv("LD_PRELOAD", build_path("libkarena.so"), 1);
		setenv("PYTHONMALLOC", "malloc", 1);
		execl("/usr/bin/python3", "/usr/bin/python3", "-S", "-c", script, NULL);
		_exit(1);
	}
	wait_for_stop(child);
	EXPECT_LT(100 * MIB, get_row(child).stats.live_bytes);
	kill(child, SIGCONT);
	WAIT_UNTIL(rss_of(child) < LEFT_BYTES);
	end_child(child);
}

FIXTURE(survivors){};

FIXTURE_VARIANT(survivors)
{
	long block_bytes;
};

FIXTURE_VARIANT_ADD(survivors, of_256_bytes){ 256 };
FIXTURE_VARIANT_ADD(survivors, of_1_kib){ KIB };
FIXTURE_VARIANT_ADD(survivors, of_16_kib){ 16 * KIB };

FIXTURE_SETUP(survivors)
{
	cgroup_create(0);
	cgroup_enter();
}

FIXTURE_TEARDOWN(survivors)
{
	cgroup_remove();
}

static int compare_addresses(const void *left, const void *right)
{
	uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;

	return (a > b) - (a < b);
}

static long touched_bytes(void **blocks, long count, long block_bytes)
{
	long pages = 0, next_page = 0;

	qsort(blocks, count, sizeof(*blocks), compare_addresses);
	for (long i = 0; i < count; i++) {
		long first = (long)blocks[i] / PAGE_BYTES;
		long end = ((long)blocks[i] + block_bytes - 1) / PAGE_BYTES + 1;

		pages += end - (first > next_page ? first : next_page);
		next_page = end;
	}
	return pages * PAGE_BYTES;
}

TEST_F(survivors, keep_little_more_than_their_pages)
{
	long size = variant->block_bytes, count = SURVIVOR_FILL_BYTES / size, alive = 0, bound;
	void **blocks = map_table(count * sizeof(*blocks));
	void **survivors = map_table(count / 50 * sizeof(*blocks));
	struct rng rng = { 3 };

	for (long i = 0; i < count; i++)
		blocks[i] = touch(malloc(size), size);
	for (long i = 0; i < count; i++) {
		if (rng_below(&rng, 100))
			free(blocks[i]);
		else
			survivors[alive++] = memset(blocks[i], FILL_BYTE, size);
	}
	munmap(blocks, count * sizeof(*blocks));
	bound = touched_bytes(survivors, alive, size) * 5 / 4 + 8 * MIB;
	WAIT_UNTIL(rss_bytes() <= bound);
	cgroup_reclaim_until_below(bound);
	printf("# %ld KiB stay, of %ld allowed\n", cgroup_bytes() / KIB, bound / KIB);
	for (long i = 0; i < alive; i++)
		ASSERT_TRUE(is_filled(survivors[i], FILL_BYTE, size));
}

/* Standard input says when its turn has come, and standard output that it is over. */
SCENARIO(take_turns)
{
	static void *blocks[TURN_BYTES / TURN_BLOCK_BYTES];
	char byte;

	while (read(STDIN_FILENO, &byte, 1) == 1) {
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			blocks[i] = touch(malloc(TURN_BLOCK_BYTES), TURN_BLOCK_BYTES);
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			free(blocks[i]);
		send_byte(STDOUT_FILENO);
	}
}

/* The delay is long, so that however slow the machine, it is reclaim that makes room. */
TEST_F(idle, four_processes_take_turns_in_a_small_cgroup)
{
	int turns[TURN_PROCESSES][2], done[TURN_PROCESSES][2];

	cgroup_write("memory.max", "400M");
	for (int i = 0; i < TURN_PROCESSES; i++) {
		ASSERT_EQ(0, pipe2(turns[i], O_CLOEXEC) || pipe2(done[i], O_CLOEXEC));
		if (!fork_child()) {
			cgroup_enter();
			dup2(turns[i][0], STDIN_FILENO);
			dup2(done[i][1], STDOUT_FILENO);
			exec_scenario("take_turns", "delay=600s");
		}
		close(done[i][1]);
	}
	for (int turn = 0; turn < TURN_PROCESSES + 1; turn++) {
		send_byte(turns[turn % TURN_PROCESSES][1]);
		receive_byte(done[turn % TURN_PROCESSES][0]);
	}
	EXPECT_LT(0, cgroup_read("memory.events", "max"));
	EXPECT_EQ(0, cgroup_read("memory.events", "oom_kill"));
}

static void churn(void)
{
	for (size_t size = 16; size <= 16 * MIB; size += size / 2) {
		char *block = malloc(size);

		block[0] = block[size - 1] = 1;
		free(block);
	}
}

/* It outlasts the delay, and so the worker's visits; the pages in steady reuse stay too. */
SCENARIO(steady_loop)
{
	static const int calls[] = { SYS_exit_group, SYS_clock_gettime, SYS_getrusage, SYS_write,
				     -1 };
	long faults = 0, steady_ms = 0, previous_ms;

	for (int turn = 0; turn < WARM_UP_TURNS; turn++)
		churn();
	allow_only(calls);
	previous_ms = now_ms();
	churn();
	while (steady_ms < STEADY_MS) {
		long started_ms = now_ms(), before = page_faults();

		churn();
		/* A process that is kept off its processor for long rightly loses its pages. */
		if (now_ms() - previous_ms < STALL_MS) {
			faults += page_faults() - before;
			steady_ms += started_ms - previous_ms;
		}
		previous_ms = started_ms;
	}
	CHECK_OP(faults, <, 16);
	_exit(0);
}

/* After a stall the library rightly makes system calls, so one clean attempt is enough. */
TEST(a_steady_loop_makes_no_system_call_and_does_not_refault)
{
	struct outcome outcome = { .status = -1 };

	for (int attempt = 0; attempt < STEADY_ATTEMPTS && outcome.status; attempt++)
		run_scenario(&outcome, "steady_loop", NULL);
	EXPECT_SUCCESS(&outcome);
}

/* Its only system calls are those that glibc's malloc makes too, and those of the test. */
SCENARIO(sandboxed)
{
	static const int calls[] = { SYS_exit_group, SYS_mmap,	  SYS_munmap,	       SYS_mprotect,
				     SYS_madvise,    SYS_mincore, SYS_clock_nanosleep, SYS_futex,
				     SYS_write,	     -1 };
	const long bytes = 16 * MIB;
	char *block;

	allow_only(calls);
	block = touch(aligned_alloc(PAGE_BYTES, bytes), bytes);
	CHECK_OP(resident_pages(block, bytes), ==, bytes / PAGE_BYTES);
	free(opaque(block));
	WAIT_UNTIL(resident_pages(block, bytes) < bytes / PAGE_BYTES / 8);
	_exit(0);
}

static void enter_sandbox(void *unused __attribute__((unused)))
{
	char device[64];
	int fd;

	/* The user gets to the build wherever it lies, and no further. */
	CHECK(!chdir(build_path("")));
	switch_user(ALICE);
	enter_namespaces();
	fd = open(KARENA_DEVICE, O_PATH);
	snprintf(device, sizeof(device), "/proc/self/fd/%d", fd);
	CHECK(!mount("none", "/dev", "tmpfs", 0, NULL));
	CHECK(!mknod(KARENA_DEVICE, S_IFREG, 0) &&
	      !mount(device, KARENA_DEVICE, NULL, MS_BIND, NULL));
	setenv("LD_LIBRARY_PATH", ".", 1);
	exec_scenario("sandboxed", "backend=device,delay=100ms");
}

TEST(unprivileged_in_namespaces_under_seccomp)
{
	struct outcome outcome;

	run_function(&outcome, enter_sandbox, NULL);
	EXPECT_SUCCESS(&outcome);
}

TEST_HARNESS_MAIN
