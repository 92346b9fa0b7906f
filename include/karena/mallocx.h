/* SPDX-License-Identifier: MIT */
/**
 * DOC: Extensions of malloc
 *
 * The calls that karena provides and glibc's headers may lack: C23's sized frees,
 * and jemalloc's mallocx and mallctl families. All since 0.1, unless noted.
 *
 * The flags are MALLOCX_ZERO, and an alignment from MALLOCX_ALIGN(bytes) or MALLOCX_LG_ALIGN(log2).
 * MALLOCX_ARENA(index), MALLOCX_TCACHE(index) and MALLOCX_TCACHE_NONE have no effect.
 */
#ifndef KARENA_MALLOCX_H
#define KARENA_MALLOCX_H

#include <stddef.h>

#ifdef __cplusplus
#define KARENA_NOTHROW noexcept
extern "C" {
#else
#define KARENA_NOTHROW
#endif

#ifndef MALLOCX_LG_ALIGN
#define MALLOCX_LG_ALIGN(log2) ((int)(log2))
#define MALLOCX_ALIGN(bytes) ((int)__builtin_ctzl(bytes))
#define MALLOCX_ZERO 0x40
#define MALLOCX_TCACHE(index) ((int)(((unsigned int)(index) + 2) << 8))
#define MALLOCX_TCACHE_NONE MALLOCX_TCACHE(-1)
#define MALLOCX_ARENA(index) ((int)(((unsigned int)(index) + 1) << 20))
#endif

/**
 * free_sized() - free a block whose size is known
 * @ptr: the block, or NULL
 * @size: the size that was requested
 */
void free_sized(void *ptr, size_t size) KARENA_NOTHROW;

/**
 * free_aligned_sized() - free a block of aligned_alloc()
 * @ptr: the block, or NULL
 * @alignment: the alignment that was requested
 * @size: the size that was requested
 */
void free_aligned_sized(void *ptr, size_t alignment, size_t size) KARENA_NOTHROW;

/**
 * mallocx() - malloc() with flags
 * @size: the bytes of the block
 * @flags: the flags
 *
 * Return: The block, or NULL.
 */
void *mallocx(size_t size, int flags) KARENA_NOTHROW;

/**
 * rallocx() - realloc() with flags
 * @ptr: the block
 * @size: its new bytes
 * @flags: the flags
 *
 * Return: The resized block, or NULL.
 */
void *rallocx(void *ptr, size_t size, int flags) KARENA_NOTHROW;

/**
 * xallocx() - resize a block in place
 * @ptr: the block
 * @size: the new size, if the block cannot have @extra more
 * @extra: the bytes to add to @size if possible
 * @flags: the flags
 *
 * Return: The usable size, whether or not it has changed.
 */
size_t xallocx(void *ptr, size_t size, size_t extra, int flags) KARENA_NOTHROW;

/**
 * sallocx() - get the usable size of a block
 * @ptr: the block
 * @flags: ignored
 *
 * Return: The size, or 0 if @ptr is not a block.
 */
size_t sallocx(const void *ptr, int flags) KARENA_NOTHROW;

/**
 * nallocx() - get the usable size of the block that mallocx() would return
 * @size: as for mallocx()
 * @flags: as for mallocx()
 *
 * Return: The size, or 0 if there can be no such block.
 */
size_t nallocx(size_t size, int flags) KARENA_NOTHROW;

/**
 * dallocx() - free() with flags
 * @ptr: the block
 * @flags: the flags
 */
void dallocx(void *ptr, int flags) KARENA_NOTHROW;

/**
 * sdallocx() - free_sized() with flags
 * @ptr: the block
 * @size: its size
 * @flags: the flags
 */
void sdallocx(void *ptr, size_t size, int flags) KARENA_NOTHROW;

#ifndef MALLCTL_ARENAS_ALL
#define MALLCTL_ARENAS_ALL 4096
#endif

/**
 * mallctl() - read a value by name, and then set it
 * @name: one of those that karena(7) lists. MALLCTL_ARENAS_ALL is the index of all arenas, as in
 *	"arena.4096.purge".
 * @oldp: receives the value, unless it is NULL
 * @oldlenp: points to the size of @oldp
 * @newp: the new value, or NULL
 * @newlen: the size of @newp
 *
 * It leaves errno alone. Since 0.2.
 *
 * Return: 0, ENOENT for an unknown name or index, EPERM for an access that @name does not allow,
 * EINVAL for a wrong size, or EAGAIN or EFAULT if the operation failed.
 */
int mallctl(const char *name, void *oldp, size_t *oldlenp, void *newp,
	    size_t newlen) KARENA_NOTHROW;

/**
 * mallctlnametomib() - translate a name for mallctlbymib()
 * @name: as for mallctl()
 * @mibp: receives an element for each component of @name. That of a numeric component is the
 *	number, and the caller may change it.
 * @miblenp: points to the capacity of @mibp, and receives the number of elements
 *
 * Since 0.2.
 *
 * Return: 0, or an error of mallctl().
 */
int mallctlnametomib(const char *name, size_t *mibp, size_t *miblenp) KARENA_NOTHROW;

/**
 * mallctlbymib() - mallctl() for a translated name
 * @mib: the elements from mallctlnametomib()
 * @miblen: their number
 * @oldp: as for mallctl()
 * @oldlenp: as for mallctl()
 * @newp: as for mallctl()
 * @newlen: as for mallctl()
 *
 * Since 0.2.
 *
 * Return: 0, or an error of mallctl().
 */
int mallctlbymib(const size_t *mib, size_t miblen, void *oldp, size_t *oldlenp, void *newp,
		 size_t newlen) KARENA_NOTHROW;

/**
 * malloc_stats_print() - advance "epoch" and print the statistics
 * @write_cb: receives the text in pieces; NULL writes it to standard error
 * @cbopaque: passed to @write_cb
 * @opts: NULL, or letters. J selects JSON, g omits the general information, m the totals of the
 *	arenas, and b their size classes.
 *
 * Since 0.2.
 */
void malloc_stats_print(void (*write_cb)(void *cbopaque, const char *text), void *cbopaque,
			const char *opts) KARENA_NOTHROW;

#ifdef __cplusplus
}
#endif

#endif /* KARENA_MALLOCX_H */
