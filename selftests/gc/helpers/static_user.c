// SPDX-License-Identifier: MIT
/* Linked with -static. It keeps blocks in data, in TLS and on two stacks, among 200 MB of garbage.
 */
#include <karena/gc.h>
#include <stdio.h>
#include <string.h>

#include "lib/check.h"
#include "lib/child.h"
#include "lib/memory.h"

#define BLOCK_BYTES 48

static void *volatile in_data;
static thread_local void *volatile in_tls;

static void *alloc_filled(int byte)
{
	return memset(karena_gc_alloc(BLOCK_BYTES), byte, BLOCK_BYTES);
}

static void *hold_among_garbage(void *)
{
	void *on_stack = alloc_filled(1);

	in_tls = alloc_filled(2);
	for (int i = 0; i < 2000000; i++)
		alloc_filled(0xee);
	CHECK(is_filled(on_stack, 1, BLOCK_BYTES) && is_filled(in_tls, 2, BLOCK_BYTES));
	return NULL;
}

int main(void)
{
	struct karena_gc_stats stats;
	pthread_t thread;

	in_data = alloc_filled(3);
	thread = start_thread(hold_among_garbage, NULL);
	hold_among_garbage(NULL);
	join_thread(thread);
	CHECK(is_filled(in_data, 3, BLOCK_BYTES) && !karena_gc_stats(&stats));
	CHECK_OP(stats.failed_collections, ==, 0);
	CHECK_OP(stats.collections, >, 3);
	puts("passed");
	return 0;
}
