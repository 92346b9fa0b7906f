// SPDX-License-Identifier: MIT
/* A plugin that leaks from a function called NAME. Builds that differ in NAME have equal layouts.
 */
#include <stdlib.h>

#ifndef NAME
#define NAME leak_in_plugin
#endif

void *volatile last_block;

__attribute__((noinline)) static void NAME(void)
{
	for (int i = 0; i < 100; i++)
		last_block = malloc(10);
}

void run_plugin(void)
{
	NAME();
}
