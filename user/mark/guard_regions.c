// SPDX-License-Identifier: MIT
/*
 * pagemap selects the candidate pages, and a system call that reads the page confirms each: Linux
 * 6.13 reports a guard page only as swapped. A process that cannot read its pagemap, such as one
 * that is not dumpable, probes every page.
 */
#include "mark/guard_regions.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arena/os.h"

#ifndef MADV_GUARD_REMOVE
#define MADV_GUARD_REMOVE 103
#endif

#define PAGEMAP_SWAPPED (1ULL << 62)
#define PAGEMAP_GUARD_REGION (1ULL << 58)
#define WINDOW_PAGES 256

/* The pagemap entries of WINDOW_PAGES pages, from page number @first_page. */
struct pagemap_window {
	int fd;
	size_t first_page;
	u64 entries[WINDOW_PAGES];
};

/* Returns false if the kernel has no guard regions: madvise validates advice even for 0 bytes. */
static bool open_window(struct pagemap_window *window)
{
	if (!os_advise(nullptr, 0, MADV_GUARD_REMOVE))
		return false;
	window->fd = os_open("/proc/thread-self/pagemap", O_RDONLY);
	window->first_page = SIZE_MAX;
	return true;
}

static void close_window(const struct pagemap_window *window)
{
	if (window->fd >= 0)
		os_close(window->fd);
}

static u64 get_entry(struct pagemap_window *window, size_t page)
{
	size_t first_page = align_down(page, WINDOW_PAGES);

	if (first_page != window->first_page) {
		window->first_page = first_page;
		/* Entries that cannot be read keep all bits set, and so are candidates. */
		memset(window->entries, 0xff, sizeof(window->entries));
		if (window->fd >= 0)
			syscall(SYS_pread64, window->fd, window->entries, sizeof(window->entries),
				first_page * sizeof(u64));
	}
	return window->entries[page - first_page];
}

static bool is_guard_page(struct pagemap_window *window, const char *page)
{
	u64 entry = get_entry(window, (uintptr_t)page >> page_shift);

	/* With no waiter to requeue, the call only reads the first word of @page. */
	return entry & (PAGEMAP_SWAPPED | PAGEMAP_GUARD_REGION) &&
	       syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, nullptr, page, 0) &&
	       errno == EFAULT;
}

const char *guard_regions_find_first(const char *start, const char *end)
{
	const char *address = start;
	struct pagemap_window window;

	if (start >= end || !open_window(&window))
		return end;
	while (address < end && !is_guard_page(&window, ptr_align_down(address, page_bytes)))
		address = ptr_align_up(address + 1, page_bytes);
	close_window(&window);
	return address < end ? address : end;
}

const char *guard_regions_find_last_end(const char *start, const char *end)
{
	const char *address = end;
	struct pagemap_window window;

	if (start >= end || !open_window(&window))
		return start;
	while (address > start && !is_guard_page(&window, ptr_align_down(address - 1, page_bytes)))
		address = ptr_align_down(address - 1, page_bytes);
	close_window(&window);
	return address > start ? address : start;
}
