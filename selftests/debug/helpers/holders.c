// SPDX-License-Identifier: MIT
/* Keeps the only pointer to a block in each of karena's other kinds of memory, and loses one. */
#include <karena/arena.h>
#include <karena/heap.h>
#include <karena/scratch.h>
#include <stdlib.h>

static __attribute__((noinline)) void hold(void *volatile *holder, size_t bytes)
{
	*holder = malloc(bytes);
}

int main(void)
{
	static void *volatile forgotten;

	hold(karena_heap_alloc(karena_heap_create(NULL), sizeof(void *)), 11);
	hold(karena_arena_sbrk(karena_arena_create(1 << 20), sizeof(void *)), 22);
	hold(karena_scratch_alloc(sizeof(void *)), 33);
	hold(&forgotten, 44);
	forgotten = NULL;
	return 0;
}
