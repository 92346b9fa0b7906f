// SPDX-License-Identifier: MIT
/* Linked with -static. It uses the calls that would drag libc's own malloc in, were one missing. */
#include <karena/karena.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/check.h"
#include "lib/child.h"
#include "lib/memory.h"

#define BLOCK_BYTES (4 * MIB)

static void *copy_text(void *text)
{
	return strdup(text);
}

int main(void)
{
	void *block = touch(malloc(BLOCK_BYTES), BLOCK_BYTES);
	char *copy = join_thread(start_thread(copy_text, "text"));
	struct karena_stats stats;
	pid_t pid;

	CHECK(!karena_stats(&stats));
	CHECK_OP(stats.live_bytes, >=, BLOCK_BYTES);
	CHECK_OP(stats.resident_bytes, >=, BLOCK_BYTES / 2);
	CHECK_OP(mallinfo2().uordblks, >=, BLOCK_BYTES);
	CHECK(mallopt(M_ARENA_MAX, 1));
	pid = fork();
	CHECK(!strcmp(copy, "text"));
	free(copy);
	free(block);
	CHECK(malloc_trim(0));
	if (!pid)
		return 0;
	CHECK_OP(wait_for(pid), ==, 0);
	printf("%s", karena_backend());
	return 0;
}
