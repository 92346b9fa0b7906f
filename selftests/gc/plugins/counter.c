// SPDX-License-Identifier: MIT
/* Preloaded, it says at exit how many collections karena has made. */
#include <karena/gc.h>
#include <stdio.h>

__attribute__((destructor)) static void report(void)
{
	struct karena_gc_stats stats;

	karena_gc_stats(&stats);
	fprintf(stderr, "%ju collections\n", (uintmax_t)stats.collections);
}
