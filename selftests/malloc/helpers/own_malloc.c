// SPDX-License-Identifier: MIT
/*
 * A program with its own malloc, which it locks across fork, as Chromium does. karena's fork
 * handlers run while that lock is held, so they must call nothing that allocates.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/check.h"
#include "lib/child.h"
#include "lib/memory.h"

#define HEADER_BYTES 16

/* Error-checking, so that relocking fails instead of hanging. */
static pthread_mutex_t heap_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
alignas(HEADER_BYTES) static char heap[4 * MIB];
static size_t used_bytes;

static void lock_heap(void)
{
	if (pthread_mutex_lock(&heap_lock))
		abort();
}

static void unlock_heap(void)
{
	pthread_mutex_unlock(&heap_lock);
}

static void reset_heap_lock(void)
{
	heap_lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
}

void *malloc(size_t size)
{
	char *header;

	lock_heap();
	header = heap + used_bytes;
	used_bytes += (size / HEADER_BYTES + 2) * HEADER_BYTES;
	CHECK(used_bytes <= sizeof(heap));
	unlock_heap();
	memcpy(header, &size, sizeof(size));
	return header + HEADER_BYTES;
}

void *calloc(size_t nmemb, size_t size)
{
	return malloc(nmemb * size);
}

void *realloc(void *ptr, size_t size)
{
	void *block = malloc(size);
	size_t old_bytes;

	if (!ptr)
		return block;
	memcpy(&old_bytes, (char *)ptr - HEADER_BYTES, sizeof(old_bytes));
	return memcpy(block, ptr, old_bytes < size ? old_bytes : size);
}

void free(void *)
{
	lock_heap();
	unlock_heap();
}

static void *wait_forever(void *)
{
	for (;;)
		pause();
	return NULL;
}

static void fork_and_wait(void)
{
	pid_t pid = fork();

	if (!pid)
		_exit(!malloc(1));
	CHECK_OP(wait_for(pid), ==, 0);
}

int main(void)
{
	CHECK(!pthread_atfork(lock_heap, unlock_heap, reset_heap_lock));
	fork_and_wait();
	start_thread(wait_forever, NULL);
	fork_and_wait();
	return 0;
}
