/* SPDX-License-Identifier: MIT */
/* Sets the scene for a test of the module: users, cgroups, namespaces, swap and the module. */
#ifndef SELFTESTS_MODULE_MACHINE_H
#define SELFTESTS_MODULE_MACHINE_H

#include <stdbool.h>
#include <sys/types.h>
#include <unistd.h>

#include "lib/check.h"

#define PAGE_BYTES ((long)getpagesize())
#define HUGE_BYTES (2L << 20)
#define ALICE 60001
#define BOB 60002

/* Polls until @condition holds. The timeout of at least 90 s only ends a failed test. */
#define WAIT_UNTIL(condition)                                                                \
	do {                                                                                 \
		for (int polls_ = 0; !(condition); polls_++) {                               \
			if (polls_ == WAIT_POLL_COUNT)                                       \
				check_failed(__FILE__, __LINE__, "timeout: %s", #condition); \
			usleep(WAIT_POLL_US);                                                \
		}                                                                            \
	} while (0)
#define WAIT_POLL_COUNT 9000
#define WAIT_POLL_US 10000

/* The number in an environment variable, or @otherwise. */
long get_setting(const char *name, long otherwise);

long now_ns(void);

/* Forks a child that dies with its parent. */
pid_t fork_child(void);
void end_child(pid_t pid);

/* A child stops itself when it is ready, and its parent waits for that. */
void stop_self(void);
void wait_for_stop(pid_t pid);

/* Through a pipe. The receiver fails if the sender has died. */
void send_byte(int fd);
void receive_byte(int fd);

void switch_user(uid_t user);

/* Returns as process 1 of new user, pid and mount namespaces; the caller's process waits. */
void enter_namespaces(void);

/* From now on, any system call but these kills the process. The list ends with -1. */
void allow_only(const int *calls);

/*
 * A process has one cgroup at a time to play with, made without swap. @limit_bytes is 0 for no
 * limit. To remove it, the caller leaves it and ends whoever else is in it.
 */
void cgroup_create(long limit_bytes);
void cgroup_set_limit(const char *file, long bytes);
void cgroup_enter(void);
void cgroup_remove(void);
void cgroup_write(const char *file, const char *text);
long cgroup_read(const char *file, const char *key);
long cgroup_bytes(void);
unsigned long cgroup_get_id(void);

/* Writes @bytes to memory.reclaim. Returns false if the kernel counted fewer as reclaimed. */
bool cgroup_reclaim(long bytes);

/* Calls cgroup_reclaim(), which splits huge pages, until memory.current is below @bytes. */
void cgroup_reclaim_until_below(long bytes);

/* Whether the worker splits huge pages on the running kernel. */
bool kernel_can_split(void);

/* Whether cgroup reclaim counts the pages that a shrinker frees on the running kernel. */
bool kernel_counts_shrinker_pages(void);

void swap_on(void);
void swap_off(void);

/* module_load() inserts $KARENA_MODULE, and module_unload() removes it. They return 0 or errno. */
int module_load(void);
int module_unload(void);

/* Of the mapping that holds @address: its number for @key in /proc/self/smaps, in bytes. */
long mapping_bytes(const void *address, const char *key);

/* Without huge pages: one that does not fit a cgroup makes the kernel reclaim early. */
void *map_base_pages(long bytes);
long resident_pages(const void *start, long bytes);

#endif /* SELFTESTS_MODULE_MACHINE_H */
