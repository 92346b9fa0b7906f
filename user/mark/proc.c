// SPDX-License-Identifier: MIT
#include "mark/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arena/os.h"

#define BUFFER_BYTES 2048
/* A line of maps up to its inode, and one of stat up to its flags, fit in this. */
#define LINE_BYTES 160
/* In stat, the flags are this many fields after the state. */
#define FIELDS_TO_FLAGS 6
#define PF_IO_WORKER 0x10
/* In an entry of pagemap. */
#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)

/* "start-end rwxp offset device inode path" */
static struct mapping parse_mapping(char *line)
{
	struct mapping mapping;

	mapping.start = (const char *)strtoul(line, &line, 16);
	mapping.end = (const char *)strtoul(line + 1, &line, 16);
	mapping.readable = line[1] == 'r';
	mapping.writable = line[2] == 'w';
	mapping.shared = line[4] == 's';
	mapping.anonymous = strstr(line, " 00:00 0 ");
	return mapping;
}

bool proc_for_each_mapping(void (*visit)(const struct mapping *mapping, void *context),
			   void *context)
{
	/* Not /proc/self, whose list is empty once the first thread has exited. */
	int fd = os_open("/proc/thread-self/maps", O_RDONLY);
	char buffer[BUFFER_BYTES], line[LINE_BYTES];
	size_t length = 0;
	long got;

	if (fd < 0)
		return false;
	while ((got = syscall(SYS_read, fd, buffer, sizeof(buffer))) > 0) {
		for (long i = 0; i < got; i++) {
			struct mapping mapping;

			if (buffer[i] != '\n') {
				line[length] = buffer[i];
				length += length < sizeof(line) - 1;
				continue;
			}
			line[length] = '\0';
			length = 0;
			mapping = parse_mapping(line);
			visit(&mapping, context);
		}
	}
	os_close(fd);
	return !got;
}

long proc_for_each_thread(void (*visit)(pid_t tid))
{
	int fd = os_open("/proc/self/task", O_RDONLY | O_DIRECTORY);
	_Alignas(struct dirent64) char buffer[BUFFER_BYTES];
	struct stat status;
	long got;

	if (fd < 0)
		return -1;
	while ((got = getdents64(fd, buffer, sizeof(buffer))) > 0) {
		for (const char *at = buffer; at < buffer + got;) {
			const struct dirent64 *entry = (const struct dirent64 *)at;

			if (entry->d_name[0] != '.')
				visit((pid_t)strtol(entry->d_name, NULL, 10));
			at += entry->d_reclen;
		}
	}
	/* The directory has a link from each thread, and the usual two. */
	got = got || fstat(fd, &status) ? -1 : (long)status.st_nlink - 2;
	os_close(fd);
	return got;
}

/* Returns the first address in a page whose state differs from @is_touched, or @end. */
static const char *skip_pages(int fd, const char *start, const char *end, bool is_touched)
{
	u64 entries[BUFFER_BYTES / sizeof(u64)];
	long got;

	while (start < end && (got = syscall(SYS_pread64, fd, entries, sizeof(entries),
					     ((uintptr_t)start >> page_shift) * sizeof(u64))) > 0) {
		for (size_t i = 0; i < got / sizeof(u64) && start < end; i++) {
			if (!!(entries[i] & (PAGE_PRESENT | PAGE_SWAPPED)) != is_touched)
				return start;
			start = ptr_align_up(start + 1, page_bytes);
		}
	}
	/* A page whose entry cannot be read counts as touched. */
	return start < end && !is_touched ? start : end;
}

static int open_pagemap(void)
{
	return os_open("/proc/thread-self/pagemap", O_RDONLY);
}

void proc_for_each_touched(const char *start, const char *end,
			   void (*visit)(const char *start, const char *end))
{
	int fd = open_pagemap();

	while ((start = skip_pages(fd, start, end, false)) < end) {
		const char *run_end = skip_pages(fd, start, end, true);

		visit(start, run_end);
		start = run_end;
	}
	if (fd >= 0)
		os_close(fd);
}

const char *proc_find_touched(const char *start, const char *end)
{
	int fd = open_pagemap();

	if (fd < 0)
		return start;
	start = skip_pages(fd, start, end, false);
	os_close(fd);
	return start;
}

bool proc_read_memory(void *destination, const void *source, size_t bytes)
{
	int fd = os_open("/proc/thread-self/mem", O_RDONLY);
	long got;

	if (fd < 0)
		return false;
	got = syscall(SYS_pread64, fd, destination, bytes, source);
	os_close(fd);
	return got == (long)bytes;
}

/* "tid (name) state ...", where the name may hold anything. */
static enum thread_state parse_state(const char *line)
{
	const char *state = strrchr(line, ')'), *flags;

	if (!state)
		return THREAD_UNKNOWN;
	flags = state += strlen(") ");
	for (int i = 0; flags && i < FIELDS_TO_FLAGS; i++)
		flags = strchr(flags + 1, ' ');
	if (*state == 'Z' || *state == 'X' || (flags && strtoul(flags, NULL, 10) & PF_IO_WORKER))
		return THREAD_INERT;
	return *state == 'S' ? THREAD_ASLEEP : THREAD_ACTIVE;
}

enum thread_state proc_get_thread_state(pid_t tid)
{
	char line[LINE_BYTES];
	long got;
	int fd;

	(void)snprintf(line, sizeof(line), "/proc/self/task/%d/stat", tid);
	fd = os_open(line, O_RDONLY);
	if (fd < 0)
		return THREAD_UNKNOWN;
	got = syscall(SYS_read, fd, line, sizeof(line) - 1);
	os_close(fd);
	if (got <= 0)
		return THREAD_UNKNOWN;
	line[got] = '\0';
	return parse_state(line);
}
