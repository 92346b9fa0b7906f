// SPDX-License-Identifier: MIT
/* Preloaded with libc_malloc_debug.so, starts glibc's trace into the file named by MALLOC_TRACE. */
#include <dlfcn.h>
#include <mcheck.h>

/* mtrace names each caller by a search of all symbols, which would take a compiler minutes. */
int dladdr(const void *address, Dl_info *info)
{
	(void)address;
	(void)info;
	return 0;
}

__attribute__((constructor)) static void start_trace(void)
{
	mtrace();
}
