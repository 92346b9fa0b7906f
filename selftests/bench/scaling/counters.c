// SPDX-License-Identifier: MIT
/*
 * The hooks of libkarena-counted.so, which this program exports: those that instrument.h calls, and
 * the targets of the linker's --wrap. They run inside malloc, and before libc's initialization.
 */
#include "counters.h"

#include <err.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

constexpr size_t CACHE_LINE_BYTES = 64;
constexpr unsigned int LINE_TABLE_BITS = 22;
constexpr size_t LINE_TABLE_CAPACITY = (size_t)1 << LINE_TABLE_BITS;
constexpr size_t MAX_PROBE_COUNT = 1000;
constexpr int SYSCALL_ARGUMENT_COUNT = 6;
/* MADV_GUARD_INSTALL and MADV_GUARD_REMOVE, which glibc 2.36 does not define. */
constexpr int ADVICE_GUARD_INSTALL = 102;
constexpr int ADVICE_GUARD_REMOVE = 103;

/* A hash table with linear probing. An entry's line is set once; 0 marks an unused entry. */
static struct line_entry {
	_Atomic uintptr_t line;
	_Atomic pthread_t last_thread;
} line_table[LINE_TABLE_CAPACITY];

static _Atomic uint64_t event_counts[EVENT_COUNT];

uint64_t reset_event_count(enum event event)
{
	return atomic_exchange(&event_counts[event], 0);
}

static struct line_entry *find_line_entry(uintptr_t line)
{
	size_t first = line * 0x9e3779b97f4a7c15 >> (64 - LINE_TABLE_BITS);

	for (size_t index = first; index < first + MAX_PROBE_COUNT; index++) {
		struct line_entry *entry = &line_table[index % LINE_TABLE_CAPACITY];
		uintptr_t found = 0;

		if (atomic_compare_exchange_strong(&entry->line, &found, line) || found == line)
			return entry;
	}
	warnx("atomics touch too many cache lines for a table of %zu", LINE_TABLE_CAPACITY);
	_exit(EXIT_FAILURE);
}

void count_atomic(const volatile void *address)
{
	struct line_entry *entry = find_line_entry((uintptr_t)address / CACHE_LINE_BYTES);
	pthread_t previous = atomic_exchange(&entry->last_thread, pthread_self());

	event_counts[EVENT_ATOMIC]++;
	if (previous && previous != pthread_self())
		event_counts[EVENT_SHARED_ATOMIC]++;
}

void count_lock_acquisition()
{
	event_counts[EVENT_LOCK_ACQUISITION]++;
}

static int count_mutex_call(pthread_mutex_t *mutex, int error)
{
	count_atomic(mutex);
	if (!error)
		count_lock_acquisition();
	return error;
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
	return count_mutex_call(mutex, pthread_mutex_lock(mutex));
}

int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
	return count_mutex_call(mutex, pthread_mutex_trylock(mutex));
}

/* The exceptions change no VMA, and take the read lock at most: see the kernel's mm/madvise.c. */
static bool advice_takes_write_lock(long advice)
{
	switch (advice) {
	case MADV_WILLNEED:
	case MADV_DONTNEED:
	case MADV_DONTNEED_LOCKED:
	case MADV_FREE:
	case MADV_REMOVE:
	case MADV_COLD:
	case MADV_PAGEOUT:
	case MADV_POPULATE_READ:
	case MADV_POPULATE_WRITE:
	case ADVICE_GUARD_INSTALL:
	case ADVICE_GUARD_REMOVE:
		return false;
	default:
		return true;
	}
}

static void count_system_call(long number, long third_argument)
{
	if (number == SYS_mmap || number == SYS_munmap || number == SYS_mremap ||
	    number == SYS_mprotect || number == SYS_brk || number == SYS_mlock ||
	    number == SYS_munlock ||
	    (number == SYS_madvise && advice_takes_write_lock((int)third_argument)))
		event_counts[EVENT_MMAP_WRITE_LOCK]++;
}

/* Each of these functions takes at most six arguments, all in integer registers. */
#define WRAP_SYSTEM_CALL(name)                                             \
	long __wrap_##name(long a, long b, long c, long d, long e, long f) \
	{                                                                  \
		count_system_call(SYS_##name, c);                          \
		return syscall(SYS_##name, a, b, c, d, e, f);              \
	}

WRAP_SYSTEM_CALL(mmap)
WRAP_SYSTEM_CALL(munmap)
WRAP_SYSTEM_CALL(mremap)
WRAP_SYSTEM_CALL(mprotect)
WRAP_SYSTEM_CALL(madvise)
WRAP_SYSTEM_CALL(mlock)
WRAP_SYSTEM_CALL(munlock)

void *__wrap_sbrk(intptr_t increment)
{
	count_system_call(SYS_brk, 0);
	return sbrk(increment);
}

int __wrap_brk(void *end)
{
	count_system_call(SYS_brk, 0);
	return brk(end);
}

static long simulate_sched_getaffinity(va_list arguments)
{
	[[maybe_unused]] pid_t pid = va_arg(arguments, pid_t);
	size_t mask_bytes = va_arg(arguments, size_t);

	if (mask_bytes > SIMULATED_CPU_COUNT / 8)
		mask_bytes = SIMULATED_CPU_COUNT / 8;
	memset(va_arg(arguments, void *), 0xff, mask_bytes);
	event_counts[EVENT_CPU_COUNT_QUERY]++;
	return (long)mask_bytes;
}

static long forward_system_call(long number, va_list arguments)
{
	long values[SYSCALL_ARGUMENT_COUNT];

	for (int i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
		values[i] = va_arg(arguments, long);
	count_system_call(number, values[2]);
	return syscall(number, values[0], values[1], values[2], values[3], values[4], values[5]);
}

long __wrap_syscall(long number, ...)
{
	va_list arguments;
	long result;

	va_start(arguments, number);
	result = number == SYS_sched_getaffinity ? simulate_sched_getaffinity(arguments) :
						   forward_system_call(number, arguments);
	va_end(arguments);
	return result;
}
