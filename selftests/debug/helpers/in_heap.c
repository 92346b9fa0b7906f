// SPDX-License-Identifier: MIT
/* Uses an explicit heap rightly, and then in the way that the argument names. */
#include <karena/heap.h>
#include <stdlib.h>
#include <string.h>

#define BLOCKS 2000

static void churn(struct karena_heap *heap)
{
	static char *blocks[BLOCKS];

	for (size_t i = 0; i < BLOCKS; i++)
		blocks[i] = memset(karena_heap_alloc(heap, 1 + i), 1, 1 + i);
	for (size_t i = 0; i < BLOCKS; i += 2)
		karena_heap_free(heap, blocks[i]);
	for (size_t i = 1; i < BLOCKS; i += 2) {
		size_t bytes = 1 + i * 7 % 3000;

		blocks[i] = karena_heap_realloc(heap, blocks[i], bytes);
		if (blocks[i][0] != 1 || *(char *)karena_heap_calloc(heap, 1, i))
			abort();
		memset(blocks[i], 2, bytes);
	}
	if (karena_heap_check(heap))
		abort();
	karena_heap_reset(heap);
}

int main(int argc, char **argv)
{
	const char *mistake = argc > 1 ? argv[1] : "";
	struct karena_heap *heap = karena_heap_create(NULL);
	volatile char *block;

	churn(heap);
	karena_heap_destroy(heap);
	heap = karena_heap_create(NULL);
	churn(heap);
	churn(heap);
	block = karena_heap_alloc(heap, 40);
	if (!strcmp(mistake, "overflow"))
		block[40] = block[40];
	if (!strcmp(mistake, "uninitialised") && block[0] == 42)
		abort();
	karena_heap_free(heap, (char *)block);
	if (!strcmp(mistake, "use_after_free"))
		block[20] = 1;
	karena_heap_destroy(heap);
	return 0;
}
