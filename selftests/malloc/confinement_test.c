// SPDX-License-Identifier: MIT
/* background=auto: the reclaimer is never less confined than the program, nor in its way. */
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "malloc/reclaimer_support.h"

static void check_uid_of_each_thread(uid_t uid)
{
	static const char script[] = "! grep -h ^Uid: /proc/$PPID/task/*/status | "
				     "grep -v \"^Uid:\\(.$0\\)\\{4\\}$\"";
	struct outcome child;
	char text[16];

	snprintf(text, sizeof(text), "%u", uid);
	run_program(&child, (const char *[]){ "sh", "-c", script, text, nullptr }, nullptr);
	CHECK(!child.status && !*child.out && !*child.err);
}

TEST_WITH_OPTIONS(setuid_applies_to_the_reclaimer, OPTIONS)
{
	struct worker worker;

	start_worker_and_reclaimer(&worker);
	skip_if(setuid(PRIVATE_UID), "setuid() needs root");
	check_uid_of_each_thread(PRIVATE_UID);
}

static void check_thread_limit(rlim_t limit)
{
	static struct worker workers[8];
	size_t count = 0;

	CHECK(!setrlimit(RLIMIT_NPROC, &(struct rlimit){ limit, limit }));
	skip_if(setuid(PRIVATE_UID), "setuid() needs root");
	for (; count < ARRAY_SIZE(workers); count++) {
		init_worker(&workers[count], nullptr);
		if (pthread_create(&workers[count].thread, nullptr, run_worker, &workers[count]))
			break;
	}
	CHECK_OP(count + 1, ==, limit);
}

/* Many rounds, because the kernel seldom reaps the reclaimer later than its joiner wakes. */
TEST_WITH_OPTIONS(the_reclaimer_does_not_count_against_a_thread_limit, OPTIONS)
{
	for (int round = 0; round < (in_guest() ? 6 : 300); round++) {
		pid_t pid = fork();
		int status;

		if (!pid) {
			check_thread_limit(1 + round % 6);
			_exit(0);
		}
		status = wait_for(pid);
		skip_if(status == SKIP_STATUS, "");
		CHECK_OP(status, ==, 0);
	}
}

static void install_filter(const int *calls, size_t count, uint32_t listed_action,
			   uint32_t default_action, unsigned int flags)
{
	struct sock_filter code[64] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	};
	struct sock_fprog program = { .len = 1, .filter = code };

	for (size_t i = 0; i < count; i++) {
		code[program.len++] =
			(struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i], 0, 1);
		code[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed_action);
	}
	code[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, default_action);
	/* Root needs no PR_SET_NO_NEW_PRIVS, which would itself stop the reclaimer. */
	if (!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program))
		return;
	set_no_new_privs();
	CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
}

static void allow_only_documented_calls()
{
	static const int calls[] = { /* The library's. */
				     SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise,
				     SYS_futex,
				     /* glibc's, to start and end a thread. */
				     SYS_clone, SYS_clone3, SYS_rseq, SYS_set_robust_list,
				     SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_exit,
				     /* The test's. */
				     SYS_exit_group, SYS_write, SYS_clock_nanosleep, SYS_mincore
	};

	install_filter(calls, ARRAY_SIZE(calls), SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS,
		       SECCOMP_FILTER_FLAG_TSYNC);
}

static bool is_resident(uintptr_t address)
{
	unsigned char vector = 0;

	return !mincore((void *)(address & -(uintptr_t)getpagesize()), 1, &vector) && vector & 1;
}

/* Returns an address in the middle of the freed block. */
static uintptr_t free_large_block()
{
	char *block = touch(malloc(BURST_BYTES), BURST_BYTES);
	uintptr_t address = (uintptr_t)block + BURST_BYTES / 2;

	free(block);
	return address;
}

TEST_WITH_OPTIONS(the_reclaimer_works_under_a_filter_that_precedes_the_threads, OPTIONS)
{
	struct worker worker;
	uintptr_t address;

	allow_only_documented_calls();
	start_worker(&worker, allocate_and_free_burst);
	address = free_large_block();
	WAIT_UNTIL(!is_resident(address));
	stop_worker(&worker);
}

TEST_WITH_OPTIONS(a_filter_can_be_synchronized_to_existing_threads, OPTIONS)
{
	struct worker first, second;
	uintptr_t address;

	start_worker_and_reclaimer(&first);
	allow_only_documented_calls();
	start_worker(&second, allocate_and_free_burst);
	address = free_large_block();
	WAIT_UNTIL((free(opaque(malloc(LARGE_BYTES))), !is_resident(address)));
	stop_worker(&first);
	stop_worker(&second);
}

SCENARIO(wait_for_the_reclaimer)
{
	struct worker worker;
	uintptr_t address;

	start_worker_and_reclaimer(&worker);
	address = free_large_block();
	WAIT_UNTIL(!is_resident(address));
	stop_worker(&worker);
}

/* The library sees no call that installs this filter. */
TEST_WITH_OPTIONS(the_reclaimer_works_under_a_filter_inherited_through_exec, OPTIONS)
{
	install_filter((const int[]){ SYS_prctl }, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW,
		       0);
	exec_scenario("wait_for_the_reclaimer", nullptr);
}

static void install_thread_filter()
{
	install_filter((const int[]){ SYS_acct }, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW,
		       0);
}

static void restrict_with_landlock()
{
	struct landlock_ruleset_attr rules = { .handled_access_fs = LANDLOCK_ACCESS_FS_MAKE_FIFO };
	long ruleset = syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0);

	skip_if(ruleset < 0, "the kernel has no Landlock");
	if (!syscall(SYS_landlock_restrict_self, ruleset, 0))
		return;
	set_no_new_privs();
	CHECK(!syscall(SYS_landlock_restrict_self, ruleset, 0));
}

/* glibc exports it, and no header of glibc declares it. */
int capset(cap_user_header_t header, const struct __user_cap_data_struct *data);

static void drop_capabilities()
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = {};

	CHECK(!capset(&header, data));
}

static void set_thread_uid()
{
	uid_t uid = geteuid() ? geteuid() : (uid_t)PRIVATE_UID;

	skip_if(syscall(SYS_setresuid, uid, uid, uid), "the user id is not mapped");
}

/* Neither a later thread nor a later first thread may start the reclaimer again. */
static void check_reclaimer_exits_permanently(void (*confine_thread)())
{
	struct worker first, second, third;

	start_worker_and_reclaimer(&first);
	start_worker(&second, confine_thread);
	WAIT_UNTIL(count_threads() == 3);
	start_worker(&third, allocate_and_free_burst);
	CHECK_OP(count_threads(), ==, 4);
	stop_worker(&first);
	stop_worker(&second);
	stop_worker(&third);
	WAIT_UNTIL(count_threads() == 1);
	start_worker(&first, allocate_and_free_burst);
	CHECK_OP(count_threads(), ==, 2);
}

#define TEST_CONFINEMENT(name, function)                                    \
	TEST_WITH_OPTIONS(name##_in_one_thread_ends_the_reclaimer, OPTIONS) \
	{                                                                   \
		check_reclaimer_exits_permanently(function);                \
	}

TEST_CONFINEMENT(seccomp, install_thread_filter)
TEST_CONFINEMENT(no_new_privs, set_no_new_privs)
TEST_CONFINEMENT(landlock, restrict_with_landlock)
TEST_CONFINEMENT(capset, drop_capabilities)
TEST_CONFINEMENT(raw_setresuid, set_thread_uid)

TEST_HARNESS_MAIN
