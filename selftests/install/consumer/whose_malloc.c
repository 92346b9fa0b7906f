// SPDX-License-Identifier: MIT
/*
 * Names nothing of karena's, and allocates only through libc, which is the case
 * that a linker drops the library in. KARENA_OPTIONS=stats=1 shows if it did.
 */
#include <stdio.h>

int main(void)
{
	return puts("hello") < 0;
}
