// SPDX-License-Identifier: MIT
/* Many threads that each hold a few small blocks. */
#include <stdlib.h>
#include <unistd.h>

#include "lib/check.h"
#include "lib/child.h"
#include "malloc/blocks.h"

#define THREADS 200
/* Too small for a huge page, which would be libc's cost and not the heap's. */
#define STACK_BYTES (128 * KIB)

static pthread_barrier_t barrier;

static void *hold_blocks(void *unused)
{
	void *blocks[5];

	for (size_t i = 0, bytes = 16; i < 5; i++, bytes *= 3)
		blocks[i] = touch(malloc(bytes), bytes);
	pthread_barrier_wait(&barrier);
	pause();
	for (size_t i = 0; i < 5; i++)
		free(blocks[i]);
	return unused;
}

long rss_bytes_with_200_threads(void)
{
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	CHECK(!pthread_attr_setstacksize(&attributes, STACK_BYTES));
	CHECK(!pthread_setattr_default_np(&attributes));
	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		start_thread(hold_blocks, NULL);
	pthread_barrier_wait(&barrier);
	return rss_bytes();
}
