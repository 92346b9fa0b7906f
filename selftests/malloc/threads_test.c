// SPDX-License-Identifier: MIT
/* Memory that passes between threads is reused, and threads themselves cost little. */
#include <limits.h>
#include <semaphore.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define HANDED_BYTES (48 * MIB)

FIXTURE(handover)
{
	struct blocks blocks;
	size_t bytes;
	sem_t filled;
};
FIXTURE_VARIANT(handover)
{
	size_t bytes;
};
FIXTURE_VARIANT_ADD(handover, small){ 256 };
FIXTURE_VARIANT_ADD(handover, large){ LARGE_BYTES };

FIXTURE_SETUP(handover)
{
	self->bytes = variant->bytes;
	self->blocks = blocks_make(HANDED_BYTES / self->bytes + 1);
	sem_init(&self->filled, 0, 0);
}

FIXTURE_TEARDOWN(handover)
{
}

static void *fill(void *argument)
{
	FIXTURE_DATA(handover) *self = argument;

	blocks_fill(&self->blocks, self->bytes, HANDED_BYTES);
	sem_post(&self->filled);
	return NULL;
}

static void *fill_and_sleep(void *self)
{
	fill(self);
	pause();
	return NULL;
}

/* By the peak, so that releasing the old pages later does not pass for reusing them. */
static long growth_on_refill(FIXTURE_DATA(handover) * self)
{
	long before;

	sem_wait(&self->filled);
	before = peak_rss_bytes();
	blocks_free(&self->blocks);
	fill(self);
	return peak_rss_bytes() - before;
}

TEST_F(handover, from_a_sleeping_thread)
{
	start_thread(fill_and_sleep, self);
	EXPECT_LT(growth_on_refill(self), HANDED_BYTES / 6);
}

TEST_F(handover, from_a_thread_that_exited)
{
	join_thread(start_thread(fill, self));
	EXPECT_LT(growth_on_refill(self), HANDED_BYTES / 6);
}

#define QUEUE_BATCHES 128
#define BATCH_BLOCKS 256
#define QUEUE_TURNS 8
#define MEAN_BLOCK_BYTES 1024

static void *queue[QUEUE_BATCHES][BATCH_BLOCKS];
static sem_t vacant;

static void *consume(void *ready)
{
	for (int batch = 0; batch < QUEUE_TURNS * QUEUE_BATCHES; batch++) {
		sem_wait(ready);
		for (int i = 0; i < BATCH_BLOCKS; i++)
			free(queue[batch % QUEUE_BATCHES][i]);
		sem_post(&vacant);
	}
	return NULL;
}

TEST(producer_and_consumer_level_off)
{
	long before = peak_rss_bytes();
	struct rng rng = { 1 };
	pthread_t consumer;
	sem_t ready;

	sem_init(&ready, 0, 0);
	sem_init(&vacant, 0, QUEUE_BATCHES);
	consumer = start_thread(consume, &ready);
	for (int batch = 0; batch < QUEUE_TURNS * QUEUE_BATCHES; batch++) {
		sem_wait(&vacant);
		for (int i = 0; i < BATCH_BLOCKS; i++) {
			size_t bytes = rng_between(&rng, 16, 2 * MEAN_BLOCK_BYTES - 16);

			queue[batch % QUEUE_BATCHES][i] = touch(malloc(bytes), bytes);
		}
		/* The consumer is held back, so that the queue stays nearly full. */
		if (batch >= QUEUE_BATCHES - 4)
			sem_post(&ready);
	}
	for (int batch = 0; batch < QUEUE_BATCHES - 4; batch++)
		sem_post(&ready);
	join_thread(consumer);
	EXPECT_LT(peak_rss_bytes() - before,
		  QUEUE_BATCHES * BATCH_BLOCKS * MEAN_BLOCK_BYTES * 3 / 2);
}

TEST(two_hundred_threads_need_under_16_mib)
{
	EXPECT_LT(rss_bytes_with_200_threads(), 16 * MIB);
}

static pthread_key_t key;
static __thread int destructor_calls;

/* Asks to be called again, so that it also runs after the library's own destructor. */
static void allocate_while_exiting(void *block)
{
	free(block);
	free(touch(malloc(700), 700));
	if (++destructor_calls < PTHREAD_DESTRUCTOR_ITERATIONS)
		pthread_setspecific(key, malloc(100));
}

static void *live_briefly(void *inherited)
{
	free(inherited);
	pthread_setspecific(key, malloc(100));
	/* libc frees this text after every destructor has run. */
	CHECK(strerror(-1));
	return touch(malloc(2000), 2000);
}

static void *only_free_while_exiting(void *block)
{
	pthread_setspecific(key, block);
	return NULL;
}

static void run_short_threads(int count)
{
	for (int i = 0; i < count; i += 4) {
		pthread_t threads[4] = { start_thread(only_free_while_exiting, malloc(64)) };

		for (int j = 1; j < 4; j++)
			threads[j] = start_thread(live_briefly, malloc(64));
		for (int j = 0; j < 4; j++)
			free(join_thread(threads[j]));
	}
}

TEST(twenty_thousand_short_threads_leave_memory_flat)
{
	long rss, live;

	ASSERT_EQ(0, pthread_key_create(&key, allocate_while_exiting));
	run_short_threads(1000);
	rss = rss_bytes();
	live = live_bytes();
	run_short_threads(19000);
	EXPECT_LT(rss_bytes() - rss, MIB);
	EXPECT_EQ(live, live_bytes());
}

TEST_HARNESS_MAIN
