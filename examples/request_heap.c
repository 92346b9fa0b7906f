// SPDX-License-Identifier: MIT
/*
 * Prints each line of its input with the words in reverse. A line is a request: it
 * has a budget, and all that it allocates goes in one call.
 */
#include <err.h>
#include <karena/heap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUDGET_BYTES (64 << 10)

struct word {
	struct word *previous;
	char text[];
};

static void serve(struct karena_heap *heap, char *line)
{
	struct word *last = NULL;

	for (char *text = strtok(line, " \r\n"); text; text = strtok(NULL, " \r\n")) {
		size_t bytes = strlen(text) + 1;
		struct word *word = karena_heap_alloc(heap, sizeof(*word) + bytes);

		if (!word) {
			puts("(over budget)");
			return;
		}
		memcpy(word->text, text, bytes);
		word->previous = last;
		last = word;
	}
	for (; last; last = last->previous)
		printf("%s%s", last->text, last->previous ? " " : "");
	putchar('\n');
}

int main(void)
{
	struct karena_heap_config config = { .limit_bytes = BUDGET_BYTES };
	struct karena_heap *heap = karena_heap_create(&config);
	size_t capacity = 0;
	char *line = NULL;

	if (!heap)
		err(1, "cannot create a heap");
	while (getline(&line, &capacity, stdin) > 0) {
		serve(heap, line);
		karena_heap_reset(heap);
	}
	free(line);
	karena_heap_destroy(heap);
	return 0;
}
