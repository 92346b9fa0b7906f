/* SPDX-License-Identifier: MIT */
/* Reads /proc/karena. */
#ifndef SELFTESTS_MODULE_PROCFS_H
#define SELFTESTS_MODULE_PROCFS_H

#include <linux/karena.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#define PROC_STATS "/proc/karena/stats"
#define PROC_HEAPS "/proc/karena/heaps"
#define PROC_CLASSES "/proc/karena/classes"
#define ROW_NAME_BYTES 64

struct row {
	pid_t pid;
	struct karena_heap_stats stats;
	char name[ROW_NAME_BYTES];
};

long read_total(const char *key);

/* Reads on in /proc/karena/heaps. */
bool next_row(FILE *file, struct row *row);

/* The number of rows that /proc/karena/heaps has for @pid. The last one goes to @row. */
int find_rows(pid_t pid, struct row *row);

/* The one row of @pid. */
struct row get_row(pid_t pid);

/* Returns once the worker has made no visit for longer than it ever rests between two. */
void wait_for_idle_worker(void);

/* Waits until `anchors` is @anchor_count, and checks that worker and shrinker released pages. */
void check_detached_and_reclaimed(long anchor_count);

#endif /* SELFTESTS_MODULE_PROCFS_H */
