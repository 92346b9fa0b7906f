// SPDX-License-Identifier: MIT
/* Built twice, with names of one length, so that both copies have the same addresses. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef FUNCTION
#define FUNCTION first_plugin
#endif

static __attribute__((noinline)) void *FUNCTION(void)
{
	return malloc(300000);
}

void *plugin_allocate(void)
{
	return FUNCTION();
}

static __attribute__((constructor)) void hang_if_requested(void)
{
	if (!getenv("PLUGIN_HANGS"))
		return;
	close(open("constructing", O_CREAT | O_WRONLY, 0600));
	for (;;)
		pause();
}
