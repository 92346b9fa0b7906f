// SPDX-License-Identifier: MIT
/* Not linked with karena: loads it with dlopen, and drops it while threads that used it still run.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "lib/check.h"
#include "lib/child.h"
#include "lib/memory.h"

#define THREADS 4
#define ROUNDS 3

static pthread_barrier_t barrier;
static typeof(malloc) *its_malloc;
static typeof(free) *its_free;

static void *use_library(void *unused)
{
	pthread_barrier_wait(&barrier); /* loaded */
	for (size_t bytes = 1; bytes < MIB; bytes *= 2)
		its_free(touch(its_malloc(bytes), bytes));
	pthread_barrier_wait(&barrier); /* used */
	pthread_barrier_wait(&barrier); /* closed */
	return unused;
}

static void load_use_and_close(const char *path)
{
	pthread_t threads[THREADS];
	void *library;

	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(use_library, NULL);
	library = dlopen(path, RTLD_NOW);
	if (!library)
		check_failed(__FILE__, __LINE__, "%s", dlerror());
	its_malloc = dlsym(library, "malloc");
	its_free = dlsym(library, "free");
	CHECK(its_malloc != malloc);
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	CHECK(!dlclose(library));
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	for (int round = 0; round < ROUNDS; round++)
		load_use_and_close(argv[1]);
	return 0;
}
