/* SPDX-License-Identifier: MIT */
/* Reading memory figures from the kernel without calling malloc, which would disturb them. */
#ifndef BENCH_RESIDENT_H
#define BENCH_RESIDENT_H

#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The number after the first @label in the file at @path. */
static inline uint64_t number_in_file(const char *path, const char *label)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[256] = "";
	const char *found;

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		err(EXIT_FAILURE, "%s", path);
	close(fd);
	found = strstr(text, label);
	if (!found)
		errx(EXIT_FAILURE, "%s has no \"%s\"", path, label);
	return strtoull(found + strlen(label), NULL, 10);
}

/* From the kernel's counters: cheap, and right to within a few pages for each processor. */
static inline uint64_t resident_bytes(const char *statm_path)
{
	return number_in_file(statm_path, " ") * getpagesize();
}

/* From a walk of the caller's page tables. */
static inline uint64_t exact_resident_bytes(void)
{
	return number_in_file("/proc/self/smaps_rollup", "Rss:") * 1024;
}

#endif /* BENCH_RESIDENT_H */
