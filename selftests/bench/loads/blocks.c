// SPDX-License-Identifier: MIT
/* Loads that keep their blocks in an array: batches, churn, growth, phases and fork. */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "load.h"

#define PHASE_SURVIVOR_ODDS 20

/* The temporaries of a call or a request: up to load->count blocks, which all die at its end. */
uint64_t load_batch(const struct load *load, uint64_t seed)
{
	void **blocks = xcalloc(load->count, sizeof(*blocks));
	uint64_t sum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		size_t count = load->count - random_below(&seed, load->count / 2);

		for (size_t i = 0; i < count; i++)
			blocks[i] = block_new(load, &seed);
		for (size_t i = 0; i < count; i++)
			sum += block_delete(blocks[i]);
	}
	xfree(blocks);
	return sum;
}

static uint64_t replace_at_random(const struct load *load, void **blocks, size_t steps,
				  uint64_t *seed)
{
	uint64_t sum = 0;

	for (size_t step = 0; step < steps; step++) {
		void **slot = &blocks[random_below(seed, load->count)];

		sum += block_delete(*slot);
		*slot = block_new(load, seed);
	}
	return sum;
}

/* A cache with random eviction: a steady live set in which lifetimes are unrelated. */
uint64_t load_churn(const struct load *load, uint64_t seed)
{
	void **blocks = blocks_new(load, &seed);
	uint64_t sum = replace_at_random(load, blocks, load->steps, &seed);

	return sum + blocks_delete(blocks, load->count);
}

/* Churn of vector operands or I/O buffers. A misaligned block spoils the checksum. */
uint64_t load_aligned(const struct load *load, uint64_t seed)
{
	void **blocks = xcalloc(load->count, sizeof(*blocks));
	uint64_t sum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		void **slot = &blocks[random_below(&seed, load->count)];
		size_t bytes = random_size(&seed, load->sizes);

		if (*slot)
			sum += block_delete(*slot);
		*slot = xmemalign(load->align, bytes);
		block_write(*slot, bytes, load->stride, seed);
		sum += (uintptr_t)*slot & (load->align - 1);
	}
	return sum + blocks_delete(blocks, load->count);
}

/* Churn of tables of counters, one of which is raised in every load->stride bytes. */
uint64_t load_calloc(const struct load *load, uint64_t seed)
{
	void **blocks = xcalloc(load->count, sizeof(*blocks));
	uint64_t sum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		void **slot = &blocks[random_below(&seed, load->count)];
		size_t words = random_size(&seed, load->sizes) / sizeof(uint64_t);
		uint64_t *counters;

		if (*slot)
			sum += block_delete(*slot);
		counters = xcalloc(words, sizeof(*counters));
		for (size_t i = 0; i < words; i += load->stride / sizeof(*counters))
			sum += ++counters[i];
		counters[0] = words * sizeof(*counters);
		*slot = counters;
	}
	return sum + blocks_delete(blocks, load->count);
}

struct buffer {
	char *data;
	size_t bytes;
};

static uint64_t buffer_drain(struct buffer *buffer)
{
	uint64_t sum = 0;

	for (size_t offset = 0; offset + sizeof(sum) <= buffer->bytes; offset += 4 * LINES)
		sum += word_read(buffer->data, offset);
	xfree(buffer->data);
	*buffer = (struct buffer){ 0 };
	return sum;
}

/* Buffers that take turns to grow by one realloc for each piece appended, and are used when full.
 */
uint64_t load_grow(const struct load *load, uint64_t seed)
{
	struct buffer *buffers = xcalloc(load->count, sizeof(*buffers));
	uint64_t sum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		struct buffer *buffer = &buffers[random_below(&seed, load->count)];
		size_t piece_bytes = random_size(&seed, load->sizes);

		buffer->data = xrealloc(buffer->data, buffer->bytes + piece_bytes);
		memset(buffer->data + buffer->bytes, (unsigned char)seed, piece_bytes);
		buffer->bytes += piece_bytes;
		if (buffer->bytes >= load->limit_bytes)
			sum += buffer_drain(buffer);
	}
	for (size_t i = 0; i < load->count; i++)
		sum += buffer_drain(&buffers[i]);
	xfree(buffers);
	return sum;
}

/* Frees all but a few blocks, which take the place of older survivors in @survivors. */
static uint64_t phase_run(const struct load *phase, void **survivors, size_t slots, uint64_t *seed)
{
	void **blocks = blocks_new(phase, seed);
	uint64_t sum = 0;

	for (size_t i = 0; i < phase->count; i++) {
		void *block = blocks[i];

		if (!random_below(seed, PHASE_SURVIVOR_ODDS)) {
			void **slot = &survivors[random_below(seed, slots)];

			block = *slot;
			*slot = blocks[i];
		}
		if (block)
			sum += block_delete(block);
	}
	xfree(blocks);
	return sum;
}

/*
 * The passes of a batch job. Each fills as many bytes as the first did with load->count blocks, in
 * sizes twice those of the pass before, and after the largest sizes starts again.
 */
uint64_t load_phases(const struct load *load, uint64_t seed)
{
	size_t slots = load->count / PHASE_SURVIVOR_ODDS;
	void **survivors = xcalloc(slots, sizeof(*survivors));
	struct load phase = *load;
	uint64_t sum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		phase.sizes.max = 2 * phase.sizes.min;
		sum += phase_run(&phase, survivors, slots, &seed);
		phase.sizes.min *= 2;
		phase.count /= 2;
		if (phase.sizes.min == load->sizes.max)
			phase = *load;
	}
	return sum + blocks_delete(survivors, slots);
}

/* A server that forks a worker from a large heap; both sides then change a little of it. */
uint64_t load_fork(const struct load *load, uint64_t seed)
{
	uint64_t *child_sum = mmap(NULL, sizeof(*child_sum), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	void **blocks = blocks_new(load, &seed);
	uint64_t sum = 0;

	if (child_sum == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	for (size_t step = 0; step < load->steps; step++) {
		pid_t child = fork();
		int status;

		if (child < 0)
			err(EXIT_FAILURE, "fork");
		if (!child) {
			seed = ~seed;
			*child_sum = replace_at_random(load, blocks, load->requests, &seed);
			_exit(EXIT_SUCCESS);
		}
		sum += replace_at_random(load, blocks, load->requests, &seed);
		if (waitpid(child, &status, 0) < 0 || status)
			errx(EXIT_FAILURE, "the child failed");
		sum += *child_sum;
	}
	munmap(child_sum, sizeof(*child_sum));
	return sum + blocks_delete(blocks, load->count);
}
