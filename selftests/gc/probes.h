/* SPDX-License-Identifier: MIT */
/*
 * Watches blocks die. A stale copy of a pointer in a register or on the stack would
 * keep one alive, so a test handles its blocks in a thread that has ended by then.
 */
#ifndef SELFTESTS_GC_PROBES_H
#define SELFTESTS_GC_PROBES_H

#include <karena/gc.h>
#include <stdbool.h>

#define PROBES 64
#define PROBE_BYTE 0xa5

/* A new block full of PROBE_BYTE, which probe @number watches from now on. */
char *watched_block(int number, size_t bytes);
/* Watches a block of the caller's. */
void *watch(int number, void *block);

bool is_alive(int number);
/* Whether it is alive, and as watched_block() made it. */
bool is_intact(int number);

/* Runs @function in a new thread, and waits for it. */
void apart(void (*function)(void));

/* Makes a watched block of 100 bytes in another thread, and stores it only in *@word. */
void plant(int number, void **word);

/* Collects, which must succeed, and then reuses what was freed. */
void collect(void);

struct karena_gc_stats gc_stats(void);

#endif /* SELFTESTS_GC_PROBES_H */
