/* SPDX-License-Identifier: MIT */
/*
 * What the loads share. A load is a function and its parameters; it returns a checksum of what it
 * read, which is the same on every allocator and under every schedule of its threads.
 *
 * The loads are built twice. With TIME_CALLS, the wrappers below time every call.
 */
#ifndef BENCH_LOAD_H
#define BENCH_LOAD_H

#include <err.h>
#include <stdlib.h>

#include "../tools/clock.h"
#include "block.h"

#ifdef __cplusplus
extern "C" {
#endif

#ifndef TIME_CALLS
#define TIME_CALLS 0
#endif

struct load {
	const char *name;
	uint64_t (*run)(const struct load *load, uint64_t seed);
	struct sizes sizes;
	size_t count; /* blocks alive at once, for each copy */
	size_t steps; /* repetitions: the length of the run, but not its shape */
	unsigned int flags;
	unsigned int copies; /* threads that each call run(); 0: the main thread does */
	size_t stride; /* see block_write() */
	size_t align;
	size_t limit_bytes; /* the size to which a buffer grows */
	size_t requests; /* the work of one short thread, or between two forks */
};

uint64_t load_batch(const struct load *load, uint64_t seed);
uint64_t load_churn(const struct load *load, uint64_t seed);
uint64_t load_aligned(const struct load *load, uint64_t seed);
uint64_t load_calloc(const struct load *load, uint64_t seed);
uint64_t load_grow(const struct load *load, uint64_t seed);
uint64_t load_phases(const struct load *load, uint64_t seed);
uint64_t load_fork(const struct load *load, uint64_t seed);
uint64_t load_tree(const struct load *load, uint64_t seed);
uint64_t load_list(const struct load *load, uint64_t seed);
uint64_t load_refill(const struct load *load, uint64_t seed);
uint64_t load_table(const struct load *load, uint64_t seed);
uint64_t load_queue(const struct load *load, uint64_t seed);
uint64_t load_short_threads(const struct load *load, uint64_t seed);
uint64_t load_cxx_objects(const struct load *load, uint64_t seed);
uint64_t load_cxx_map(const struct load *load, uint64_t seed);
uint64_t load_cxx_messages(const struct load *load, uint64_t seed);

/* Calls @work(@context, index) on @count new threads, and sums what they return. */
uint64_t threads_run(size_t count, uint64_t (*work)(void *context, size_t index), void *context);

void latency_record(uint64_t ns);
void latency_merge_thread(void);
void latency_report(void);

static inline uint64_t call_begin(void)
{
	return TIME_CALLS ? clock_ns() : 0;
}

static inline void call_end(uint64_t begin_ns)
{
	if (TIME_CALLS)
		latency_record(clock_ns() - begin_ns);
}

static inline void *call_end_with(uint64_t begin_ns, void *block)
{
	call_end(begin_ns);
	if (!block)
		errx(EXIT_FAILURE, "out of memory");
	return block;
}

static inline void *xmalloc(size_t bytes)
{
	uint64_t begin_ns = call_begin();

	return call_end_with(begin_ns, malloc(bytes));
}

static inline void *xcalloc(size_t count, size_t bytes)
{
	uint64_t begin_ns = call_begin();

	return call_end_with(begin_ns, calloc(count, bytes));
}

static inline void *xrealloc(void *block, size_t bytes)
{
	uint64_t begin_ns = call_begin();

	return call_end_with(begin_ns, realloc(block, bytes));
}

static inline void *xmemalign(size_t align, size_t bytes)
{
	uint64_t begin_ns = call_begin();
	void *block;

	return call_end_with(begin_ns, posix_memalign(&block, align, bytes) ? NULL : block);
}

static inline void xfree(void *block)
{
	uint64_t begin_ns = call_begin();

	free(block);
	call_end(begin_ns);
}

static inline void *block_new(const struct load *load, uint64_t *seed)
{
	size_t bytes = random_size(seed, load->sizes);
	void *block = xmalloc(bytes);

	block_write(block, bytes, load->stride, *seed);
	return block;
}

static inline uint64_t block_delete(void *block)
{
	uint64_t sum = block_read(block);

	xfree(block);
	return sum;
}

/* An array of load->count new blocks. */
static inline void **blocks_new(const struct load *load, uint64_t *seed)
{
	void **blocks = (void **)xcalloc(load->count, sizeof(void *));

	for (size_t i = 0; i < load->count; i++)
		blocks[i] = block_new(load, seed);
	return blocks;
}

static inline uint64_t blocks_delete(void **blocks, size_t count)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < count; i++)
		if (blocks[i])
			sum += block_delete(blocks[i]);
	xfree(blocks);
	return sum;
}

#ifdef __cplusplus
}
#endif

#endif /* BENCH_LOAD_H */
