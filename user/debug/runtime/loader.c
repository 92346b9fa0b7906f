// SPDX-License-Identifier: MIT
#include "debug/runtime/loader.h"

#include <pthread.h>
#include <time.h>

#include "arena/os.h"
#include "base/report.h"

/* The loader's state has its three locks within this many bytes of its start. */
#define LOCK_SEARCH_BYTES (4 * KIB)
#define LOCK_TIMEOUT_SECONDS 1

struct loader_locks {
	pthread_mutex_t load, list, tls;
};

struct loader loader;

static bool is_recursive_mutex(const pthread_mutex_t *mutex)
{
	return mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE_NP && !mutex->__data.__list.__prev &&
	       !mutex->__data.__list.__next;
}

/* No symbol names them, but they are the only adjacent mutexes in the loader's state. */
static struct loader_locks *find_loader_locks(void)
{
	char *state = dlsym(RTLD_DEFAULT, "_rtld_global");

	for (size_t offset = 0; state && offset < LOCK_SEARCH_BYTES; offset += sizeof(void *)) {
		struct loader_locks *locks = (struct loader_locks *)(state + offset);

		if (is_recursive_mutex(&locks->load) && is_recursive_mutex(&locks->list) &&
		    is_recursive_mutex(&locks->tls))
			return locks;
	}
	return NULL;
}

/*
 * fork() resets the other two locks in the child. The list lock stays held for good if a thread was
 * in dl_iterate_phdr(), and dlopen() would then never return.
 */
static bool is_list_lock_available(void)
{
	struct loader_locks *locks = find_loader_locks();
	struct timespec deadline;

	if (!locks)
		return true;
	if (pthread_mutex_trylock(&locks->list)) {
		clock_gettime(CLOCK_MONOTONIC, &deadline);
		deadline.tv_sec += LOCK_TIMEOUT_SECONDS;
		if (pthread_mutex_clocklock(&locks->list, CLOCK_MONOTONIC, &deadline))
			return false;
	}
	pthread_mutex_unlock(&locks->list);
	return true;
}

bool loader_init(void)
{
	loader.dlopen = dlsym(RTLD_DEFAULT, "dlopen");
	loader.r_debug = dlsym(RTLD_DEFAULT, "_r_debug");
	if (!loader.dlopen || !loader.r_debug)
		return false;
	if (is_list_lock_available())
		return true;
	report("the dynamic loader's lock is held, as after a fork during dl_iterate_phdr(); "
	       "backtraces will be unsymbolized");
	return false;
}

bool loader_bind_library(const char *library, const char *names, void *functions, size_t bytes)
{
	void *handle = loader.dlopen(library, RTLD_NOW | RTLD_LOCAL), **function = functions;
	size_t count = bytes / sizeof(*function);

	for (; handle && count && (*function = dlsym(handle, names)); function++, count--)
		names += strlen(names) + 1;
	if (count)
		report("%s(%s) failed; backtraces will be unsymbolized",
		       handle ? "dlsym" : "dlopen", library);
	return !count;
}

/* For an executable with gaps between its segments, dlfo_map_start may be a later segment. */
const Elf64_Phdr *module_find_segment(const struct dl_find_object *module, Elf64_Word type,
				      const Elf64_Phdr *previous)
{
	const Elf64_Ehdr *file = module->dlfo_map_start;
	const Elf64_Phdr *first;

	if (memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 ||
	    file->e_phoff + file->e_phnum * sizeof(*first) > page_bytes)
		return NULL;
	first = (const Elf64_Phdr *)((const char *)file + file->e_phoff);
	for (const Elf64_Phdr *header = previous ? previous + 1 : first;
	     header < first + file->e_phnum; header++)
		if (header->p_type == type)
			return header;
	return NULL;
}
