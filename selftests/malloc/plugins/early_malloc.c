// SPDX-License-Identifier: MIT
/* Linked with -z initfirst. The loader honours only the last such library that it maps. */
#include <stdlib.h>
#include <unistd.h>

bool allocated_before_libc;

__attribute__((constructor)) static void allocate_early(void)
{
	allocated_before_libc = !environ;
	free(malloc(1));
}
