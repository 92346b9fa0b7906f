// SPDX-License-Identifier: MIT
/* A tiny program: a few blocks and a line of output. With an argument it reports its memory. */
#include <inttypes.h>
#include <stdio.h>

#include "resident.h"

static const size_t block_bytes[] = { 12, 24, 24, 40, 72, 120, 120, 472, 1024, 4096 };

#define BLOCKS (sizeof(block_bytes) / sizeof(block_bytes[0]))

int main(int argc, char **argv)
{
	char *blocks[BLOCKS];
	int sum = 0;

	(void)argv;
	for (size_t i = 0; i < BLOCKS; i++) {
		blocks[i] = malloc(block_bytes[i]);
		if (!blocks[i])
			err(EXIT_FAILURE, "malloc");
		memset(blocks[i], (int)i, block_bytes[i]);
	}
	if (argc > 1)
		fprintf(stderr, "@resident_bytes %" PRIu64 "\n", exact_resident_bytes());
	for (size_t i = 0; i < BLOCKS; i++) {
		sum += blocks[i][block_bytes[i] - 1];
		free(blocks[i]);
	}
	printf("%d\n", sum);
	return 0;
}
