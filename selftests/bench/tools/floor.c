// SPDX-License-Identifier: MIT
/*
 * An allocator that does next to nothing, to show how much of a load's time is the load's own.
 *
 * Each thread has a region for each size class, in huge pages beyond its first few blocks. A block
 * comes from a last-in, first-out list or else from the end of the region, and a region with no
 * live block starts afresh. Nothing is checked, locked, merged or given back, and a block must be
 * freed by the thread that allocated it. It is no lower bound where the order of reuse matters.
 */
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define REGION_SHIFT 30
#define REGION_BYTES ((size_t)1 << REGION_SHIFT)
#define REGIONS 16384
#define HUGE_PAGE_BYTES ((size_t)2 << 20)
#define SMALL_PAGED_BYTES ((size_t)256 << 10)
#define MAX_BYTES (REGION_BYTES / 4)
#define GRAIN 16
#define LINEAR_BYTES 128 /* a class for each grain up to here, then four to a doubling */
#define LINEAR_CLASSES (LINEAR_BYTES / GRAIN)
#define CLASSES (LINEAR_CLASSES + 4 * REGION_SHIFT)

struct region {
	_Alignas(64) void *free_list;
	size_t live;
	char *next;
	char *first;
	size_t block_bytes;
};

static struct region regions[REGIONS];
static size_t regions_used;
static char *base;
static __thread struct region *classes[CLASSES] __attribute__((tls_model("initial-exec")));

static size_t step_shift(size_t bytes)
{
	return 63 - __builtin_clzl(bytes - 1) - 2;
}

static size_t class_of(size_t bytes)
{
	if (bytes <= LINEAR_BYTES)
		return (bytes + GRAIN - 1) / GRAIN;
	return LINEAR_CLASSES + 4 * step_shift(bytes) + ((bytes - 1) >> step_shift(bytes));
}

static size_t round_up(size_t bytes, size_t step)
{
	return (bytes + step - 1) & -step;
}

static struct region *region_of(const void *block)
{
	return &regions[((const char *)block - base) >> REGION_SHIFT];
}

/* The first call comes before there is a second thread: pthread_create() allocates. */
static void reserve(void)
{
	base = mmap(NULL, (REGIONS + 1) * REGION_BYTES, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (base == MAP_FAILED)
		abort();
	base += -(uintptr_t)base & (REGION_BYTES - 1);
}

__attribute__((noinline)) static struct region *region_new(size_t bytes)
{
	size_t index = __atomic_fetch_add(&regions_used, 1, __ATOMIC_RELAXED);
	size_t step = bytes <= LINEAR_BYTES ? GRAIN : (size_t)1 << step_shift(bytes);
	struct region *region;
	char *huge;

	if (index >= REGIONS)
		abort();
	if (!base)
		reserve();
	huge = base + index * REGION_BYTES + HUGE_PAGE_BYTES;
	madvise(huge, REGION_BYTES - HUGE_PAGE_BYTES, MADV_HUGEPAGE);
	region = &regions[index];
	region->block_bytes = round_up(bytes ? bytes : 1, step);
	region->first = region->next = huge - SMALL_PAGED_BYTES;
	return classes[class_of(bytes)] = region;
}

static inline void *take(size_t bytes)
{
	struct region *region;
	void *block;

	if (bytes > MAX_BYTES)
		return NULL;
	region = classes[class_of(bytes)];
	if (__builtin_expect(!region, 0))
		region = region_new(bytes);
	region->live++;
	block = region->free_list;
	if (block) {
		region->free_list = *(void **)block;
		return block;
	}
	block = region->next;
	region->next += region->block_bytes;
	return block;
}

void *malloc(size_t bytes)
{
	return take(bytes);
}

void free(void *block)
{
	struct region *region;

	if (!block)
		return;
	region = region_of(block);
	*(void **)block = region->free_list;
	region->free_list = block;
	if (!--region->live) {
		region->free_list = NULL;
		region->next = region->first;
	}
}

size_t malloc_usable_size(void *block)
{
	return block ? region_of(block)->block_bytes : 0;
}

void *calloc(size_t count, size_t bytes)
{
	void *block = __builtin_mul_overflow(count, bytes, &bytes) ? NULL : take(bytes);

	return block ? memset(block, 0, bytes) : NULL;
}

void *realloc(void *block, size_t bytes)
{
	size_t old_bytes = malloc_usable_size(block);
	void *moved;

	if (block && bytes <= old_bytes)
		return block;
	moved = take(bytes);
	if (moved && block) {
		memcpy(moved, block, old_bytes);
		free(block);
	}
	return moved;
}

/* The class of a multiple of a power of two is a multiple of it too. */
int posix_memalign(void **block, size_t align, size_t bytes)
{
	*block = align <= SMALL_PAGED_BYTES ? take(round_up(bytes, align)) : NULL;
	return *block ? 0 : ENOMEM;
}
