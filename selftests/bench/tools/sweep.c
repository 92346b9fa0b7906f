// SPDX-License-Identifier: MIT
/*
 * sweep KEY=VALUE...
 *
 * Runs one point of the sweep and prints a checksum of the bytes that it read back. In each round,
 * every busy thread allocates until it holds its live set, and then frees it in the given order.
 * The sequence of calls in a thread depends only on the parameters, never on an address or a time.
 * The tables of blocks are mapped directly, so the allocator sees only the blocks.
 * sweep_point.c lists the parameters.
 */
#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "sweep_point.h"

constexpr size_t SPARSE_STRIDE_BYTES = 8 * PAGES;
constexpr size_t SURVIVOR_PERIOD = 16;
constexpr size_t FIRST_DOUBLING_BYTES = 16;
constexpr int BOUNCE_COUNT = 8;
constexpr int SLEEPER_REQUEST_COUNT = 8;
constexpr int SLEEPER_BLOCK_COUNT = 4;
/* Too small for a transparent huge page, which would not be the allocator's cost. */
constexpr size_t STACK_BYTES = 128 * KIB;

/* Packed, because the table counts toward the peak and dilutes the ratios of tiny blocks. */
struct [[gnu::packed]] block {
	uint8_t *start;
	uint32_t bytes;
};

/* One thread's live set. Another thread accesses it only between two waits on round_barrier. */
struct worker {
	alignas(2 * LINES) struct block *blocks;
	uint8_t **buffers; /* parallel to blocks; null without buffer= */
	size_t count, live_bytes;
	double size_factor;
	uint64_t random_state, checksum;
	pthread_t thread;
};

static struct worker *workers;
static pthread_barrier_t round_barrier;
static sem_t sleeper_ready;
static _Atomic uint64_t sleeper_checksum;

static void *require_block(void *block, size_t bytes)
{
	if (!block)
		errx(EXIT_FAILURE, "allocation of %zu bytes failed", bytes);
	return block;
}

static void *map_table(size_t count, size_t entry_bytes)
{
	void *table = mmap(nullptr, count * entry_bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (table == MAP_FAILED)
		err(EXIT_FAILURE, "mmap of a table of %zu entries", count);
	return table;
}

/* Writes the offsets from @begin to @end that the density selects. */
static void write_range(uint8_t *start, size_t begin, size_t end, uint8_t value)
{
	if (point.density == WRITE_ALL)
		memset(start + begin, value, end - begin);
	else if (point.density == WRITE_SPARSE)
		for (size_t offset = roundup(begin, SPARSE_STRIDE_BYTES); offset < end;
		     offset += SPARSE_STRIDE_BYTES)
			start[offset] = value;
	else if (point.density == WRITE_BYTE && !begin)
		*start = value;
}

/* Reads the first and last written bytes, where an overlap or an incomplete copy would show. */
static uint64_t read_block(struct block block)
{
	size_t last = block.bytes - 1;

	if (point.density == WRITE_NONE)
		return block.bytes;
	if (point.density != WRITE_ALL)
		last = point.density == WRITE_SPARSE ? last - last % SPARSE_STRIDE_BYTES : 0;
	return block.bytes + block.start[0] + ((uint64_t)block.start[last] << 8);
}

static uint8_t *call_allocator(size_t bytes)
{
	void *start = nullptr;

	if (point.call == CALL_MALLOC)
		start = malloc(bytes);
	else if (point.call == CALL_CALLOC)
		start = calloc(1, bytes);
	else if (posix_memalign(&start, point.align_bytes, bytes))
		start = nullptr;
	return require_block(start, bytes);
}

static uint8_t *allocate_written(size_t bytes, uint8_t value)
{
	uint8_t *start = call_allocator(bytes);

	write_range(start, 0, bytes, value);
	return start;
}

/* Reallocates a block of @old_bytes to @bytes, and writes the part that is new. */
static uint8_t *resize_block(uint8_t *start, size_t old_bytes, size_t bytes, uint8_t value)
{
	start = require_block(realloc(start, bytes), bytes);
	if (bytes > old_bytes)
		write_range(start, old_bytes, bytes, value);
	return start;
}

static uint8_t *build_by_growing(size_t bytes, uint8_t value)
{
	bool is_doubling = point.pattern == REALLOC_DOUBLE;
	size_t length = MIN(bytes, is_doubling ? FIRST_DOUBLING_BYTES : point.step_bytes);
	uint8_t *start = allocate_written(length, value);

	while (length < bytes) {
		size_t next = MIN(bytes, length + (is_doubling ? length : point.step_bytes));

		start = resize_block(start, length, next, value);
		length = next;
	}
	return start;
}

static uint8_t *build_by_shrinking(size_t bytes, uint8_t value)
{
	uint8_t *start = call_allocator(point.upper_bytes);

	write_range(start, 0, bytes, value);
	return resize_block(start, point.upper_bytes, bytes, value);
}

static uint8_t *build_by_bouncing(size_t bytes, uint8_t value)
{
	uint8_t *start = allocate_written(bytes, value);

	for (int i = 0; i < BOUNCE_COUNT; i++) {
		start = resize_block(start, bytes, point.upper_bytes, value);
		start = resize_block(start, point.upper_bytes, bytes, value);
	}
	return start;
}

static uint8_t *build_block(size_t bytes, uint8_t value)
{
	switch (point.pattern) {
	case REALLOC_STEP:
	case REALLOC_DOUBLE:
		return build_by_growing(bytes, value);
	case REALLOC_INTERLEAVE:
		/* grow_interleaved() does the rest. */
		return allocate_written(MIN(bytes, point.step_bytes), value);
	case REALLOC_SHRINK:
		return build_by_shrinking(bytes, value);
	case REALLOC_BOUNCE:
		return build_by_bouncing(bytes, value);
	default:
		return allocate_written(bytes, value);
	}
}

/* Grows the blocks from index @first on in turns, by one step each, to their final sizes. */
static void grow_interleaved(struct worker *worker, size_t first)
{
	bool has_grown = true;

	for (size_t length = point.step_bytes; has_grown; length += point.step_bytes) {
		has_grown = false;
		for (size_t i = first; i < worker->count; i++) {
			struct block *block = &worker->blocks[i];

			if (block->bytes <= length)
				continue;
			block->start =
				resize_block(block->start, length,
					     MIN(block->bytes, length + point.step_bytes), i);
			has_grown = true;
		}
	}
}

static void add_block(struct worker *worker)
{
	size_t bytes = random_size(&worker->random_state, point.sizes);
	uint8_t value = random_next(&worker->random_state);

	if (point.drift_factor > 1)
		bytes = (size_t)((double)bytes * worker->size_factor);
	if (worker->buffers) {
		uint8_t *buffer = require_block(malloc(point.buffer_bytes), point.buffer_bytes);

		worker->buffers[worker->count] = memset(buffer, value, point.buffer_bytes);
	}
	worker->blocks[worker->count++] = (struct block){ build_block(bytes, value), bytes };
	worker->live_bytes += bytes;
}

static void fill_live_set(struct worker *worker)
{
	size_t first = worker->count;

	while (point.live_bytes ? worker->live_bytes < point.live_bytes :
				  worker->count < point.block_count)
		add_block(worker);
	if (point.pattern == REALLOC_INTERLEAVE)
		grow_interleaved(worker, first);
}

/* Frees the block at @index. The caller removes its entry. */
static void free_block(struct worker *worker, size_t index)
{
	struct block block = worker->blocks[index];

	worker->checksum = worker->checksum * 31 + read_block(block);
	worker->live_bytes -= block.bytes;
	free(block.start);
	if (worker->buffers) {
		worker->checksum += worker->buffers[index][point.buffer_bytes - 1];
		free(worker->buffers[index]);
	}
}

static void move_entry(struct worker *worker, size_t target, size_t source)
{
	worker->blocks[target] = worker->blocks[source];
	if (worker->buffers)
		worker->buffers[target] = worker->buffers[source];
}

static void free_random_block(struct worker *worker)
{
	size_t index = random_below(&worker->random_state, worker->count);

	free_block(worker, index);
	move_entry(worker, index, --worker->count);
}

static void free_oldest_first(struct worker *worker)
{
	for (size_t i = 0; i < worker->count; i++)
		free_block(worker, i);
	worker->count = 0;
}

static void free_all_but_survivors(struct worker *worker)
{
	size_t survivor_count = 0;

	for (size_t i = 0; i < worker->count; i++)
		if (random_below(&worker->random_state, SURVIVOR_PERIOD))
			free_block(worker, i);
		else
			move_entry(worker, survivor_count++, i);
	worker->count = survivor_count;
}

static void free_in_order(struct worker *worker)
{
	switch (point.order) {
	case ORDER_FIFO:
		free_oldest_first(worker);
		break;
	case ORDER_LIFO:
		while (worker->count)
			free_block(worker, --worker->count);
		break;
	case ORDER_RANDOM:
		while (worker->count)
			free_random_block(worker);
		break;
	case ORDER_CHURN:
		for (size_t remaining = worker->count; remaining; remaining--) {
			free_random_block(worker);
			fill_live_set(worker);
		}
		break;
	case ORDER_SURVIVORS:
		free_all_but_survivors(worker);
		break;
	}
}

static void wait_for_busy_threads()
{
	if (point.thread_count > 1)
		pthread_barrier_wait(&round_barrier);
}

static void set_size_factor(struct worker *worker, size_t round)
{
	if (point.drift_factor > 1)
		worker->size_factor = pow((double)point.drift_factor,
					  (double)round / (double)MAX(point.round_count - 1, 1));
}

static void *run_busy_thread(void *argument)
{
	struct worker *worker = argument;
	size_t index = worker - workers;
	bool is_remote = point.freeing_thread != FREE_SELF;
	bool is_consumer = point.freeing_thread == FREE_CONSUMER && index % 2;
	/* A producer's neighbour is a consumer, whose live set is empty. */
	struct worker *owner = is_remote ? &workers[(index + 1) % point.thread_count] : worker;

	for (size_t round = 0; round < point.round_count; round++) {
		set_size_factor(worker, round);
		if (!is_consumer)
			fill_live_set(worker);
		/* All live sets coexist at least once, so the scheduler does not decide the peak.
		 */
		if (is_remote || round == point.round_count - 1)
			wait_for_busy_threads();
		free_in_order(owner);
		if (is_remote)
			wait_for_busy_threads();
	}
	free_oldest_first(worker);
	return nullptr;
}

[[noreturn]] static void *run_sleeper(void *seed)
{
	struct block blocks[SLEEPER_BLOCK_COUNT];
	struct worker worker = { .blocks = blocks, .size_factor = 1 };

	worker.random_state = *(uint64_t *)seed;
	for (int request = 0; request < SLEEPER_REQUEST_COUNT; request++) {
		while (worker.count < SLEEPER_BLOCK_COUNT)
			add_block(&worker);
		if (point.pattern == REALLOC_INTERLEAVE)
			grow_interleaved(&worker, 0);
		free_oldest_first(&worker);
	}
	sleeper_checksum += worker.checksum;
	sem_post(&sleeper_ready);
	for (;;)
		pause();
}

static pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;
	int error;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	error = pthread_create(&thread, &attributes, function, argument);
	if (error)
		errx(EXIT_FAILURE, "pthread_create: %s", strerror(error));
	pthread_attr_destroy(&attributes);
	return thread;
}

/* One at a time, as in a pool that serves a light load: only one request is ever live. */
static void start_sleepers()
{
	sem_init(&sleeper_ready, 0, 0);
	for (size_t i = 0; i < point.sleeper_count; i++) {
		uint64_t seed = ~i;

		start_thread(run_sleeper, &seed);
		while (sem_wait(&sleeper_ready))
			;
	}
}

static uint64_t run_busy_threads()
{
	size_t capacity =
		point.live_bytes ? point.live_bytes / point.sizes.min + 1 : point.block_count;
	struct block *blocks = map_table(point.thread_count * (capacity + LINES), sizeof(*blocks));
	uint64_t checksum = 0;

	workers = map_table(point.thread_count, sizeof(*workers));
	pthread_barrier_init(&round_barrier, nullptr, point.thread_count);
	for (size_t i = 0; i < point.thread_count; i++) {
		/* The padding of LINES entries keeps two threads' entries off one cache line. */
		workers[i].blocks = blocks + i * (capacity + LINES);
		workers[i].random_state = i << 32;
		if (point.buffer_bytes)
			workers[i].buffers = (uint8_t **)map_table(capacity, sizeof(uint8_t *));
	}
	for (size_t i = 1; i < point.thread_count; i++)
		workers[i].thread = start_thread(run_busy_thread, &workers[i]);
	run_busy_thread(&workers[0]);
	for (size_t i = 0; i < point.thread_count; i++) {
		if (i)
			pthread_join(workers[i].thread, nullptr);
		checksum += workers[i].checksum;
	}
	return checksum;
}

int main(int argc, char **argv)
{
	parse_point(argc, argv);
	start_sleepers();
	printf("%016" PRIx64 "\n", run_busy_threads() + sleeper_checksum);
	return 0;
}
