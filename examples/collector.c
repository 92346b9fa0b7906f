// SPDX-License-Identifier: MIT
/* Lists that are never freed. Build: cc collector.c -lkarena */
#include <err.h>
#include <karena/gc.h>
#include <stdio.h>

struct cell {
	struct cell *next;
	long value;
};

static struct cell *make_list(long length)
{
	struct cell *head = NULL;

	while (length--) {
		struct cell *cell = karena_gc_alloc(sizeof(*cell));

		if (!cell)
			err(1, "karena_gc_alloc");
		*cell = (struct cell){ head, length };
		head = cell;
	}
	return head;
}

static void count(void *block, void *counter)
{
	(void)block;
	++*(int *)counter;
}

int main(void)
{
	struct cell *kept = make_list(10000);
	struct karena_gc_stats stats;
	int finalized = 0;
	const struct karena_gc_finalizer finalizer = { .function = count, .data = &finalized };
	long sum = 0;

	for (int i = 0; i < 1000; i++)
		karena_gc_set_finalizer(make_list(1000), &finalizer, NULL);
	karena_gc_collect();
	for (; kept; kept = kept->next)
		sum += kept->value;
	karena_gc_stats(&stats);
	printf("sum %ld after %ju collections, %d of 1000 lists finalized\n", sum,
	       (uintmax_t)stats.collections, finalized);
	return 0;
}
