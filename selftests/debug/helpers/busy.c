// SPDX-License-Identifier: MIT
/*
 * A correct program that is hard on the modes. Threads pass blocks of every kind to
 * each other, while one loads and unloads a library, and the first forks and
 * allocates from new places as another thread sits inside the loader's lock.
 */
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORKERS 3
#define STEPS 20000
#define SHARED_BLOCKS 64
#define FORKS 20

static char *shared[SHARED_BLOCKS];
static sem_t holding, allocated;

static void require(bool condition)
{
	if (!condition)
		abort();
}

static char *fill(char *block, size_t bytes)
{
	require(block && malloc_usable_size(block) >= bytes);
	return memset(block, 'x', malloc_usable_size(block));
}

static char *make(unsigned int *seed)
{
	size_t bytes = 1 + rand_r(seed) % (rand_r(seed) % 100 ? 300 : 200000);
	size_t align = 16UL << rand_r(seed) % 10;
	char *block;

	switch (rand_r(seed) % 3) {
	case 0:
		block = calloc(1, bytes);
		require(block && !block[0] && !block[bytes - 1]);
		break;
	case 1:
		block = memalign(align, bytes);
		require(!((size_t)block % align));
		break;
	default:
		block = realloc(fill(malloc(bytes), bytes), bytes + bytes / 8);
		require(block && block[bytes - 1] == 'x');
	}
	return fill(block, bytes);
}

static void *work(void *argument)
{
	unsigned int seed = (size_t)argument;

	for (int step = 0; step < STEPS; step++)
		free(__atomic_exchange_n(&shared[step % SHARED_BLOCKS], make(&seed),
					 __ATOMIC_ACQ_REL));
	return NULL;
}

static void *load(void *unused)
{
	for (int i = 0; i < 100; i++) {
		void *library = dlopen("libresolv.so.2", RTLD_NOW);

		require(library && !dlclose(library));
	}
	return unused;
}

static int sit(struct dl_phdr_info *info, size_t size, void *unused)
{
	(void)info, (void)size, (void)unused;
	sem_post(&holding);
	sem_wait(&allocated);
	return 1;
}

static void *hold_loader(void *unused)
{
	dl_iterate_phdr(sit, NULL);
	return unused;
}

static void fork_and_allocate(unsigned int seed)
{
	int status;

	if (!fork()) {
		for (int i = 0; i < 100; i++)
			free(make(&seed));
		_exit(0);
	}
	require(wait(&status) > 0 && !status);
}

int main(void)
{
	pthread_t threads[WORKERS + 2];

	pthread_create(&threads[WORKERS], NULL, hold_loader, NULL);
	sem_wait(&holding);
	for (size_t i = 0; i < WORKERS; i++)
		pthread_create(&threads[i], NULL, work, (void *)i);
	/* Last: dlopen waits for the loader's lock while it holds one that pthread_create takes. */
	pthread_create(&threads[WORKERS + 1], NULL, load, NULL);
	work((void *)WORKERS);
	for (unsigned int i = 0; i < FORKS; i++) {
		if (i == FORKS / 2)
			sem_post(&allocated);
		fork_and_allocate(i);
	}
	for (size_t i = 0; i < WORKERS + 2; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
