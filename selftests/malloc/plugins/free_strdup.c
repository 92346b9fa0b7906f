// SPDX-License-Identifier: MIT
/* A plugin that frees a block which libc allocated. */
#include <stdlib.h>
#include <string.h>

void free_duplicate(const char *text)
{
	free(strdup(text));
}
