// SPDX-License-Identifier: MIT
/* Starting threads, and the loads in which one thread frees what another allocated. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "load.h"
#include "wait.h"

#define QUEUE_BATCH 64
#define SHORT_THREADS_AT_ONCE 4
#define TEMPORARIES_PER_REQUEST 3

struct thread {
	pthread_t id;
	uint64_t (*work)(void *context, size_t index);
	void *context;
	size_t index;
	uint64_t sum;
};

static void *thread_main(void *argument)
{
	struct thread *thread = argument;

	thread->sum = thread->work(thread->context, thread->index);
	if (TIME_CALLS)
		latency_merge_thread();
	return NULL;
}

uint64_t threads_run(size_t count, uint64_t (*work)(void *context, size_t index), void *context)
{
	struct thread *threads = xcalloc(count, sizeof(*threads));
	uint64_t sum = 0;

	for (size_t i = 0; i < count; i++) {
		threads[i] = (struct thread){ .work = work, .context = context, .index = i };
		errno = pthread_create(&threads[i].id, NULL, thread_main, &threads[i]);
		if (errno)
			err(EXIT_FAILURE, "pthread_create");
	}
	for (size_t i = 0; i < count; i++) {
		pthread_join(threads[i].id, NULL);
		sum += threads[i].sum;
	}
	xfree(threads);
	return sum;
}

/*
 * A ring of load->count batches between two threads: consumed <= produced <= consumed + count.
 * Each counter has one writer, whose release pairs with the acquire in wait_for_counter().
 */
struct queue {
	_Alignas(2 * LINES) atomic_size_t produced;
	_Alignas(2 * LINES) atomic_size_t consumed;
	_Alignas(2 * LINES) const struct load *load;
	void *(*batches)[QUEUE_BATCH];
	uint64_t seed;
};

static uint64_t queue_produce(struct queue *queue)
{
	const struct load *load = queue->load;
	uint64_t seed = queue->seed;

	for (size_t step = 0; step < load->steps; step++) {
		void **batch = queue->batches[step % load->count];

		if (step >= load->count)
			wait_for_counter(&queue->consumed, step - load->count + 1);
		for (size_t i = 0; i < QUEUE_BATCH; i++)
			batch[i] = block_new(load, &seed);
		atomic_store_explicit(&queue->produced, step + 1, memory_order_release);
	}
	return 0;
}

static uint64_t queue_consume(struct queue *queue)
{
	const struct load *load = queue->load;
	uint64_t sum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		void **batch = queue->batches[step % load->count];

		wait_for_counter(&queue->produced, step + 1);
		for (size_t i = 0; i < QUEUE_BATCH; i++)
			sum += block_delete(batch[i]);
		atomic_store_explicit(&queue->consumed, step + 1, memory_order_release);
	}
	return sum;
}

static uint64_t queue_end(void *queue, size_t index)
{
	return index ? queue_consume(queue) : queue_produce(queue);
}

/* A stage of a pipeline: one thread only allocates, and the other only frees. */
uint64_t load_queue(const struct load *load, uint64_t seed)
{
	struct queue queue = { .load = load, .seed = seed };
	uint64_t sum;

	queue.batches = xcalloc(load->count, sizeof(*queue.batches));
	sum = threads_run(2, queue_end, &queue);
	xfree(queue.batches);
	return sum;
}

struct cache {
	const struct load *load;
	void **entries;
	uint64_t seed;
};

/* Every block is read exactly once, by whichever thread evicts it, so the total is fixed. */
static uint64_t connection_serve(void *context, size_t index)
{
	const struct cache *cache = context;
	const struct load *load = cache->load;
	uint64_t seed = cache->seed + index, sum = 0;

	for (size_t request = 0; request < load->requests; request++) {
		void **slot = &cache->entries[random_below(&seed, load->count)];
		void *temporaries[TEMPORARIES_PER_REQUEST];

		for (size_t i = 0; i < TEMPORARIES_PER_REQUEST; i++)
			temporaries[i] = block_new(load, &seed);
		sum += block_delete(
			__atomic_exchange_n(slot, block_new(load, &seed), __ATOMIC_ACQ_REL));
		for (size_t i = 0; i < TEMPORARIES_PER_REQUEST; i++)
			sum += block_delete(temporaries[i]);
	}
	return sum;
}

/* A thread for each connection; what it leaves in the shared cache outlives it. */
uint64_t load_short_threads(const struct load *load, uint64_t seed)
{
	struct cache cache = { .load = load, .entries = blocks_new(load, &seed) };
	uint64_t sum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		cache.seed = random_next(&seed);
		sum += threads_run(SHORT_THREADS_AT_ONCE, connection_serve, &cache);
	}
	return sum + blocks_delete(cache.entries, load->count);
}
