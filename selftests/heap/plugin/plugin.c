// SPDX-License-Identifier: MIT
/* A library that uses a heap, a raw arena and scratch space. It builds as C and as C++. */
#include <karena/arena.h>
#include <karena/heap.h>
#include <karena/scratch.h>
#include <string.h>

#define BYTES 100000

#ifdef __cplusplus
extern "C" int work(void);
#endif

int work(void)
{
	KARENA_SCRATCH_SCOPE;
	struct karena_raw_arena *arena = karena_arena_create(BYTES);
	struct karena_heap *heap = karena_heap_create(NULL);
	void *zeros = karena_arena_sbrk(arena, BYTES), *block = karena_heap_alloc(heap, BYTES);
	int differs = memcmp(memcpy(block, zeros, BYTES),
			     memset(karena_scratch_alloc(BYTES), 0, BYTES), BYTES);

	karena_heap_destroy(heap);
	karena_arena_destroy(arena);
	return differs;
}
