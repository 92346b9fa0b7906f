// SPDX-License-Identifier: MIT
/* A real-time heap makes no system call and takes no fault, before a fork or after. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "heap/heaps.h"

#define HEAP_BYTES (2 * MIB)
#define SLOTS 128
#define STEPS 4000
#define NOBODY 65534

extern char __executable_start[], etext[];

static struct karena_heap *create_realtime(int policy, unsigned int flags)
{
	return create_heap(.policy = policy, .flags = KARENA_HEAP_REALTIME | flags,
			   .limit_bytes = HEAP_BYTES);
}

static void allow_only_counting_faults(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getrusage, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ ARRAY_SIZE(filter), filter }));
}

/* Gives how many requests failed. It writes to the heap and the stack alone. */
static int churn(struct karena_heap *heap)
{
	char **slots = karena_heap_calloc(heap, SLOTS, sizeof(*slots));
	struct rng rng = { 1 };
	int failures = 0;

	for (int i = 0; i < STEPS; i++) {
		char **slot = &slots[rng_below(&rng, SLOTS)], *block;
		size_t bytes = rng_size(&rng, 4, 19);

		if (*slot && i % 2) {
			i % 4 == 1 ? free(*slot) : karena_heap_free(heap, *slot);
			*slot = NULL;
			continue;
		}
		block = *slot ? karena_heap_realloc(heap, *slot, bytes) :
			i % 3 ? karena_heap_alloc(heap, bytes) :
				karena_heap_aligned_alloc(heap, 256, bytes);
		failures += !block;
		if (block) {
			block[0] = block[bytes / 2] = block[bytes - 1] = 1;
			*slot = block;
		}
	}
	karena_heap_reset(heap);
	return failures;
}

static __attribute__((noinline)) void touch_stack(void)
{
	char stack[64 * KIB];

	touch(stack, sizeof(stack));
}

static long own_faults(void)
{
	struct rusage usage;

	CHECK(!getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_minflt + usage.ru_majflt;
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

static void churn_after_fork(void *flags)
{
	struct karena_heap *heaps[] = {
		create_realtime(KARENA_POLICY_SEGREGATED, *(unsigned int *)flags),
		create_realtime(KARENA_POLICY_ADDRESS_NEXT, KARENA_HEAP_DEFERRED),
	};
	pid_t child;
	long faults;

	start_thread(idle, NULL);
	child = fork();
	if (!child)
		_exit(0);
	CHECK_OP(wait_for(child), ==, 0);
	/* The program's own code and stack are the program's to keep present. */
	CHECK(!madvise(__executable_start, etext - __executable_start, MADV_POPULATE_READ));
	touch_stack();
	own_faults();
	allow_only_counting_faults();
	faults = own_faults();
	CHECK(churn(heaps[0]) && churn(heaps[1]));
	CHECK_OP(own_faults() - faults, ==, 0);
	_exit(0);
}

TEST(no_call_and_no_fault_after_a_fork)
{
	for (unsigned int flags = 0; flags <= KARENA_HEAP_SHARED; flags++) {
		struct outcome outcome;

		run_function(&outcome, churn_after_fork, &flags);
		EXPECT_SUCCESS(&outcome);
	}
}

static void look_from_child(void *block)
{
	unsigned char is_present;

	CHECK_FAILS(mincore((char *)block - (uintptr_t)block % getpagesize(), 1, &is_present), -1,
		    ENOMEM);
	CHECK_OP(process_live_bytes(), <, HEAP_BYTES);
	CHECK(karena_heap_alloc(create_realtime(0, 0), MIB));
}

TEST(a_child_has_none_of_it)
{
	struct karena_heap *heap = create_realtime(0, 0);
	char *block = memset(karena_heap_alloc(heap, MIB), 5, MIB);
	struct outcome outcome;

	run_function(&outcome, look_from_child, block);
	EXPECT_SUCCESS(&outcome);
	check_aborts(free, block, "karena: invalid free");
	EXPECT_TRUE(is_filled(block, 5, MIB));
}

TEST(it_is_locked_or_resident_until_destroyed)
{
	const char *key = strcmp(karena_backend(), "device") ? "VmLck" : "VmPin";
	long live = process_live_bytes();
	struct karena_heap *heap = create_realtime(0, 0);

	EXPECT_EQ(HEAP_BYTES / KIB, read_number("/proc/self/status", key));
	EXPECT_EQ(live + HEAP_BYTES, process_live_bytes());
	karena_heap_destroy(heap);
	EXPECT_EQ(0, read_number("/proc/self/status", key));
	EXPECT_EQ(live, process_live_bytes());
}

static void exceed_lock_limit(void *unused)
{
	const struct karena_heap_config config = { .flags = KARENA_HEAP_REALTIME,
						   .limit_bytes = HEAP_BYTES };

	(void)unused;
	CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 3 * MIB, 3 * MIB }));
	CHECK(geteuid() || !setuid(NOBODY));
	CHECK(karena_heap_create(&config));
	CHECK_FAILS(karena_heap_create(&config), NULL, ENOMEM);
}

TEST(the_lock_limit_holds)
{
	struct outcome outcome;

	run_function(&outcome, exceed_lock_limit, NULL);
	EXPECT_SUCCESS(&outcome);
}

TEST_HARNESS_MAIN
