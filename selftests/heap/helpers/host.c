// SPDX-License-Identifier: MIT
/*
 * host PLUGIN
 *
 * Loads a plugin that uses karena, and unloads it while a thread that used it still
 * runs. Prints the file that its own malloc is in.
 */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>

static pthread_barrier_t barrier;
static int (*work)(void);

/* It starts before the plugin is loaded, and exits after it is gone. */
static void *early_thread(void *result)
{
	pthread_barrier_wait(&barrier);
	*(int *)result = work();
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	int result = 1;
	void *plugin;
	Dl_info owner;

	pthread_barrier_init(&barrier, NULL, 2);
	if (argc != 2 || pthread_create(&thread, NULL, early_thread, &result))
		return 2;
	plugin = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
	if (!plugin)
		errx(1, "%s", dlerror());
	work = dlsym(plugin, "work");
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	result |= work();
	dlclose(plugin);
	pthread_barrier_wait(&barrier);
	pthread_join(thread, NULL);
	if (dladdr(dlsym(RTLD_DEFAULT, "malloc"), &owner))
		puts(owner.dli_fname);
	return result;
}
