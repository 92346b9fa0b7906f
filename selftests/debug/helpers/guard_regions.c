// SPDX-License-Identifier: MIT
/*
 * Keeps a block on each side of a guard region, and leaks one from each of THREAD_COUNT threads,
 * whose stacks glibc then caches. With an argument, the process makes itself not dumpable and
 * gives up root, so that it cannot read its pagemap.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lib/check.h"
#include "lib/child.h"

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

#define THREAD_COUNT 4
#define LEAKED_BYTES 100
#define FRAME_WORDS 1024
#define NOBODY_UID 65534
#define UNSUPPORTED_STATUS 4

/* The stale pointer is deep enough that the thread's exit does not overwrite it. */
static void *leak_block(void *unused)
{
	[[maybe_unused]] void *volatile frame[FRAME_WORDS];

	frame[0] = malloc(LEAKED_BYTES);
	return unused;
}

int main(int argc, char **)
{
	size_t page_bytes = getpagesize();
	char *pages = mmap(nullptr, 4 * page_bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_t threads[THREAD_COUNT];

	CHECK(pages != MAP_FAILED);
	if (madvise(pages + page_bytes, 2 * page_bytes, MADV_GUARD_INSTALL))
		return UNSUPPORTED_STATUS;
	*(void **)(pages + page_bytes - sizeof(void *)) = malloc(1);
	*(void **)(pages + 3 * page_bytes) = malloc(2);
	for (int i = 0; i < THREAD_COUNT; i++)
		threads[i] = start_thread(leak_block, nullptr);
	for (int i = 0; i < THREAD_COUNT; i++)
		join_thread(threads[i]);
	if (argc > 1) {
		CHECK(geteuid() || !setuid(NOBODY_UID));
		CHECK(!prctl(PR_SET_DUMPABLE, 0));
	}
	return 0;
}
