// SPDX-License-Identifier: MIT
/* Uses a public header, the module's header and the library, as they are installed. */
#include <karena/karena.h>
#include <linux/karena.h>
#include <stdio.h>

int main(void)
{
	return printf("%s %s %s\n", KARENA_VERSION, karena_version(), KARENA_DEVICE) < 0;
}
