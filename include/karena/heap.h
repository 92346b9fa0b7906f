/* SPDX-License-Identifier: MIT */
/**
 * DOC: Explicit heaps
 *
 * Heaps of your own: each has a policy, may have a limit, and can be emptied in
 * one call. Link with `pkg-config karena`, or with `pkg-config karena-heap` to
 * leave the process's malloc alone.
 *
 * Blocks are aligned to 16 bytes. A call that fails sets errno and changes no
 * live block. Freeing or resizing anything but a live block of the heap aborts,
 * as does finding one of its tags or links overwritten. All since 0.1.
 */
#ifndef KARENA_HEAP_H
#define KARENA_HEAP_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct karena_heap;

/**
 * enum karena_policy - how a heap keeps its free blocks, and which of them a request gets
 * @KARENA_POLICY_SEGREGATED: A list for each size, in constant time. A heap that grows may also
 *	cache up to 32 KiB of small blocks before merging them.
 * @KARENA_POLICY_LIFO_FIRST: One list, last freed first, with first fit.
 * @KARENA_POLICY_LIFO_NEXT: One list, last freed first, with next fit.
 * @KARENA_POLICY_LIFO_BEST: One list, last freed first, with best fit.
 * @KARENA_POLICY_ADDRESS_FIRST: One list in address order, with first fit.
 * @KARENA_POLICY_ADDRESS_NEXT: One list in address order, with next fit.
 * @KARENA_POLICY_ADDRESS_BEST: One list in address order, with best fit.
 * @KARENA_POLICY_IMPLICIT: No list, and first fit over the tags of all blocks.
 */
enum karena_policy {
	KARENA_POLICY_SEGREGATED,
	KARENA_POLICY_LIFO_FIRST,
	KARENA_POLICY_LIFO_NEXT,
	KARENA_POLICY_LIFO_BEST,
	KARENA_POLICY_ADDRESS_FIRST,
	KARENA_POLICY_ADDRESS_NEXT,
	KARENA_POLICY_ADDRESS_BEST,
	KARENA_POLICY_IMPLICIT,
};

/**
 * karena_policy_name() - get the name of a policy
 * @policy: an enum karena_policy; counting up from 0 lists them all
 *
 * Return: "segregated", "lifo-first" and so on, or NULL past the last policy.
 */
const char *karena_policy_name(int policy);

/**
 * karena_policy_parse() - find a policy by name
 * @name: a result of karena_policy_name(), in any case and with _ for -
 *
 * Return: The policy, or -1 with EINVAL.
 */
int karena_policy_parse(const char *name);

/* The flags of struct karena_heap_config. */
#define KARENA_HEAP_SHARED (1U << 0)
#define KARENA_HEAP_DEFERRED (1U << 1)
#define KARENA_HEAP_REALTIME (1U << 2)

/**
 * struct karena_heap_config - the parameters of a heap
 * @policy: its policy
 * @flags: any of the three below
 * @limit_bytes: the largest footprint, or 0 for no limit. It is at least KARENA_HEAP_MIN_BYTES, of
 *	which the heap's metadata takes about 5 KiB.
 * @memory: @limit_bytes for the heap to live in, or NULL to use arenas
 * @reserved: 0
 *
 * All zeros is a single-threaded heap with segregated fit that grows as needed.
 *
 * With KARENA_HEAP_SHARED, any thread may use the heap at any time. Otherwise the caller serializes
 * the calls.
 *
 * With KARENA_HEAP_DEFERRED, free blocks are merged only when a search fails.
 *
 * With KARENA_HEAP_REALTIME, the heap is @limit_bytes of locked memory. Once created it makes no
 * system call and takes no fault; to that end, exhaustion leaves errno alone. The child of a fork
 * has neither the heap nor its blocks.
 */
struct karena_heap_config {
	enum karena_policy policy;
	unsigned int flags;
	size_t limit_bytes;
	void *memory;
	uint64_t reserved[5];
};

#define KARENA_HEAP_MIN_BYTES 8192

/**
 * karena_heap_create() - create a heap
 * @config: its parameters, or NULL for the defaults
 *
 * Return: The heap, or NULL with EINVAL or ENOMEM, which for a real-time heap may mean that
 * RLIMIT_MEMLOCK is too low.
 */
struct karena_heap *karena_heap_create(const struct karena_heap_config *config);

/**
 * karena_heap_destroy() - free a heap and all of its blocks
 * @heap: the heap, or NULL
 */
void karena_heap_destroy(struct karena_heap *heap);

/**
 * karena_heap_reset() - free every block, without visiting any
 * @heap: the heap
 */
void karena_heap_reset(struct karena_heap *heap);

/**
 * karena_heap_alloc() - allocate a block
 * @heap: the heap
 * @bytes: its size, which may be 0
 *
 * Return: The block, or NULL with ENOMEM.
 */
void *karena_heap_alloc(struct karena_heap *heap, size_t bytes);

/**
 * karena_heap_calloc() - allocate a zeroed array
 * @heap: the heap
 * @count: the number of elements, which may be 0
 * @bytes: the size of one, which may be 0
 *
 * Return: The block, or NULL with ENOMEM.
 */
void *karena_heap_calloc(struct karena_heap *heap, size_t count, size_t bytes);

/**
 * karena_heap_aligned_alloc() - allocate an aligned block
 * @heap: the heap
 * @align: its alignment
 * @bytes: its size, which may be 0
 *
 * Return: The block, or NULL with ENOMEM, or with EINVAL unless @align is a power of two.
 */
void *karena_heap_aligned_alloc(struct karena_heap *heap, size_t align, size_t bytes);

/**
 * karena_heap_realloc() - resize a block, in place if possible
 * @heap: the heap
 * @block: the block, or NULL for a new one
 * @bytes: its new size; 0 is a size like any other
 *
 * Shrinking never fails. A block that moves to grow may get up to a quarter more than @bytes, so
 * growth by small steps seldom copies.
 *
 * Return: The resized block, or NULL with ENOMEM.
 */
void *karena_heap_realloc(struct karena_heap *heap, void *block, size_t bytes);

/**
 * karena_heap_free() - free a block
 * @heap: the heap
 * @block: the block, or NULL
 *
 * Where karena is the malloc, free(), realloc() and malloc_usable_size() also accept a block,
 * unless the heap is in the caller's memory.
 */
void karena_heap_free(struct karena_heap *heap, void *block);

/**
 * karena_heap_usable_size() - get the size of a block
 * @heap: the heap
 * @block: the block
 *
 * Return: The bytes that @block can hold, or 0 if it is not a live block of @heap.
 */
size_t karena_heap_usable_size(struct karena_heap *heap, const void *block);

/**
 * karena_heap_block_of() - find the live block that contains an address
 * @heap: the heap
 * @address: any value
 *
 * Return: The block, or NULL.
 */
void *karena_heap_block_of(struct karena_heap *heap, const void *address);

/**
 * struct karena_block - a block that karena_heap_walk() visits
 * @start: its address
 * @bytes: its usable size
 * @is_live: 0 if it is free
 */
struct karena_block {
	void *start;
	size_t bytes;
	int is_live;
};

/**
 * karena_heap_walk() - visit each block, live or free, in address order
 * @heap: the heap
 * @visit: returns 0 to continue. It must not call into @heap, or into any shared heap.
 * @context: passed to @visit
 *
 * Return: The first result of @visit other than 0, or else 0.
 */
int karena_heap_walk(struct karena_heap *heap,
		     int (*visit)(const struct karena_block *block, void *context), void *context);

/**
 * karena_heap_check() - check every tag, link and page state
 * @heap: the heap
 *
 * Return: NULL if the heap is consistent, or else a constant text that names the first fault.
 */
const char *karena_heap_check(struct karena_heap *heap);

/**
 * struct karena_heap_usage - the statistics of a heap
 * @live_blocks: the number of live blocks
 * @live_bytes: their usable size
 * @free_blocks: those between live ones, and not the space that the heap can grow into
 * @free_bytes: their size
 * @largest_free_bytes: the size of the largest
 * @footprint_bytes: all those blocks, their tags and the heap's metadata
 * @peak_footprint_bytes: the largest footprint since the heap was created
 * @fragmentation: 1 - @largest_free_bytes / @free_bytes, or 0
 * @reserved: for later versions
 */
struct karena_heap_usage {
	uint64_t live_blocks;
	uint64_t live_bytes;
	uint64_t free_blocks;
	uint64_t free_bytes;
	uint64_t largest_free_bytes;
	uint64_t footprint_bytes;
	uint64_t peak_footprint_bytes;
	double fragmentation;
	uint64_t reserved[8];
};

/**
 * karena_heap_get_usage() - compute the statistics of a heap, by visiting every block
 * @heap: the heap
 * @usage: receives them
 */
void karena_heap_get_usage(struct karena_heap *heap, struct karena_heap_usage *usage);

#define KARENA_HEAP_MAX_BUFFERS 64

/**
 * karena_heap_pin() - grow a heap to its limit, and release none of its pages from then on
 * @heap: the heap
 * @buffers: receives the ranges that will contain its blocks, each of at most 1 GiB
 *
 * It is for memory that a device or the kernel will hold on to; <karena/io.h> calls it for
 * io_uring. Pins are counted, and the ranges stay the same until the last is dropped.
 *
 * Return: The number of ranges; or -1 with EINVAL if @heap has no limit, with E2BIG or with ENOMEM.
 */
int karena_heap_pin(struct karena_heap *heap, struct iovec buffers[KARENA_HEAP_MAX_BUFFERS]);

/**
 * karena_heap_unpin() - undo one karena_heap_pin()
 * @heap: the heap
 *
 * Return: 0, or -1 with EINVAL if @heap is not pinned.
 */
int karena_heap_unpin(struct karena_heap *heap);

/**
 * karena_heap_buffer_index() - find the range of a pinned heap that contains an address
 * @heap: the heap
 * @address: the address
 *
 * Return: The index of the range, or -1 with EINVAL.
 */
int karena_heap_buffer_index(struct karena_heap *heap, const void *address);

#ifdef __cplusplus
}
#endif

#endif /* KARENA_HEAP_H */
