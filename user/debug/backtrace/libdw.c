// SPDX-License-Identifier: MIT
#include "debug/backtrace/libdw.h"

#include "debug/runtime/loader.h"

#define DW_NAME(name) #name "\0"

struct libdw dw;

bool libdw_load(void)
{
	if (!loader_bind_library("libdw.so.1", DW_FUNCTIONS(DW_NAME), &dw, sizeof(dw)))
		return false;
	/*
	 * gzclose() reaches gzclose_w() through the PLT. In a program that exports a zlib of its
	 * own, as Node.js does, that copy would get a gzFile with another layout.
	 */
	dw.gzclose = dw.gzclose_w;
	/*
	 * The first access to a library's TLS acquires a loader lock, under which another thread's
	 * dlopen() allocates. Do it now, rather than later under a lock of the debug runtime.
	 */
	dw.elf_errno();
	dw.dwarf_errno();
	dw.dwfl_errno();
	return true;
}
