// SPDX-License-Identifier: MIT
/* A program with a private copy of jemalloc, as far as its symbols show. */
#include <stdlib.h>

void *je_malloc(size_t bytes);

void *je_malloc(size_t bytes)
{
	return malloc(bytes);
}

int main(void)
{
	return 7;
}
