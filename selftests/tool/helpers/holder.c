// SPDX-License-Identifier: MIT
/* holder NAME LIVE_MIB FREED_MIB: holds and frees that much under that name, then sleeps. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lib/check.h"
#include "lib/memory.h"

#define LIVE_BLOCK_BYTES (4 * KIB)

int main(int argc, char **argv)
{
	size_t freed_bytes;

	CHECK(argc == 4);
	/* For Yama, since the tool is not an ancestor. Without Yama this fails. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	CHECK(!prctl(PR_SET_NAME, argv[1]));
	for (long left = strtol(argv[2], NULL, 10) * MIB; left > 0; left -= LIVE_BLOCK_BYTES)
		touch(malloc(LIVE_BLOCK_BYTES), LIVE_BLOCK_BYTES);
	freed_bytes = strtol(argv[3], NULL, 10) * MIB;
	free(touch(malloc(freed_bytes), freed_bytes));
	puts("ready");
	fflush(stdout);
	pause();
	return 0;
}
