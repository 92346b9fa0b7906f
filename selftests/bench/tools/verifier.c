// SPDX-License-Identifier: MIT
/*
 * Preloaded first into each measured process, this reports whose malloc family the process got.
 * Its references carry glibc's symbol versions, so the loader binds them as it does the program's.
 */
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *find_owner(void *function, const char *name)
{
	const ElfW(Sym) *symbol = NULL;
	Dl_info info;

	if (!dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT))
		return "nowhere";
	/* A program at a fixed address uses its PLT stub as the address of a function it imports.
	 */
	if (symbol && symbol->st_shndx == SHN_UNDEF && !dladdr(dlsym(RTLD_NEXT, name), &info))
		return "nowhere";
	return info.dli_fname;
}

static void report_owner(void *function, const char *name)
{
	char line[512];
	size_t bytes = snprintf(line, sizeof(line), "@owner %s\n", find_owner(function, name));

	/* Not stdio, which would allocate. */
	if (bytes >= sizeof(line) || write(STDERR_FILENO, line, bytes) < 0)
		_exit(EXIT_FAILURE);
}

__attribute__((constructor)) static void report_owners(void)
{
	report_owner(malloc, "malloc");
	report_owner(calloc, "calloc");
	report_owner(realloc, "realloc");
	report_owner(free, "free");
	report_owner(posix_memalign, "posix_memalign");
	report_owner(malloc_usable_size, "malloc_usable_size");
}
