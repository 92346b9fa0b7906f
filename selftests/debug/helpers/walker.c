// SPDX-License-Identifier: MIT
/* Forks while another thread, which holds the lock of a shared heap, is about to call malloc. */
#include <karena/heap.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* For fork to get as far as the heap's lock. If it does not, the run only proves less. */
#define HEAD_START_US 100000

static sem_t walking;

static int allocate(const struct karena_block *block, void *unused)
{
	void *volatile note;

	(void)block, (void)unused;
	sem_post(&walking);
	usleep(HEAD_START_US);
	note = malloc(1);
	free(note);
	return 1;
}

static void *walk(void *heap)
{
	karena_heap_walk(heap, allocate, NULL);
	return NULL;
}

int main(void)
{
	struct karena_heap *heap =
		karena_heap_create(&(struct karena_heap_config){ .flags = KARENA_HEAP_SHARED });
	pthread_t thread;
	int status;

	karena_heap_alloc(heap, 1);
	pthread_create(&thread, NULL, walk, heap);
	sem_wait(&walking);
	if (!fork())
		_exit(0);
	pthread_join(thread, NULL);
	karena_heap_destroy(heap);
	return wait(&status) < 0 || status;
}
