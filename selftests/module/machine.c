// SPDX-License-Identifier: MIT
#include "module/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/swap.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>

#include "lib/child.h"
#include "lib/files.h"
#include "lib/memory.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CGROUP_VARIABLE "TEST_CGROUP"
#define MAX_ALLOWED_CALLS 32
#define LINE_BYTES 256

long get_setting(const char *name, long otherwise)
{
	const char *value = getenv(name);

	return value ? strtol(value, NULL, 10) : otherwise;
}

long now_ns(void)
{
	struct timespec now;

	CHECK(!clock_gettime(CLOCK_MONOTONIC, &now));
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

pid_t fork_child(void)
{
	pid_t parent = getpid(), pid = fork();

	CHECK(pid >= 0);
	if (pid)
		return pid;
	CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	/* The parent may have gone already. One in another pid namespace shows as 0. */
	if (getppid() && getppid() != parent)
		_exit(1);
	return 0;
}

void end_child(pid_t pid)
{
	CHECK(!kill(pid, SIGKILL));
	CHECK_OP(wait_for(pid), ==, 128 + SIGKILL);
}

void stop_self(void)
{
	CHECK(!raise(SIGSTOP));
}

void wait_for_stop(pid_t pid)
{
	int status;

	CHECK(waitpid(pid, &status, WUNTRACED) == pid);
	CHECK(WIFSTOPPED(status));
}

void send_byte(int fd)
{
	CHECK(write(fd, "", 1) == 1);
}

void receive_byte(int fd)
{
	char byte;

	CHECK(read(fd, &byte, 1) == 1);
}

void switch_user(uid_t user)
{
	CHECK(!setgroups(0, NULL) && !setgid(user) && !setuid(user));
	/* The change of user undid both of these. */
	CHECK(!prctl(PR_SET_DUMPABLE, 1) && !prctl(PR_SET_PDEATHSIG, SIGKILL));
}

void enter_namespaces(void)
{
	char users[LINE_BYTES], groups[LINE_BYTES];
	pid_t pid;

	snprintf(users, sizeof(users), "0 %u 1", geteuid());
	snprintf(groups, sizeof(groups), "0 %u 1", getegid());
	CHECK(!unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS));
	write_text("/proc/self/uid_map", users);
	write_text("/proc/self/setgroups", "deny");
	write_text("/proc/self/gid_map", groups);
	pid = fork_child();
	if (pid)
		_exit(wait_for(pid));
}

void allow_only(const int *calls)
{
	struct sock_filter filter[2 * MAX_ALLOWED_CALLS + 2] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	};
	struct sock_fprog program = { .len = 1, .filter = filter };

	for (int i = 0; calls[i] >= 0; i++) {
		CHECK(i < MAX_ALLOWED_CALLS);
		filter[program.len++] =
			(struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, calls[i], 0, 1);
		filter[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
	}
	filter[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS);
	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

/* The name is kept in the environment, where scenarios inherit it. */
static const char *cgroup_path(const char *file)
{
	static char path[LINE_BYTES];
	const char *name = getenv(CGROUP_VARIABLE);

	CHECK(name);
	snprintf(path, sizeof(path), CGROUP_ROOT "/%s/%s", name, file);
	return path;
}

void cgroup_create(long limit_bytes)
{
	char text[LINE_BYTES];

	snprintf(text, sizeof(text), "karena-test-%d", getpid());
	CHECK(!setenv(CGROUP_VARIABLE, text, 1));
	CHECK(!mkdir(cgroup_path(""), 0755));
	cgroup_write("memory.swap.max", "0");
	if (limit_bytes)
		cgroup_set_limit("memory.max", limit_bytes);
}

void cgroup_set_limit(const char *file, long bytes)
{
	char text[LINE_BYTES];

	snprintf(text, sizeof(text), "%ld", bytes);
	cgroup_write(file, text);
}

void cgroup_enter(void)
{
	cgroup_write("cgroup.procs", "0");
}

void cgroup_remove(void)
{
	write_text(CGROUP_ROOT "/cgroup.procs", "0");
	cgroup_write("cgroup.kill", "1");
	WAIT_UNTIL(!rmdir(cgroup_path("")));
}

void cgroup_write(const char *file, const char *text)
{
	write_text(cgroup_path(file), text);
}

long cgroup_read(const char *file, const char *key)
{
	return read_number(cgroup_path(file), key);
}

long cgroup_bytes(void)
{
	char text[LINE_BYTES];

	return strtol(read_text(cgroup_path("memory.current"), text, sizeof(text)), NULL, 10);
}

unsigned long cgroup_get_id(void)
{
	struct stat status;

	CHECK(!stat(cgroup_path(""), &status));
	return status.st_ino;
}

bool cgroup_reclaim(long bytes)
{
	int fd = open(cgroup_path("memory.reclaim"), O_WRONLY);
	char text[LINE_BYTES];
	int length = snprintf(text, sizeof(text), "%ld", bytes);
	bool is_complete;

	CHECK(fd >= 0);
	is_complete = write(fd, text, length) == length;
	CHECK(is_complete || errno == EAGAIN);
	close(fd);
	return is_complete;
}

void cgroup_reclaim_until_below(long bytes)
{
	WAIT_UNTIL(cgroup_bytes() < bytes || (cgroup_reclaim(bytes), false));
}

static bool is_kernel_at_least(const char *version)
{
	struct utsname name;

	CHECK(!uname(&name));
	return strverscmp(name.release, version) >= 0;
}

/* migrate_vma_setup() stopped leaking in Linux 6.19. */
bool kernel_can_split(void)
{
	return is_kernel_at_least("6.19");
}

bool kernel_counts_shrinker_pages(void)
{
	return !is_kernel_at_least("6.4");
}

static const char *from_environment(const char *name)
{
	const char *value = getenv(name);

	if (!value)
		check_failed(__FILE__, __LINE__, "%s is not set; scripts/vm sets it", name);
	return value;
}

void swap_on(void)
{
	CHECK(!swapon(from_environment("KARENA_SWAP"), 0) || errno == EBUSY);
}

void swap_off(void)
{
	CHECK(!swapoff(from_environment("KARENA_SWAP")));
}

int module_load(void)
{
	int fd = open(from_environment("KARENA_MODULE"), O_RDONLY), error;

	if (fd < 0)
		return errno;
	error = syscall(SYS_finit_module, fd, "", 0) ? errno : 0;
	close(fd);
	return error;
}

int module_unload(void)
{
	return syscall(SYS_delete_module, "karena", O_NONBLOCK) ? errno : 0;
}

long mapping_bytes(const void *address, const char *key)
{
	FILE *file = fopen("/proc/self/smaps", "r");
	char line[LINE_BYTES], *rest;
	bool inside = false;
	long bytes = -1;

	CHECK(file);
	while (bytes < 0 && fgets(line, sizeof(line), file)) {
		uintptr_t start = strtoul(line, &rest, 16);

		if (*rest == '-')
			inside = start <= (uintptr_t)address &&
				 (uintptr_t)address < strtoul(rest + 1, NULL, 16);
		else if (inside && !strncmp(line, key, strlen(key)) && line[strlen(key)] == ':')
			bytes = strtol(line + strlen(key) + 1, NULL, 10) * KIB;
	}
	fclose(file);
	CHECK(bytes >= 0);
	return bytes;
}

void *map_base_pages(long bytes)
{
	void *start =
		mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED && !madvise(start, bytes, MADV_NOHUGEPAGE));
	return start;
}

long resident_pages(const void *start, long bytes)
{
	long pages = bytes / PAGE_BYTES, resident = 0;
	unsigned char *present = map_table(pages);

	CHECK(!mincore((void *)start, bytes, present));
	for (long page = 0; page < pages; page++)
		resident += present[page] & 1;
	munmap(present, pages);
	return resident;
}
