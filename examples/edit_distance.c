// SPDX-License-Identifier: MIT
/*
 * edit_distance WORD WORD
 *
 * Takes its working row from scratch space, where alloca() would let a long word
 * overflow the stack.
 */
#include <err.h>
#include <karena/scratch.h>
#include <stdio.h>
#include <string.h>

static size_t least(size_t a, size_t b)
{
	return a < b ? a : b;
}

static size_t distance(const char *from, const char *to)
{
	KARENA_SCRATCH_SCOPE;
	size_t length = strlen(to), *row = karena_scratch_alloc((length + 1) * sizeof(*row));

	if (!row)
		err(1, "cannot allocate");
	for (size_t i = 0; i <= length; i++)
		row[i] = i;
	for (; *from; from++) {
		size_t diagonal = row[0]++;

		for (size_t i = 1; i <= length; i++) {
			size_t replaced = diagonal + (*from != to[i - 1]);

			diagonal = row[i];
			row[i] = least(replaced, least(row[i], row[i - 1]) + 1);
		}
	}
	return row[length];
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: edit_distance WORD WORD");
	printf("%zu\n", distance(argv[1], argv[2]));
	return 0;
}
