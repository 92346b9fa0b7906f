// SPDX-License-Identifier: MIT
/* An arena from the device is ordinary private memory; a resident arena never faults. */
#include "module/module.h"

#include <liburing.h>
#include <linux/futex.h>
#include <sys/resource.h>

#define BYTES (8 * MIB)
#define IO_BYTES (64 * KIB)

FIXTURE(arena)
{
	char *start;
};

FIXTURE_SETUP(arena)
{
	cgroup_create(0);
	self->start = map_arena(BYTES);
}

FIXTURE_TEARDOWN(arena)
{
	cgroup_remove();
}

TEST_F(arena, is_zero_and_paged_on_demand)
{
	ASSERT_EQ(0, madvise(self->start, BYTES, MADV_NOHUGEPAGE));
	EXPECT_EQ(0, resident_pages(self->start, BYTES));
	self->start[MIB] = 0;
	EXPECT_EQ(1, resident_pages(self->start, BYTES));
	EXPECT_TRUE(is_filled(self->start, 0, BYTES));
}

TEST_F(arena, is_copied_on_write_at_fork)
{
	bool has_file = device_get_features() & KARENA_FEATURE_ARENA &&
			!(device_get_features() & KARENA_FEATURE_ARENA_NO_FILE);
	pid_t child;

	memset(self->start, 1, BYTES);
	EXPECT_ERRNO(has_file * EINVAL,
		     madvise(self->start + BYTES / 2, BYTES / 2, MADV_WIPEONFORK));
	child = fork_child();
	if (!child) {
		stop_self();
		CHECK(is_filled(self->start, 1, BYTES / 2));
		CHECK(is_filled(self->start + BYTES / 2, has_file, BYTES / 2));
		memset(self->start, 2, BYTES);
		_exit(0);
	}
	wait_for_stop(child);
	memset(self->start, 3, BYTES);
	kill(child, SIGCONT);
	EXPECT_EQ(0, wait_for(child));
	EXPECT_TRUE(is_filled(self->start, 3, BYTES));
}

TEST_F(arena, gets_huge_pages)
{
	ASSERT_EQ(0, madvise(self->start, BYTES, MADV_HUGEPAGE));
	touch(self->start, BYTES);
	EXPECT_EQ(BYTES, mapping_bytes(self->start, "AnonHugePages"));
}

TEST_F(arena, is_charged_to_the_cgroup)
{
	cgroup_enter();
	touch(self->start, BYTES);
	EXPECT_LE(BYTES, cgroup_bytes());
	ASSERT_EQ(0, munmap(self->start, BYTES));
	EXPECT_GT(BYTES / 2, cgroup_bytes());
}

TEST_F(arena, goes_to_swap_and_back)
{
	SKIP_UNLESS_GUEST();
	swap_on();
	memset(self->start, 1, BYTES);
	ASSERT_EQ(0, madvise(self->start, BYTES, MADV_PAGEOUT));
	EXPECT_LT(BYTES / 2, mapping_bytes(self->start, "Swap"));
	EXPECT_TRUE(is_filled(self->start, 1, BYTES));
	swap_off();
}

TEST_F(arena, moves_and_grows)
{
	char *moved;

	memset(self->start, 1, BYTES);
	moved = mremap(self->start, BYTES, 4 * BYTES, MREMAP_MAYMOVE);
	ASSERT_NE(MAP_FAILED, moved);
	EXPECT_TRUE(is_filled(moved, 1, BYTES));
	EXPECT_TRUE(is_filled(moved + BYTES, 0, 3 * BYTES));
}

static void *wait_on_futex(void *word)
{
	return syscall(SYS_futex, word, FUTEX_WAIT, 1, NULL) ? NULL : word;
}

TEST_F(arena, holds_a_process_shared_futex)
{
	pthread_t waiter;

	*(int *)self->start = 1;
	waiter = start_thread(wait_on_futex, self->start);
	WAIT_UNTIL(syscall(SYS_futex, self->start, FUTEX_WAKE, 1) == 1);
	EXPECT_EQ(self->start, join_thread(waiter));
}

TEST_F(arena, serves_direct_io)
{
	char path[] = "/var/tmp/karena-XXXXXX";
	int fd = mkostemp(path, O_DIRECT);

	ASSERT_LE(0, fd);
	unlink(path);
	memset(self->start, 1, IO_BYTES);
	EXPECT_EQ(IO_BYTES, pwrite(fd, self->start, IO_BYTES, 0));
	EXPECT_EQ(IO_BYTES, pread(fd, self->start + HUGE_BYTES, IO_BYTES, 0));
	EXPECT_TRUE(is_filled(self->start + HUGE_BYTES, 1, IO_BYTES));
}

TEST_F(arena, serves_as_an_io_uring_fixed_buffer)
{
	struct iovec buffer = { self->start, IO_BYTES };
	struct io_uring_cqe *completion;
	struct io_uring ring;
	int ends[2];

	ASSERT_EQ(0, pipe(ends));
	ASSERT_EQ(6, write(ends[1], "arena", 6));
	ASSERT_EQ(0, io_uring_queue_init(1, &ring, 0));
	ASSERT_EQ(0, io_uring_register_buffers(&ring, &buffer, 1));
	io_uring_prep_read_fixed(io_uring_get_sqe(&ring), ends[0], self->start, IO_BYTES, 0, 0);
	ASSERT_EQ(1, io_uring_submit(&ring));
	ASSERT_EQ(0, io_uring_wait_cqe(&ring, &completion));
	EXPECT_EQ(6, completion->res);
	EXPECT_STREQ("arena", self->start);
	io_uring_queue_exit(&ring);
}

TEST_F(arena, resident_takes_no_fault_even_after_fork)
{
	char *start = map_resident(BYTES);
	long faults;
	pid_t child;

	ASSERT_NE(MAP_FAILED, start);
	EXPECT_EQ(BYTES, mapping_bytes(start, "Rss"));
	EXPECT_TRUE(is_filled(start, 0, BYTES));
	child = fork_child();
	if (!child)
		_exit(msync(start, PAGE_BYTES, MS_ASYNC) ? errno : 0);
	EXPECT_EQ(ENOMEM, wait_for(child));

	/* The fork left this process's own stack write-protected. */
	touch(start, 1);
	page_faults();
	faults = page_faults();
	touch(start, BYTES);
	EXPECT_EQ(faults, page_faults());
}

TEST_F(arena, resident_is_charged_and_never_swapped)
{
	char *start;

	SKIP_UNLESS_GUEST();
	swap_on();
	cgroup_write("memory.swap.max", "max");
	cgroup_enter();
	start = touch(map_resident(BYTES), BYTES);
	cgroup_reclaim(BYTES);
	EXPECT_EQ(BYTES, mapping_bytes(start, "Rss"));
	EXPECT_LE(BYTES, cgroup_bytes());
	ASSERT_EQ(0, munmap(start, BYTES));
	EXPECT_GT(BYTES / 2, cgroup_bytes());
	swap_off();
}

TEST_F(arena, resident_past_the_cgroups_limit_is_refused)
{
	cgroup_write("memory.max", "16M");
	cgroup_enter();
	EXPECT_ERRNO(ENOMEM, map_resident(4 * BYTES));
	EXPECT_ERRNO(ENOMEM, map_resident(16384 * GIB));
	EXPECT_NE(MAP_FAILED, map_resident(BYTES));
	EXPECT_EQ(0, cgroup_read("memory.events", "oom_kill"));
}

static void use_lock_limit(void *unused __attribute__((unused)))
{
	const struct rlimit limit = { 3 * MIB, 3 * MIB };
	char *first;
	pid_t child;

	CHECK(!setrlimit(RLIMIT_MEMLOCK, &limit));
	switch_user(ALICE);
	CHECK(!mlock(map_table(MIB), MIB));
	first = map_resident(2 * MIB);
	CHECK(first != MAP_FAILED);
	CHECK_OP(read_number("/proc/self/status", "VmPin") * KIB, ==, 2 * MIB);
	CHECK(map_resident(PAGE_BYTES) == MAP_FAILED && errno == EAGAIN);

	/* A child that inherits the pages is charged too. Linux 7.3 refuses MADV_DOFORK here. */
	if (!madvise(first, 2 * MIB, MADV_DOFORK)) {
		child = fork_child();
		if (!child)
			_exit(map_resident(2 * MIB) == MAP_FAILED ? errno : 0);
		CHECK_OP(wait_for(child), ==, EAGAIN);
	}

	CHECK(!munmap(first, 2 * MIB));
	CHECK(map_resident(2 * MIB) != MAP_FAILED);
}

TEST(resident_counts_against_the_lock_limit)
{
	struct outcome outcome;

	run_function(&outcome, use_lock_limit, NULL);
	EXPECT_SUCCESS(&outcome);
}

TEST_F(arena, resident_stays_whole)
{
	char *start = map_resident(BYTES);

	ASSERT_NE(MAP_FAILED, start);
	memset(start, 1, BYTES);
	EXPECT_ERRNO(EINVAL, munmap(start, PAGE_BYTES));
	EXPECT_ERRNO(EFAULT, mremap(start, BYTES, 2 * BYTES, MREMAP_MAYMOVE));
	ASSERT_EQ(self->start,
		  mremap(start, BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, self->start));
	ASSERT_EQ(0, madvise(self->start, BYTES, MADV_DONTNEED));
	EXPECT_TRUE(is_filled(self->start, 1, BYTES));
	EXPECT_EQ(BYTES, read_number("/proc/self/status", "VmPin") * KIB);
}

TEST_HARNESS_MAIN
