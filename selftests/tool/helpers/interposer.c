// SPDX-License-Identifier: MIT
/* A program that defines malloc itself. */
#include <stdlib.h>

void *malloc(size_t bytes)
{
	return calloc(1, bytes);
}

int main(void)
{
	return 7;
}
