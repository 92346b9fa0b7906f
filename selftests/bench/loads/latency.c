// SPDX-License-Identifier: MIT
/* A histogram of the times of single calls, with 32 buckets to each doubling: within 3%. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "load.h"

#define FRACTION_BITS 5
#define FRACTIONS ((size_t)1 << FRACTION_BITS)
#define BUCKETS (64 * FRACTIONS)

static __thread uint64_t thread_calls[BUCKETS];
static uint64_t all_calls[BUCKETS]; /* under merge_lock */
static pthread_mutex_t merge_lock = PTHREAD_MUTEX_INITIALIZER;

static size_t bucket_of(uint64_t ns)
{
	size_t shift = 63 - __builtin_clzll(ns | FRACTIONS) - FRACTION_BITS;

	return shift * FRACTIONS + (ns >> shift);
}

static uint64_t bucket_ns(size_t bucket)
{
	if (bucket < FRACTIONS)
		return bucket;
	return (FRACTIONS + bucket % FRACTIONS) << (bucket / FRACTIONS - 1);
}

void latency_record(uint64_t ns)
{
	thread_calls[bucket_of(ns)]++;
}

void latency_merge_thread(void)
{
	pthread_mutex_lock(&merge_lock);
	for (size_t i = 0; i < BUCKETS; i++)
		all_calls[i] += thread_calls[i];
	pthread_mutex_unlock(&merge_lock);
}

/* The time of the slowest call once the @ignored slowest are left out. */
static uint64_t slowest_ns(uint64_t ignored)
{
	size_t bucket = BUCKETS - 1;

	while (bucket && all_calls[bucket] <= ignored)
		ignored -= all_calls[bucket--];
	return bucket_ns(bucket);
}

void latency_report(void)
{
	uint64_t calls = 0;

	latency_merge_thread();
	for (size_t i = 0; i < BUCKETS; i++)
		calls += all_calls[i];
	fprintf(stderr, "@calls %" PRIu64 "\n", calls);
	fprintf(stderr, "@median_ns %" PRIu64 "\n", slowest_ns(calls / 2));
	fprintf(stderr, "@p9999_ns %" PRIu64 "\n", slowest_ns(calls / 10000));
	fprintf(stderr, "@worst_ns %" PRIu64 "\n", slowest_ns(0));
}
