/* SPDX-License-Identifier: MIT */
/**
 * DOC: Heaps for io_uring
 *
 * Heaps as the fixed buffers of an io_uring. These calls are inline so that only
 * their users link with -luring. karena_heap_buffer_index() gives the buf_index of
 * a block, for io_uring_prep_read_fixed() and the like.
 */
#ifndef KARENA_IO_H
#define KARENA_IO_H

#include <errno.h>
#include <karena/heap.h>
#include <liburing.h>

/**
 * karena_io_register() - make a whole heap the fixed buffers of a ring
 * @ring: a ring that has no buffers
 * @heap: a heap that has a limit; it may serve several rings
 *
 * Since 0.1.
 *
 * Return: 0, or -1 with an error of karena_heap_pin() or of the kernel, such as ENOMEM if
 * RLIMIT_MEMLOCK is too low.
 */
static inline int karena_io_register(struct io_uring *ring, struct karena_heap *heap)
{
	struct iovec buffers[KARENA_HEAP_MAX_BUFFERS];
	int count = karena_heap_pin(heap, buffers), result;

	if (count < 0)
		return -1;
	result = io_uring_register_buffers(ring, buffers, (unsigned int)count);
	if (!result)
		return 0;
	karena_heap_unpin(heap);
	errno = -result;
	return -1;
}

/**
 * karena_io_unregister() - undo karena_io_register()
 * @ring: the ring, in which every request on the blocks of @heap has completed
 * @heap: the heap
 *
 * It is not needed if the ring is closed and the heap then destroyed. Since 0.1.
 *
 * Return: 0, or -1 with errno.
 */
static inline int karena_io_unregister(struct io_uring *ring, struct karena_heap *heap)
{
	int result = io_uring_unregister_buffers(ring);

	if (!result)
		return karena_heap_unpin(heap);
	errno = -result;
	return -1;
}

#endif /* KARENA_IO_H */
