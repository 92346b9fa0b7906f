// SPDX-License-Identifier: MIT
/*
 * pairs BLOCKS ROUNDS
 *
 * In each round, allocates that many blocks of 64 bytes and then frees them, for callgrind to
 * count.
 */
#include <err.h>
#include <stdlib.h>

#define BLOCK_BYTES 64
#define MAX_BLOCKS 4096

int main(int argc, char **argv)
{
	static void *blocks[MAX_BLOCKS];
	size_t count, rounds;
	void *neighbour;

	if (argc != 3)
		errx(2, "usage: pairs BLOCKS ROUNDS");
	count = strtoul(argv[1], NULL, 10);
	rounds = strtoul(argv[2], NULL, 10);
	if (count > MAX_BLOCKS)
		errx(2, "at most %d blocks", MAX_BLOCKS);
	/* As in any real program, the size class is not otherwise empty. */
	neighbour = malloc(BLOCK_BYTES);
	while (rounds--) {
		for (size_t i = 0; i < count; i++)
			blocks[i] = malloc(BLOCK_BYTES);
		for (size_t i = 0; i < count; i++)
			free(blocks[i]);
	}
	free(neighbour);
	return 0;
}
