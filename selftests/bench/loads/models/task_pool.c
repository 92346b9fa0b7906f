// SPDX-License-Identifier: MIT
/*
 * A fork-join pool with work stealing. A task splits its range in two, or computes a leaf's result.
 * The child that finishes last merges both results into one for the parent, so a stolen task and
 * its result are freed by another thread. Each step is a job over load->count elements. A task's
 * seed comes from its parent, so the checksum does not depend on the schedule.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "models.h"

constexpr size_t WORKER_COUNT = 4;
constexpr size_t LEAF_ELEMENT_COUNT = 16;
/* A deque holds at most one task for each level of a job's tree. */
constexpr size_t DEQUE_CAPACITY = 256;

struct task {
	struct task *parent;
	size_t child_index, element_count;
	uint64_t seed;
	void *closure, *results[2];
	atomic_uint pending_count; /* the last decrement acquires both results */
};

/* The owner pushes and pops at tail, and thieves take from head, all under lock. */
struct deque {
	alignas(2 * LINES) pthread_mutex_t lock;
	size_t head, tail;
	struct task *tasks[DEQUE_CAPACITY];
};

struct pool {
	struct deque deques[WORKER_COUNT];
	const struct load *load;
	uint64_t seed;
	atomic_size_t started_count, finished_count;
};

static struct task *create_task(const struct load *load, struct task *parent, size_t child_index,
				size_t element_count, uint64_t seed)
{
	struct task *task = xmalloc(sizeof(*task));
	void *closure = block_new(load, &seed);

	*task = (struct task){ parent, child_index, element_count, seed, closure, {}, 2 };
	return task;
}

static void push_task(struct deque *deque, struct task *task)
{
	pthread_mutex_lock(&deque->lock);
	if (deque->tail - deque->head == DEQUE_CAPACITY)
		errx(EXIT_FAILURE, "a deque exceeds %zu tasks", DEQUE_CAPACITY);
	deque->tasks[deque->tail++ % DEQUE_CAPACITY] = task;
	pthread_mutex_unlock(&deque->lock);
}

/* Returns the newest task of worker @index, or the oldest of another, or a new job, or null. */
static struct task *find_task(struct pool *pool, size_t index)
{
	struct task *task = nullptr;
	size_t job;

	for (size_t i = 0; i < WORKER_COUNT && !task; i++) {
		struct deque *deque = &pool->deques[(index + i) % WORKER_COUNT];

		pthread_mutex_lock(&deque->lock);
		if (deque->head != deque->tail)
			task = deque->tasks[(i ? deque->head++ : --deque->tail) % DEQUE_CAPACITY];
		pthread_mutex_unlock(&deque->lock);
	}
	if (task || (job = pool->started_count++) >= pool->load->steps)
		return task;
	return create_task(pool->load, nullptr, 0, pool->load->count, pool->seed + job);
}

/* Frees @task and each ancestor that it completes. Returns the checksum of what it read. */
static uint64_t complete_task(struct pool *pool, struct task *task, void *result)
{
	for (uint64_t checksum = 0;;) {
		struct task *parent = task->parent;
		size_t child_index = task->child_index, bytes;

		checksum += block_delete(task->closure);
		xfree(task);
		if (!parent) {
			pool->finished_count++;
			return checksum + block_delete(result);
		}
		parent->results[child_index] = result;
		if (--parent->pending_count)
			return checksum;
		/* A merge drops duplicates: a quarter of the elements. */
		bytes = (word_read(parent->results[0], 0) + word_read(parent->results[1], 0)) * 3 /
			4;
		result = create_filled_block(bytes, block_read(parent->results[0]));
		checksum += block_delete(parent->results[0]);
		checksum += block_delete(parent->results[1]);
		task = parent;
	}
}

static uint64_t run_task(struct pool *pool, struct deque *deque, struct task *task)
{
	while (task->element_count > LEAF_ELEMENT_COUNT) {
		uint64_t seed = task->seed;
		size_t count = task->element_count;
		size_t left_count = count / 4 + random_below(&seed, count / 2);

		push_task(deque,
			  create_task(pool->load, task, 1, count - left_count, random_next(&seed)));
		task = create_task(pool->load, task, 0, left_count, random_next(&seed));
	}
	return complete_task(
		pool, task,
		create_filled_block(task->element_count * sizeof(uint64_t), task->seed));
}

static uint64_t run_worker(void *context, size_t index)
{
	struct pool *pool = context;
	uint64_t checksum = 0;

	while (pool->finished_count < pool->load->steps) {
		struct task *task = find_task(pool, index);

		if (task)
			checksum += run_task(pool, &pool->deques[index], task);
		else
			sched_yield();
	}
	return checksum;
}

uint64_t load_task_pool(const struct load *load, uint64_t seed)
{
	struct pool pool = { .load = load, .seed = seed };

	for (size_t i = 0; i < WORKER_COUNT; i++)
		pthread_mutex_init(&pool.deques[i].lock, nullptr);
	return threads_run(WORKER_COUNT, run_worker, &pool);
}
