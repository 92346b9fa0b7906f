/* SPDX-License-Identifier: MIT */
/*
 * Support for the property tests of the memory invariants: seeded cases, the set of pages that a
 * case wrote, free orders, and threads whose stacks can be measured. None of it calls malloc.
 *
 * To repeat one case: TEST_SCENARIO=name TEST_SEED=number PROGRAM
 */
#ifndef SELFTESTS_MALLOC_PROPERTY_H
#define SELFTESTS_MALLOC_PROPERTY_H

#include <pthread.h>
#include <stddef.h>

#include "lib/rng.h"

/*
 * Runs a SCENARIO once for each seed from 1 to @native_count, or to @guest_count in a guest, each
 * in a new process. TEST_CASE_FACTOR multiplies the count. Prints the output of each case that
 * fails, and returns their number.
 */
int count_failed_cases(const char *scenario, int native_count, int guest_count);

/* The generator for this case, from TEST_SEED. */
struct rng make_case_rng();

/* Writes a line about the case's parameters or progress, which is shown if the case fails. */
[[gnu::format(printf, 1, 2)]] void log_case(const char *format, ...);

/* A random one of the listed numbers. */
#define PICK_NUMBER(rng, ...)                                                                      \
	((const size_t[]){ __VA_ARGS__ })[rng_below(rng, sizeof((const size_t[]){ __VA_ARGS__ }) / \
								 sizeof(size_t))]

/* Zeroed shared memory, which rss_bytes() does not count. peak_rss_bytes() does. */
void *map_shared_table(size_t bytes);

/* The bytes of a mapped, page-aligned range that are resident. */
long count_resident_bytes(void *start, size_t bytes);

/* A set of pages, of at most 512 MiB. Threads may add to it concurrently. */
struct page_set;

struct page_set *page_set_create();
void page_set_clear(struct page_set *set);
/* Adds every page that the range overlaps. */
void page_set_add(struct page_set *set, const void *start, size_t bytes);
/* The same, and writes to each of those pages. */
void page_set_write(struct page_set *set, void *start, size_t bytes);
long page_set_get_bytes(const struct page_set *set);

enum free_order {
	FREE_FIFO,
	FREE_LIFO,
	FREE_RANDOM,
	FREE_STRIDED, /* one block in 16 is freed after all the others */
	FREE_ORDER_COUNT
};

extern const char *const FREE_ORDER_NAMES[FREE_ORDER_COUNT];

/* Permutes @blocks from the order of allocation into @order. */
void arrange_blocks(void **blocks, size_t count, enum free_order order, struct rng *rng);
void free_blocks_in_order(void **blocks, size_t count, enum free_order order, struct rng *rng);

/* Starts one of at most 2,048 threads. Only the main thread may call it. */
pthread_t start_measured_thread(void *(*function)(void *), void *argument);

/* rss_bytes(), less the resident stacks of the threads from start_measured_thread(). */
long get_rss_without_stacks();

[[noreturn]] void sleep_forever();

#endif /* SELFTESTS_MALLOC_PROPERTY_H */
