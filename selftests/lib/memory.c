// SPDX-License-Identifier: MIT
/* Memory measurements. None of them calls malloc. */
#include "lib/memory.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/check.h"
#include "lib/files.h"

#define POLL_MS 20
#define SMALLEST_PAGE_BYTES 4096

long rss_bytes(void)
{
	return read_number("/proc/self/smaps_rollup", "Anonymous") * KIB;
}

long peak_rss_bytes(void)
{
	return read_number("/proc/self/status", "VmHWM") * KIB;
}

void reset_peak_rss(void)
{
	write_text("/proc/self/clear_refs", "5");
}

long page_faults(void)
{
	struct rusage usage;

	CHECK(!getrusage(RUSAGE_SELF, &usage));
	return usage.ru_minflt + usage.ru_majflt;
}

long wait_for_rss_below(long bytes, int timeout_ms)
{
	long rss;

	for (; (rss = rss_bytes()) >= bytes && timeout_ms > 0; timeout_ms -= POLL_MS)
		usleep(POLL_MS * 1000);
	return rss;
}

void *touch(void *block, size_t bytes)
{
	volatile char *start = block;

	CHECK(block);
	for (size_t at = 0; at < bytes; at += SMALLEST_PAGE_BYTES)
		start[at] = 1;
	if (bytes)
		start[bytes - 1] = 1;
	return block;
}

bool is_filled(const void *block, int byte, size_t bytes)
{
	const uint8_t *start = block;

	return !bytes || (*start == (uint8_t)byte && !memcmp(start, start + 1, bytes - 1));
}

void *map_table(size_t bytes)
{
	void *table = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	CHECK(table != MAP_FAILED);
	return table;
}

void *opaque(void *pointer)
{
	return pointer;
}

size_t opaque_size(size_t size)
{
	return size;
}
