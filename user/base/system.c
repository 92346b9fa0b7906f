// SPDX-License-Identifier: MIT
#include "base/system.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* /proc/self/status, with room for a long list of groups. */
#define STATUS_BYTES 4096

THREAD_LOCAL_BOOL is_starting_own_thread;

u64 os_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (u64)now.tv_sec * 1000 + (u32)now.tv_nsec / 1000000;
}

u64 os_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (u64)now.tv_sec * 1000000000 + now.tv_nsec;
}

unsigned int os_cpu_count(void)
{
	PRESERVE_ERRNO;
	u64 mask[CPU_SETSIZE / 64] = { 0 };
	unsigned int count = 0;

	if (syscall(SYS_sched_getaffinity, 0, sizeof(mask), mask) < 0)
		return CPU_SETSIZE;
	for (size_t word = 0; word < ARRAY_SIZE(mask); word++)
		count += count_bits(mask[word]);
	return count;
}

int os_start_thread(pthread_t *thread, size_t stack_bytes, void *(*function)(void *),
		    void *argument)
{
	PRESERVE_ERRNO;
	pthread_attr_t attributes;
	sigset_t all;
	int error;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	error = pthread_attr_setsigmask_np(&attributes, &all);
	if (!error && stack_bytes)
		error = pthread_attr_setstacksize(&attributes, stack_bytes);
	is_starting_own_thread = true;
	if (!error)
		error = pthread_create(thread, &attributes, function, argument);
	is_starting_own_thread = false;
	pthread_attr_destroy(&attributes);
	return error;
}

int os_open(const char *path, int flags)
{
	PRESERVE_ERRNO;
	int fd = (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? -errno : fd;
}

void os_close(int fd)
{
	PRESERVE_ERRNO;

	syscall(SYS_close, fd);
}

bool os_read_text(const char *path, char *text, size_t size)
{
	PRESERVE_ERRNO;
	int fd = os_open(path, O_RDONLY);
	long length;

	if (fd < 0)
		return false;
	length = syscall(SYS_read, fd, text, size - 1);
	os_close(fd);
	text[length > 0 ? length : 0] = '\0';
	return length > 0;
}

bool os_memory_use(u64 *anonymous_bytes, u64 *peak_bytes)
{
	PRESERVE_ERRNO;
	char status[STATUS_BYTES];
	const char *anonymous, *peak;

	if (!os_read_text("/proc/thread-self/status", status, sizeof(status)))
		return false;
	anonymous = strstr(status, "\nRssAnon:");
	peak = strstr(status, "\nVmHWM:");
	if (!anonymous || !peak)
		return false;
	*anonymous_bytes = strtoull(strchr(anonymous, ':') + 1, NULL, 10) * KIB;
	*peak_bytes = strtoull(strchr(peak, ':') + 1, NULL, 10) * KIB;
	return true;
}
