// SPDX-License-Identifier: MIT
/* Blocks that stream from one thread to another, and wait in a remote-free queue, behave as if
 * freed. */
#include <malloc.h>
#include <semaphore.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define BLOCK_BYTES (8 * KIB)
/* Few enough for a remote-free queue. */
#define BATCH_BLOCKS 64
/* Enough for the flush buffer and the queue to grow. */
#define TURNS 64
#define STREAMS 24
#define FORKS 200
#define TIMEOUT_MS 15000

/* The thread that starts one allocates its blocks, and a thread of its own frees them. */
struct stream {
	struct blocks blocks;
	sem_t filled, emptied;
};

static void *consume(void *argument)
{
	struct stream *stream = argument;

	for (;;) {
		sem_wait(&stream->filled);
		blocks_free(&stream->blocks);
		sem_post(&stream->emptied);
	}
	return NULL;
}

/* Gives the first of the blocks, all of which have been freed. */
static void *pass(struct stream *stream, size_t count)
{
	void *first = memset(blocks_add(&stream->blocks, BLOCK_BYTES), 'x', BLOCK_BYTES);

	blocks_fill(&stream->blocks, BLOCK_BYTES, (count - 1) * BLOCK_BYTES);
	sem_post(&stream->filled);
	sem_wait(&stream->emptied);
	return first;
}

static void *flow(struct stream *stream, size_t batch_blocks)
{
	for (int turn = 1; turn < TURNS; turn++)
		pass(stream, batch_blocks);
	return pass(stream, batch_blocks);
}

static void start_stream(struct stream *stream)
{
	stream->blocks = blocks_make(4096);
	sem_init(&stream->filled, 0, 0);
	sem_init(&stream->emptied, 0, 0);
	start_thread(consume, stream);
}

FIXTURE(flowing)
{
	struct stream stream;
	long live_before;
	void *waiting;
};

FIXTURE_SETUP(flowing)
{
	start_stream(&self->stream);
	self->live_before = live_bytes();
	self->waiting = flow(&self->stream, BATCH_BLOCKS);
}

FIXTURE_TEARDOWN(flowing)
{
}

TEST_F(flowing, a_waiting_block_is_not_live)
{
	EXPECT_EQ(0, malloc_usable_size(self->waiting));
	EXPECT_EQ(self->live_before, live_bytes());
}

TEST_F(flowing, no_block_comes_back_twice_and_calloc_clears_it)
{
	int returns = 0;

	for (int i = 0; i < 4 * BATCH_BLOCKS; i++) {
		char *block = calloc(1, BLOCK_BYTES);

		returns += block == self->waiting;
		for (size_t at = 0; at < BLOCK_BYTES; at++)
			CHECK(!block[at]);
		memset(block, 'y', BLOCK_BYTES);
	}
	EXPECT_LE(returns, 1);
}

TEST_F(flowing, freeing_a_waiting_block_is_a_double_free)
{
	struct outcome child;

	run_function(&child, free, self->waiting);
	EXPECT_EQ(SIGABRT, child.signal);
	EXPECT_CONTAINS(child.err, "karena: double free");
}

static void *trim(void *unused)
{
	malloc_trim(0);
	return unused;
}

TEST_F(flowing, trim_in_any_thread_returns_the_waiting_blocks)
{
	pthread_join(start_thread(trim, NULL), NULL);
	EXPECT_EQ(0, *(char *)opaque(self->waiting));
}

static void *flow_for_ever(void *stream)
{
	start_stream(stream);
	for (;;)
		flow(stream, BATCH_BLOCKS);
	return NULL;
}

static void use_every_queue(void *unused)
{
	(void)unused;
	malloc_trim(0);
}

TEST(a_child_forked_in_midstream_finds_no_queue_locked)
{
	static struct stream stream;
	struct outcome child;

	start_thread(flow_for_ever, &stream);
	for (int i = 0; i < FORKS; i++) {
		run_function(&child, use_every_queue, NULL);
		EXPECT_SUCCESS(&child);
	}
}

SCENARIO(end_with_a_burst)
{
	static struct stream stream;
	long most_bytes;

	start_stream(&stream);
	most_bytes = rss_bytes() + MIB;
	flow(&stream, BATCH_BLOCKS);
	pass(&stream, 2048);
	CHECK_OP(wait_for_rss_below(most_bytes, TIMEOUT_MS), <, most_bytes);
}

TEST(a_long_run_of_frees_leaves_nothing_waiting)
{
	EXPECT_SCENARIO(end_with_a_burst, "backend=mmap,background=1,delay=10ms");
}

static pthread_barrier_t barrier;

static void *flow_and_sleep(void *stream)
{
	start_stream(stream);
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	flow(stream, 2 * BATCH_BLOCKS);
	pthread_barrier_wait(&barrier);
	pause();
	return NULL;
}

SCENARIO(many_streams_stop)
{
	static struct stream streams[STREAMS];
	long most_bytes;

	mallopt(M_ARENA_MAX, 2 * STREAMS + 1);
	pthread_barrier_init(&barrier, NULL, STREAMS + 1);
	for (int i = 0; i < STREAMS; i++)
		start_thread(flow_and_sleep, &streams[i]);
	pthread_barrier_wait(&barrier);
	most_bytes = rss_bytes() + 12 * MIB;
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	CHECK_OP(wait_for_rss_below(most_bytes, TIMEOUT_MS), <, most_bytes);
}

TEST(many_sleeping_streams_keep_little_between_them)
{
	EXPECT_SCENARIO(many_streams_stop, "backend=mmap,background=1,delay=10ms");
}

TEST_HARNESS_MAIN
