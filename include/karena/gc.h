/* SPDX-License-Identifier: MIT */
/**
 * DOC: The collector
 *
 * A conservative collector on karena's heap. A block lives while an aligned word
 * points into it or just past its end, from a root or from another scanned block.
 *
 * The roots are every thread's registers, stack and thread-local data, the data of
 * the program and its libraries, root blocks, and added ranges and stacks. Blocks from
 * malloc and memory from mmap are NOT scanned unless they are added.
 *
 * Any thread may make any call, though not from a signal handler. Blocks are
 * aligned to 16 bytes, and are not for free() or realloc(). The calls for stacks,
 * blocking and the heap limit are since 0.2, and the rest since 0.1.
 */
#ifndef KARENA_GC_H
#define KARENA_GC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * karena_gc_alloc() - allocate a zeroed block that is scanned for pointers
 * @size: its bytes
 *
 * Return: The block; or, after a collection, NULL with ENOMEM.
 */
void *karena_gc_alloc(size_t size);

/**
 * karena_gc_alloc_noscan() - allocate a block that holds no pointers
 * @size: its bytes
 *
 * The block is neither scanned nor zeroed.
 *
 * Return: The block; or, after a collection, NULL with ENOMEM.
 */
void *karena_gc_alloc_noscan(size_t size);

/**
 * karena_gc_alloc_root() - allocate a zeroed block that is a root
 * @size: its bytes
 *
 * The block is scanned, and lives until it is freed.
 *
 * Return: The block; or, after a collection, NULL with ENOMEM.
 */
void *karena_gc_alloc_root(size_t size);

/**
 * karena_gc_realloc() - resize a block
 * @block: the block, or NULL to call karena_gc_alloc()
 * @size: its new bytes, or 0 to free it
 *
 * The block keeps its kind, and the new bytes of a scanned one are zero. If it moves, the old block
 * is freed.
 *
 * Return: The resized block, or NULL on failure, which leaves @block as it was.
 */
void *karena_gc_realloc(void *block, size_t size);

/**
 * karena_gc_free() - free a block early
 * @block: a live block or NULL; any other value aborts
 *
 * It also clears the weak references to @block, and drops its finalizer.
 */
void karena_gc_free(void *block);

/**
 * karena_gc_base() - find the block that an address keeps alive
 * @address: any value
 *
 * Return: The start of the block, or NULL.
 */
void *karena_gc_base(const void *address);

/**
 * karena_gc_usable_size() - get the size of a block
 * @block: the block
 *
 * Return: The bytes that may be used, or 0 if @block is not the start of a block.
 */
size_t karena_gc_usable_size(const void *block);

/**
 * karena_gc_collect() - collect now
 *
 * It also releases the free pages, and runs the finalizers that become due.
 *
 * Return: 0; or -1 with EBUSY while collection is paused, or with EAGAIN and a warning if a thread
 * could not be stopped or the roots could not be found. Nothing is freed then.
 */
int karena_gc_collect(void);

/**
 * karena_gc_pause() - prevent collections
 *
 * No collection starts until each pause has had its karena_gc_resume().
 */
void karena_gc_pause(void);

/**
 * karena_gc_resume() - undo one karena_gc_pause()
 *
 * It does nothing if collection is not paused.
 */
void karena_gc_resume(void);

/**
 * karena_gc_is_paused() - test whether collection is paused
 *
 * Return: True while any karena_gc_pause() is in force.
 */
bool karena_gc_is_paused(void);

/**
 * karena_gc_add_roots() - scan a range until it is removed
 * @start: the start of the range, such as a block from malloc()
 * @size: its bytes
 *
 * It replaces any range with the same @start.
 *
 * Return: 0, or -1 with EINVAL or ENOMEM.
 */
int karena_gc_add_roots(const void *start, size_t size);

/**
 * karena_gc_remove_roots() - remove an added range
 * @start: the start of the range
 *
 * Return: 0, or -1 with ENOENT.
 */
int karena_gc_remove_roots(const void *start);

/**
 * karena_gc_remove_roots_within() - remove every added range that is wholly within another
 * @start: the start of the enclosing range
 * @size: its bytes
 */
void karena_gc_remove_roots_within(const void *start, size_t size);

/**
 * karena_gc_exclude_roots() - keep static data from being scanned
 * @start: the start of the data
 * @size: its bytes
 *
 * Return: 0, or -1 with EINVAL, or with ENOSPC past 512 ranges.
 */
int karena_gc_exclude_roots(const void *start, size_t size);

/**
 * karena_gc_add_stack() - scan the stack of a coroutine until it is removed
 * @start: the lowest address of the stack
 * @size: its bytes
 *
 * The stack is scanned whether the coroutine runs or is suspended.
 *
 * Return: A handle, or NULL with EINVAL or ENOMEM.
 */
struct karena_gc_stack *karena_gc_add_stack(void *start, size_t size);

/**
 * karena_gc_remove_stack() - stop scanning a stack, and free its handle
 * @stack: the result of karena_gc_add_stack(), or NULL
 */
void karena_gc_remove_stack(struct karena_gc_stack *stack);

/**
 * karena_gc_switch_stack() - leave the current stack
 * @current: the stack that the caller runs on, or NULL for the thread's own
 * @function: switches to another stack, as swapcontext() does, and returns once it is resumed
 * @argument: passed to @function
 *
 * While @function runs, the caller's registers and frames and @argument are scanned, and not the
 * frames of @function or the unused part of the stack. A stack that is left in any other way is
 * scanned whole.
 *
 * Return: 0; or -1 with EINVAL, and no call, if @function is null or the caller is not on @current.
 */
int karena_gc_switch_stack(struct karena_gc_stack *current, void (*function)(void *argument),
			   void *argument);

/**
 * karena_gc_call_blocking() - call a function that no collection interrupts
 * @function: the function
 * @argument: passed to @function
 *
 * @function must not call the collector, read or write a pointer to a collected block other than
 * those that its caller keeps, or leave by longjmp() or an exception.
 *
 * Return: The result of @function.
 */
void *karena_gc_call_blocking(void *(*function)(void *argument), void *argument);

/**
 * enum karena_gc_order - when a finalizer runs
 * @KARENA_GC_UNORDERED: As soon as the block is unreachable. What it points to may be finalized
 *	first.
 * @KARENA_GC_ORDERED: Before the finalizers of all that the block reaches. In a cycle, that is
 *	never.
 * @KARENA_GC_ORDERED_IGNORING_SELF: As KARENA_GC_ORDERED, but the block's pointers to itself are no
 *	cycle.
 * @KARENA_GC_ORDERED_AFTER_UNORDERED: As KARENA_GC_ORDERED, and after each unordered finalizer
 *	whose block reaches this one. Since 0.2.
 */
enum karena_gc_order {
	KARENA_GC_UNORDERED,
	KARENA_GC_ORDERED,
	KARENA_GC_ORDERED_IGNORING_SELF,
	KARENA_GC_ORDERED_AFTER_UNORDERED
};

/**
 * struct karena_gc_finalizer - a function to call for an unreachable block
 * @function: NULL for none
 * @data: a root until @function has run, so it should not lead to the block
 * @order: when @function runs
 */
struct karena_gc_finalizer {
	void (*function)(void *block, void *data);
	void *data;
	enum karena_gc_order order;
};

/**
 * karena_gc_set_finalizer() - call a function once, after a collection finds a block unreachable
 * @block: the block
 * @finalizer: the new finalizer, or NULL to remove the present one
 * @old: receives the previous finalizer, unless it is NULL
 *
 * The block and all that it reaches are intact when the function runs, and it may allocate or
 * revive them.
 *
 * Return: 0, or -1 with EINVAL or ENOMEM.
 */
int karena_gc_set_finalizer(void *block, const struct karena_gc_finalizer *finalizer,
			    struct karena_gc_finalizer *old);

/**
 * karena_gc_defer_finalizers() - choose when finalizers run
 * @defer: true to leave them to karena_gc_run_finalizers()
 *
 * By default they run in the thread that collected, within its call. A program that allocates while
 * it holds a lock that they need should defer them.
 */
void karena_gc_defer_finalizers(bool defer);

/**
 * karena_gc_run_finalizers() - run the finalizers that are due
 *
 * Return: How many ran.
 */
size_t karena_gc_run_finalizers(void);

/**
 * karena_gc_weak_new() - create a weak reference
 * @address: an address in a block
 *
 * The reference is itself a collected block.
 *
 * Return: The reference, or NULL with EINVAL or ENOMEM.
 */
struct karena_gc_weak *karena_gc_weak_new(void *address);

/**
 * karena_gc_weak_get() - read a weak reference
 * @weak: the result of karena_gc_weak_new()
 *
 * Return: Its address, or NULL once a collection has found the block unreachable, which is before
 * any finalizer runs.
 */
void *karena_gc_weak_get(const struct karena_gc_weak *weak);

/**
 * karena_gc_add_link() - clear a word when a block becomes unreachable
 * @link: the word, which should not be scanned
 * @address: an address in the block
 *
 * Remove @link before freeing the memory that it is in. A collection that frees that memory removes
 * it.
 *
 * Return: 1 if it replaced a link, else 0; or -1 with EINVAL or ENOMEM.
 */
int karena_gc_add_link(void **link, const void *address);

/**
 * karena_gc_remove_link() - undo karena_gc_add_link()
 * @link: the word
 *
 * Return: 0, or -1 with ENOENT.
 */
int karena_gc_remove_link(void **link);

/**
 * struct karena_gc_stats - the collector's statistics
 * @collections: the number of collections
 * @failed_collections: those that were abandoned, with nothing freed
 * @heap_bytes: in the collector's slabs and large blocks
 * @live_bytes: found by the last collection
 * @allocated_bytes: since the last collection, less what was freed early
 * @total_allocated_bytes: since the start
 * @total_pause_ns: the time for which threads were stopped
 * @longest_pause_ns: the longest part of that
 * @due_finalizers: those that wait to run
 * @reserved: for later versions
 */
struct karena_gc_stats {
	uint64_t collections;
	uint64_t failed_collections;
	uint64_t heap_bytes;
	uint64_t live_bytes;
	uint64_t allocated_bytes;
	uint64_t total_allocated_bytes;
	uint64_t total_pause_ns;
	uint64_t longest_pause_ns;
	uint64_t due_finalizers;
	uint64_t reserved[7];
};

/**
 * karena_gc_stats() - get the collector's statistics
 * @stats: receives them
 *
 * Return: 0, or -1 with EINVAL if @stats is null.
 */
int karena_gc_stats(struct karena_gc_stats *stats);

/**
 * karena_gc_set_heap_limit() - limit the collector's heap
 * @size: the limit of heap_bytes, or 0 for none
 *
 * An allocation fails, after a collection, rather than exceed @size.
 */
void karena_gc_set_heap_limit(size_t size);

/**
 * karena_gc_set_parallel() - allow or forbid parallel marking
 * @parallel: whether marking may start threads on the other cores, as it does by default
 */
void karena_gc_set_parallel(bool parallel);

/**
 * karena_gc_set_warning_handler() - redirect the collector's warnings
 * @handler: receives each as a line without its newline; NULL restores standard error
 */
void karena_gc_set_warning_handler(void (*handler)(const char *message));

/**
 * karena_gc_set_oom_handler() - handle failed allocations
 * @handler: its result is that of the allocation; NULL removes it
 */
void karena_gc_set_oom_handler(void *(*handler)(size_t size));

/**
 * karena_gc_get_private_interface() - for libkarena-gc.so alone
 * @version: the caller's KARENA_VERSION
 *
 * Return: An interface that changes with each release, or NULL unless @version is the library's.
 */
const void *karena_gc_get_private_interface(const char *version);

#ifdef __cplusplus
}
#endif

#endif /* KARENA_GC_H */
