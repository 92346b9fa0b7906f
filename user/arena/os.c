// SPDX-License-Identifier: MIT
#include "arena/os.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_PAGE_BYTES (64 * KIB)
#ifndef MADV_DONTNEED_LOCKED /* Linux 5.18, glibc 2.36 */
#define MADV_DONTNEED_LOCKED 24
#endif

size_t page_bytes;
unsigned int page_shift;

void os_init(void)
{
	page_bytes = getauxval(AT_PAGESZ);
	page_shift = lowest_bit(page_bytes);
}

static char *map(void *hint, size_t bytes, int flags, int fd)
{
	flags |= MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0);
	return mmap(hint, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
}

void *os_map_at(void *start, size_t bytes, int flags, int fd)
{
	PRESERVE_ERRNO;
	char *mapping = map(start, bytes, flags, fd);

	if (mapping != start && mapping != MAP_FAILED)
		munmap(mapping, bytes);
	return mapping == start ? start : NULL;
}

void *os_map(size_t bytes, size_t align, int flags, int fd)
{
	PRESERVE_ERRNO;
	size_t slack = sub_sat(align, page_bytes);
	char *mapping, *start;

	if (bytes + slack < bytes)
		return NULL;
	mapping = map(NULL, bytes + slack, flags, fd);
	if (mapping == MAP_FAILED)
		return NULL;
	start = ptr_align_up(mapping, align);
	if (start > mapping)
		munmap(mapping, start - mapping);
	if (start < mapping + slack)
		munmap(start + bytes, mapping + slack - start);
	return start;
}

void os_unmap(void *start, size_t bytes)
{
	PRESERVE_ERRNO;

	/* At vm.max_map_count the addresses cannot go back, but the memory can. */
	if (munmap(start, bytes))
		madvise(start, bytes, MADV_DONTNEED);
}

void *os_remap(void *start, size_t old_bytes, size_t bytes)
{
	PRESERVE_ERRNO;
	void *moved = mremap(start, old_bytes, bytes, MREMAP_MAYMOVE);

	return moved == MAP_FAILED ? NULL : moved;
}

bool os_remap_in_place(void *start, size_t old_bytes, size_t bytes)
{
	PRESERVE_ERRNO;

	return mremap(start, old_bytes, bytes, 0) != MAP_FAILED;
}

void *os_reserve(size_t bytes)
{
	PRESERVE_ERRNO;
	void *start =
		mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return start == MAP_FAILED ? NULL : start;
}

bool os_protect(void *start, size_t bytes, int protection)
{
	PRESERVE_ERRNO;

	return !mprotect(start, bytes, protection);
}

bool os_advise(void *start, size_t bytes, int advice)
{
	PRESERVE_ERRNO;

	return !madvise(start, bytes, advice);
}

void os_populate(void *start, size_t bytes)
{
	char *first = ptr_align_down(start, page_bytes);

	os_advise(first, (char *)start + bytes - first, MADV_POPULATE_WRITE);
}

bool os_discard(void *start, size_t bytes)
{
	return os_advise(start, bytes, MADV_DONTNEED) ||
	       os_advise(start, bytes, MADV_DONTNEED_LOCKED);
}

/* A page that holds no data, so that any thread may write or discard it. */
static volatile char *get_probe_page(void)
{
	static SPARSE char storage[2 * MAX_PAGE_BYTES];

	return ptr_align_up(storage, page_bytes);
}

/* A concurrent call can cause a false negative, which only postpones a release. */
bool os_discard_works(void)
{
	volatile char *page = get_probe_page();

	*page = 1;
	return os_discard((void *)page, page_bytes) && !*page;
}

void os_interrupt_cpus(void)
{
	/* Unmapping a present page makes the kernel flush it from every TLB. */
	os_discard_works();
}

bool os_wait_for_mmap_readers(void)
{
	/* mprotect takes the write lock even when it has nothing to change. */
	return os_protect((void *)get_probe_page(), page_bytes, PROT_READ | PROT_WRITE);
}

/* 0 if the word at @address is zero, EAGAIN if it is not, and EFAULT if it cannot be read. */
static int compare_word(const void *address)
{
	PRESERVE_ERRNO;

	/* Requeueing no waiter does nothing but compare the word with 0, in the kernel. */
	return syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, NULL, address, 0) ? errno :
											     0;
}

bool os_word_is_set(const void *address)
{
	return compare_word(address) == EAGAIN;
}

bool os_word_is_readable(const void *address)
{
	int result = compare_word(address);

	return !result || result == EAGAIN;
}
