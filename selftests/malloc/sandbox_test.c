// SPDX-License-Identifier: MIT
/* Processes that limit their address space, system calls, descriptors or file system. */
#include <fcntl.h>
#include <karena/karena.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define ADDRESS_LIMIT_BYTES (128 * MIB)
#define MAX_FILTERED_CALLS 32

/* Each kind of block must be able to have the addresses that the last one freed. */
SCENARIO(fill_address_space)
{
	static const size_t sizes[] = { 16 * KIB, MIB, 50 * MIB, 4 * KIB, LARGE_BYTES };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		fprintf(stderr, "blocks of %zu: ", sizes[i]);
		CHECK_OP(exhaust(sizes[i], ADDRESS_LIMIT_BYTES), >=, ADDRESS_LIMIT_BYTES * 3 / 4);
	}
}

static void exec_with_address_limit(void *scenario)
{
	struct rlimit limit = { ADDRESS_LIMIT_BYTES, ADDRESS_LIMIT_BYTES };

	CHECK(!setrlimit(RLIMIT_AS, &limit));
	exec_scenario(scenario, NULL);
}

TEST(address_limit_of_128_mib)
{
	struct outcome child;

	run_function(&child, exec_with_address_limit, "fill_address_space");
	EXPECT_SUCCESS(&child);
}

SCENARIO(map_beside_a_large_block)
{
	CHECK(opaque(malloc(4 * MIB)));
	CHECK(mmap(NULL, 96 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

TEST(a_large_block_leaves_the_address_space_to_the_program)
{
	struct outcome child;

	run_function(&child, exec_with_address_limit, "map_beside_a_large_block");
	EXPECT_SUCCESS(&child);
}

static void filter_calls(const int *calls, size_t count, uint32_t if_listed, uint32_t otherwise)
{
	struct sock_filter code[2 * MAX_FILTERED_CALLS + 2] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	};
	struct sock_fprog program = { .len = 1, .filter = code };

	CHECK_OP(count, <=, MAX_FILTERED_CALLS);
	for (size_t i = 0; i < count; i++) {
		code[program.len++] =
			(struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i], 0, 1);
		code[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, if_listed);
	}
	code[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, otherwise);
	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

static void *grow_and_shrink(void *unused)
{
	struct blocks blocks = blocks_make(100000);
	struct rng rng = { 1 };
	void *huge = malloc(HUGE_BYTES);

	blocks_fill_mixed(&blocks, &rng, 40 * MIB);
	/* Far more than any first arena holds; untouched, so it costs nothing. */
	for (int i = 0; i < 100; i++)
		CHECK((blocks.items[blocks.count++] = malloc(24 * MIB)));
	huge = realloc(huge, 8 * HUGE_BYTES);
	CHECK(huge);
	free(huge);
	blocks_free(&blocks);
	exercise(1, 5000);
	return unused;
}

SCENARIO(allocate_under_seccomp)
{
	static const int calls[] = {
		/* Only some of what glibc's malloc calls: it also opens files. */
		SYS_brk,
		SYS_mmap,
		SYS_munmap,
		SYS_mremap,
		SYS_mprotect,
		SYS_madvise,
		SYS_futex,
		/* The test needs these, to start a thread and to report. */
		SYS_clone,
		SYS_clone3,
		SYS_rseq,
		SYS_set_robust_list,
		SYS_rt_sigaction,
		SYS_rt_sigprocmask,
		SYS_exit,
		SYS_exit_group,
		SYS_write,
	};
	pthread_t thread;

	filter_calls(calls, ARRAY_SIZE(calls), SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
	thread = start_thread(grow_and_shrink, NULL);
	grow_and_shrink(NULL);
	join_thread(thread);
}

TEST(seccomp_that_allows_only_glibcs_calls)
{
	EXPECT_SCENARIO(allocate_under_seccomp, NULL);
	EXPECT_SCENARIO(allocate_under_seccomp, "delay=0");
}

TEST(free_keeps_errno_when_its_system_calls_fail)
{
	static const int calls[] = { SYS_munmap, SYS_madvise, SYS_mremap };
	struct blocks blocks = blocks_make(100000);
	struct rng rng = { 1 };

	blocks_fill_mixed(&blocks, &rng, 32 * MIB);
	blocks_add(&blocks, HUGE_BYTES);
	filter_calls(calls, ARRAY_SIZE(calls), SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
	errno = EXDEV;
	blocks_free(&blocks);
	EXPECT_EQ(EXDEV, errno);

	/* Pages that could not be released must not be taken for zero. */
	malloc_trim(0);
	for (int i = 0; i < 32; i++)
		ASSERT_TRUE(is_filled(calloc(1, MIB), 0, MIB));
	EXPECT_TRUE(is_filled(calloc(1, HUGE_BYTES), 0, HUGE_BYTES));
}

TEST(huge_blocks_are_copied_where_mremap_is_refused)
{
	static const int calls[] = { SYS_mremap };
	char *block = malloc(HUGE_BYTES);

	block[0] = block[HUGE_BYTES - 1] = 5;
	filter_calls(calls, ARRAY_SIZE(calls), SECCOMP_RET_ERRNO | ENOMEM, SECCOMP_RET_ALLOW);
	block = realloc(block, 4 * HUGE_BYTES);
	ASSERT_GE(malloc_usable_size(block), 4 * HUGE_BYTES);
	EXPECT_EQ(10, block[0] + block[HUGE_BYTES - 1]);
	free(block);
}

static void use_every_path(void)
{
	struct karena_stats stats;

	grow_and_shrink(NULL);
	free(touch(malloc(MIB), MIB));
	CHECK_OP(malloc_trim(0), ==, 1);
	CHECK(!karena_stats(&stats));
	CHECK_OP(stats.resident_bytes, >, 0);
	CHECK_OP(stats.resident_bytes, <, 16 * MIB);
}

#define REOPENED_FILES 8

SCENARIO(close_and_reopen_descriptors)
{
	/* The standard three, and the one that counts them. */
	CHECK_OP(count_entries("/proc/self/fd"), ==, 4);
	closefrom(3);
	for (int fd = 3; fd < 3 + REOPENED_FILES; fd++)
		CHECK_OP(memfd_create("mine", 0), ==, fd);
	use_every_path();
	for (int fd = 3; fd < 3 + REOPENED_FILES; fd++)
		CHECK_OP(lseek(fd, 0, SEEK_END), ==, 0);
	CHECK_OP(count_entries("/proc/self/fd"), ==, 4 + REOPENED_FILES);
	CHECK_OP(count_entries("/proc/self/task"), ==, 1);
}

TEST(no_descriptor_or_thread_shows_and_closefrom_is_harmless)
{
	closefrom(3);
	EXPECT_SCENARIO(close_and_reopen_descriptors, NULL);
}

TEST(no_descriptor_to_spare)
{
	struct rlimit none = { 0, 0 };

	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &none));
	use_every_path();
}

FIXTURE(empty_root)
{
	int program;
};

/* The new root is a directory that has been removed, so there is nothing to clean up. */
FIXTURE_SETUP(empty_root)
{
	char path[] = "/tmp/karena-root-XXXXXX";

	self->program = open(build_path("selftests/malloc/helpers/static"), O_RDONLY);
	ASSERT_NE(NULL, mkdtemp(path));
	ASSERT_EQ(0, chdir(path));
	ASSERT_EQ(0, rmdir(path));
	if (geteuid() && unshare(CLONE_NEWUSER))
		SKIP(return, "chroot takes root or a user namespace");
	ASSERT_EQ(0, chroot("."));
}

FIXTURE_TEARDOWN(empty_root)
{
}

TEST_F(empty_root, entered_after_the_start)
{
	use_every_path();
}

static void exec_without_options(void *program)
{
	char *const argv[] = { "static", NULL };

	CHECK(!fexecve(*(int *)program, argv, argv + 1));
}

TEST_F(empty_root, from_the_start)
{
	struct outcome child;

	run_function(&child, exec_without_options, &self->program);
	EXPECT_SUCCESS(&child);
	EXPECT_STREQ("mmap", child.out);
	EXPECT_STREQ("", child.err);
}

TEST_HARNESS_MAIN
