// SPDX-License-Identifier: MIT
/*
 * libgc_call FUNCTION: allocates 40 MB of garbage, and then calls a function of libgc with the
 * argument 1.
 */
#include <dlfcn.h>
#include <gc/gc.h>

#include "lib/check.h"

int main(int argc, char **argv)
{
	void (*function)(long) = argc == 2 ? dlsym(RTLD_DEFAULT, argv[1]) : NULL;

	CHECK(function);
	for (int i = 0; i < 40000; i++)
		CHECK(GC_MALLOC_ATOMIC(1000));
	function(1);
	return 0;
}
