// SPDX-License-Identifier: MIT
/* Processes where a system call lies or refuses some arguments, or where rdtsc faults. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define BATCH_BYTES (24 * MIB)
#define ADVICE_DONTNEED_LOCKED 24

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define JUMP_IF_EQUAL(value, if_true, if_false) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_true, if_false)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

static const size_t block_sizes[] = { 1000, 20 * KIB, LARGE_BYTES, MIB, 8 * MIB, HUGE_BYTES };

static void install_filter(struct sock_filter *code, unsigned short length)
{
	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ length, code }));
}

/* As in qemu-user 5.2: the advice succeeds, and the pages keep their contents. */
static void ignore_madv_dontneed(void)
{
	struct sock_filter code[] = {
		LOAD(nr),
		JUMP_IF_EQUAL(SYS_madvise, 0, 5),
		LOAD(args[2]),
		JUMP_IF_EQUAL(MADV_DONTNEED, 2, 0),
		JUMP_IF_EQUAL(ADVICE_DONTNEED_LOCKED, 1, 0),
		JUMP_IF_EQUAL(MADV_FREE, 0, 1),
		RETURN(SECCOMP_RET_ERRNO | 0),
		RETURN(SECCOMP_RET_ALLOW),
	};

	install_filter(code, ARRAY_SIZE(code));
}

/* A block with one nonzero byte defeats an allocator that only samples released pages. */
static void dirty_block(char *block, size_t bytes, bool is_sparse, struct rng *rng)
{
	if (is_sparse)
		block[rng_below(rng, bytes)] = 0x55;
	else
		memset(block, 0x55, bytes);
}

/* Each batch of calloc blocks reuses the memory that the previous batch dirtied and freed. */
static void check_calloc_is_zero(bool is_sparse)
{
	struct blocks blocks = blocks_make(BATCH_BYTES / block_sizes[0] + 1);
	void *survivors[2 * ARRAY_SIZE(block_sizes)];
	struct rng rng = { 1 };

	for (size_t round = 0; round < ARRAY_SIZE(survivors); round++) {
		size_t bytes = block_sizes[round / 2];

		while (blocks.count * bytes < BATCH_BYTES) {
			char *block = calloc(1, bytes);

			CHECK(block && is_filled(block, 0, bytes));
			dirty_block(block, bytes, is_sparse, &rng);
			blocks.items[blocks.count++] = block;
		}
		/* Keeps the arena from being unmapped. */
		survivors[round] = malloc(LARGE_BYTES);
		blocks_free(&blocks);
		if (round % 2 == 0)
			malloc_trim(0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(survivors); i++)
		free(survivors[i]);
}

static void release_pages(void)
{
	struct blocks blocks = blocks_make(100);

	for (int round = 0; round < 3; round++) {
		blocks_fill(&blocks, MIB, BATCH_BYTES);
		blocks_free(&blocks);
		malloc_trim(0);
		free(calloc(1, MIB));
	}
}

SCENARIO(check_calloc)
{
	check_calloc_is_zero(false);
}

SCENARIO(filter_then_check_calloc)
{
	ignore_madv_dontneed();
	check_calloc_is_zero(false);
}

SCENARIO(filter_then_check_sparse_calloc)
{
	ignore_madv_dontneed();
	check_calloc_is_zero(true);
}

SCENARIO(release_then_filter_then_check_calloc)
{
	release_pages();
	ignore_madv_dontneed();
	check_calloc_is_zero(false);
}

TEST(calloc_is_zero_if_dontneed_is_ignored_from_exec)
{
	ignore_madv_dontneed();
	EXPECT_SCENARIO(check_calloc, NULL);
	EXPECT_SCENARIO(check_calloc, "delay=0,cache=0");
}

TEST(calloc_is_zero_if_dontneed_is_ignored_after_start_up)
{
	EXPECT_SCENARIO(filter_then_check_calloc, NULL);
}

TEST(calloc_is_zero_if_dontneed_is_ignored_and_few_bytes_were_written)
{
	EXPECT_SCENARIO(filter_then_check_sparse_calloc, NULL);
}

TEST(calloc_is_zero_if_dontneed_is_ignored_after_successful_releases)
{
	EXPECT_SCENARIO(release_then_filter_then_check_calloc, NULL);
}

/* Like OpenSSH's sandbox: EINVAL for any other mmap flag, and for any other advice. */
static void restrict_mmap_and_madvise(void)
{
	struct sock_filter code[] = {
		LOAD(nr),
		JUMP_IF_EQUAL(SYS_mmap, 0, 2),
		LOAD(args[3]),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K,
			 ~(MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_FIXED_NOREPLACE), 4, 5),
		JUMP_IF_EQUAL(SYS_madvise, 0, 4),
		LOAD(args[2]),
		JUMP_IF_EQUAL(MADV_DONTNEED, 2, 0),
		JUMP_IF_EQUAL(MADV_FREE, 1, 0),
		RETURN(SECCOMP_RET_ERRNO | EINVAL),
		RETURN(SECCOMP_RET_ALLOW),
	};

	install_filter(code, ARRAY_SIZE(code));
}

static void allocate_each_kind(struct blocks *blocks)
{
	for (size_t i = 0; i < ARRAY_SIZE(block_sizes); i++) {
		blocks_fill(blocks, block_sizes[i], BATCH_BYTES);
		blocks_free(blocks);
	}
	exercise(1, 3000);
	malloc_trim(0);
}

SCENARIO(allocate_with_restricted_mmap_flags)
{
	struct blocks blocks = blocks_make(BATCH_BYTES / block_sizes[0] + 1);

	restrict_mmap_and_madvise();
	allocate_each_kind(&blocks);
	/* Untouched, and enough to need new arenas and new metadata. */
	for (int i = 0; i < 50; i++)
		CHECK((blocks.items[blocks.count++] = malloc(24 * MIB)));
	blocks_free(&blocks);
}

TEST(mmap_flags_are_restricted_as_in_openssh)
{
	EXPECT_SCENARIO(allocate_with_restricted_mmap_flags, NULL);
}

static void *allocate_in_thread(void *)
{
	exercise(2, 1000);
	return NULL;
}

/* The vDSO's precise clocks execute rdtsc too. Threads and children inherit the setting. */
SCENARIO(allocate_without_tsc)
{
	struct blocks blocks = blocks_make(BATCH_BYTES / block_sizes[0] + 1);
	pid_t pid;

	CHECK(!prctl(PR_SET_TSC, PR_TSC_SIGSEGV));
	allocate_each_kind(&blocks);
	join_thread(start_thread(allocate_in_thread, NULL));
	pid = fork();
	if (!pid) {
		blocks_fill(&blocks, LARGE_BYTES, 4 * MIB);
		blocks_free(&blocks);
		/* Lets a reclaimer thread run. */
		usleep(50000);
		_exit(0);
	}
	CHECK_OP(wait_for(pid), ==, 0);
}

TEST(rdtsc_raises_sigsegv)
{
	int mode;

	if (prctl(PR_GET_TSC, &mode))
		SKIP(return, "this architecture has no PR_SET_TSC");
	EXPECT_SCENARIO(allocate_without_tsc, NULL);
	EXPECT_SCENARIO(allocate_without_tsc, "backend=mmap,background=1,delay=10ms");
}

TEST_HARNESS_MAIN
