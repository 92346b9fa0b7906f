// SPDX-License-Identifier: MIT
/* Heaps as fixed buffers: what the kernel writes is what the process sees. */
#include <karena/io.h>

#include "heap/heaps.h"

#define HEAP_BYTES (2 * MIB)
#define DATA_BYTES (512 * KIB)

FIXTURE(io)
{
	struct io_uring ring;
	int fd;
};

FIXTURE_SETUP(io)
{
	static char data[DATA_BYTES];
	int result = io_uring_queue_init(4, &self->ring, 0);

	if (result == -ENOSYS || result == -EPERM)
		SKIP(return, "io_uring is not allowed here");
	ASSERT_EQ(0, result);
	self->fd = memfd_create("data", 0);
	ASSERT_EQ(DATA_BYTES, write(self->fd, memset(data, 'k', DATA_BYTES), DATA_BYTES));
}

/* A closed ring's buffers count against the user's RLIMIT_MEMLOCK for a while longer. */
FIXTURE_TEARDOWN(io)
{
	io_uring_unregister_buffers(&self->ring);
	io_uring_queue_exit(&self->ring);
}

static void check_reads(struct io_uring *ring, int fd, struct karena_heap *heap, char *block,
			size_t bytes)
{
	struct io_uring_cqe *completion;

	memset(block, 0, bytes);
	io_uring_prep_read_fixed(io_uring_get_sqe(ring), fd, block, bytes, 0,
				 karena_heap_buffer_index(heap, block));
	CHECK_OP(io_uring_submit(ring), ==, 1);
	CHECK(!io_uring_wait_cqe(ring, &completion));
	CHECK_OP(completion->res, ==, bytes);
	io_uring_cqe_seen(ring, completion);
	CHECK(is_filled(block, 'k', bytes));
}

/* Had a page been released, the kernel would write to the old one, which it still holds. */
TEST_F(io, pages_stay_through_free_reset_trim_and_fork)
{
	struct karena_heap *heap = create_heap(.limit_bytes = HEAP_BYTES);

	ASSERT_EQ(0, karena_io_register(&self->ring, heap));
	for (int turn = 0; turn < 4; turn++) {
		char *block = karena_heap_aligned_alloc(heap, 4096, DATA_BYTES);
		pid_t child;

		check_reads(&self->ring, self->fd, heap, block, DATA_BYTES);
		CHECK(karena_heap_alloc(heap, 1));
		turn % 2 ? free(block) : karena_heap_reset(heap);
		malloc_trim(0);
		CHECK_WHOLE(heap);
		child = fork();
		if (!child)
			_exit(0);
		EXPECT_EQ(0, wait_for(child));
	}
}

TEST_F(io, blocks_from_before_have_an_index_too)
{
	struct karena_heap *heap = create_heap(.limit_bytes = HEAP_BYTES);
	char *old = karena_heap_alloc(heap, 100), *new;

	CHECK_FAILS(karena_heap_buffer_index(heap, old), -1, EINVAL);
	ASSERT_EQ(0, karena_io_register(&self->ring, heap));
	new = karena_heap_alloc(heap, DATA_BYTES);
	EXPECT_EQ(1, karena_heap_buffer_index(heap, old) + karena_heap_buffer_index(heap, new));
	check_reads(&self->ring, self->fd, heap, old, 100);
	check_reads(&self->ring, self->fd, heap, new, DATA_BYTES);
	CHECK_FAILS(karena_heap_buffer_index(heap, &heap), -1, EINVAL);
}

TEST_F(io, pages_go_back_after_the_last_ring)
{
	struct karena_heap *heap = create_heap(.limit_bytes = HEAP_BYTES);
	struct io_uring second;
	char *block;
	long rss;

	ASSERT_EQ(0, io_uring_queue_init(4, &second, 0));
	ASSERT_EQ(0, karena_io_register(&self->ring, heap));
	ASSERT_EQ(0, karena_io_register(&second, heap));
	CHECK_FAILS(karena_io_register(&second, heap), -1, EBUSY);
	ASSERT_EQ(0, karena_io_unregister(&self->ring, heap));
	malloc_trim(0);
	block = karena_heap_alloc(heap, HEAP_BYTES * 98 / 100);
	check_reads(&second, self->fd, heap, block, DATA_BYTES);
	block = karena_heap_realloc(heap, block, HEAP_BYTES / 2);
	ASSERT_NE(NULL, karena_heap_alloc(heap, 1));
	karena_heap_free(heap, block);
	rss = rss_bytes();
	ASSERT_EQ(0, karena_io_unregister(&second, heap));
	CHECK_WHOLE(heap);
	malloc_trim(0);
	EXPECT_LT(rss_bytes(), rss - HEAP_BYTES * 3 / 4);
	CHECK_FAILS(karena_heap_unpin(heap), -1, EINVAL);
}

TEST_F(io, in_the_callers_memory)
{
	struct karena_heap *heap = create_heap(.memory = map_table(MIB), .limit_bytes = MIB);

	ASSERT_EQ(0, karena_io_register(&self->ring, heap));
	check_reads(&self->ring, self->fd, heap, karena_heap_alloc(heap, DATA_BYTES), DATA_BYTES);
}

TEST_F(io, in_real_time)
{
	struct karena_heap *heap = create_heap(.flags = KARENA_HEAP_REALTIME, .limit_bytes = MIB);

	if (!karena_io_register(&self->ring, heap))
		return check_reads(&self->ring, self->fd, heap, karena_heap_alloc(heap, KIB), KIB);
	/* Linux 6.1 takes no device's pages as buffers. */
	EXPECT_EQ(EOPNOTSUPP, errno);
	EXPECT_STREQ("device", karena_backend());
	CHECK_FAILS(karena_heap_unpin(heap), -1, EINVAL);
}

TEST_F(io, refusals)
{
	CHECK_FAILS(karena_io_register(&self->ring, create_heap(0)), -1, EINVAL);
	CHECK_FAILS(karena_io_register(&self->ring, create_heap(.limit_bytes = 100 * GIB)), -1,
		    E2BIG);
	CHECK_FAILS(karena_io_unregister(&self->ring, create_heap(0)), -1, ENXIO);
}

TEST_HARNESS_MAIN
