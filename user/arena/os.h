/* SPDX-License-Identifier: MIT */
/*
 * The system calls behind the heap. Addresses and sizes are multiples of the page
 * size, and every function here preserves errno.
 *
 * Sandboxes allow what glibc's malloc needs, so allocating and freeing use only
 * mmap, munmap, mremap, mprotect, madvise and futex. Some also refuse any mmap flag
 * but MAP_PRIVATE and MAP_ANONYMOUS, or make the timestamp counter fault.
 */
#ifndef KARENA_ARENA_OS_H
#define KARENA_ARENA_OS_H

#include "base/system.h"

/* Huge pages are used only with 4 KiB base pages; elsewhere they are 32 MiB or more. */
#define HUGE_PAGE_BYTES (2 * MIB)

extern HIDDEN size_t page_bytes;
extern HIDDEN unsigned int page_shift;

void os_init(void);

/* Zeroed private memory from @fd, or anonymous for -1, with extra mmap @flags; or NULL. */
void *os_map(size_t bytes, size_t align, int flags, int fd);
/* The same at @start exactly, if that range is unmapped. */
void *os_map_at(void *start, size_t bytes, int flags, int fd);
void os_unmap(void *start, size_t bytes);
/* Resizes a mapping, and may move it. NULL means that nothing changed. */
void *os_remap(void *start, size_t old_bytes, size_t bytes);
bool os_remap_in_place(void *start, size_t old_bytes, size_t bytes);
/* Addresses with no access and no commitment, or NULL; and changing the access to some. */
void *os_reserve(size_t bytes);
bool os_protect(void *start, size_t bytes, int protection);
bool os_advise(void *start, size_t bytes, int advice);
/* Faults in the pages that any range touches, for a fraction of the cost of each alone. */
void os_populate(void *start, size_t bytes);

/* Drops the pages of a range, locked ones too. Trust true only if os_discard_works(). */
bool os_discard(void *start, size_t bytes);
/* Some emulators and seccomp filters report that MADV_DONTNEED succeeded, and do nothing. */
bool os_discard_works(void);

/* Interrupts each CPU that runs the process, where the kernel flushes TLBs in that way. */
void os_interrupt_cpus(void);

/* Returns after every holder of the mmap read lock has dropped it. */
bool os_wait_for_mmap_readers(void);

/* Whether the word at @address can be read and is not zero. Any address is safe. */
bool os_word_is_set(const void *address);
bool os_word_is_readable(const void *address);

#endif /* KARENA_ARENA_OS_H */
