/* SPDX-License-Identifier: MIT */
/**
 * DOC: Scratch space
 *
 * Scratch space: like alloca(), but on a stack of the thread's own that grows on the
 * heap, and so cannot overflow.
 *
 * Not for signal handlers. A coroutine must release what it took before it yields. Since 0.1.
 */
#ifndef KARENA_SCRATCH_H
#define KARENA_SCRATCH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KARENA_SCRATCH_ALIGN 16

/* For the inline calls below alone: the chunk that the thread is using. */
struct karena_scratch_chunk {
	char *start, *top, *end;
};

extern __thread struct karena_scratch_chunk karena_scratch_current
	__attribute__((tls_model("initial-exec")));

/**
 * karena_scratch_alloc_slow() - for karena_scratch_alloc() alone
 * @bytes: a size that the thread's chunk cannot hold
 *
 * Return: The result of that call.
 */
void *karena_scratch_alloc_slow(size_t bytes) __attribute__((cold));

/**
 * karena_scratch_release_slow() - for karena_scratch_release() alone
 * @mark: a mark that is outside the thread's chunk
 */
void karena_scratch_release_slow(void *mark) __attribute__((cold));

/**
 * karena_scratch_mark() - get the top of the thread's scratch stack
 *
 * Return: A mark for karena_scratch_release().
 */
static inline void *karena_scratch_mark(void)
{
	return karena_scratch_current.top;
}

/**
 * karena_scratch_alloc() - allocate scratch space
 * @bytes: its size
 *
 * Return: A block that is aligned to KARENA_SCRATCH_ALIGN, or NULL with ENOMEM.
 */
__attribute__((malloc, alloc_size(1))) static inline void *karena_scratch_alloc(size_t bytes)
{
	char *block = karena_scratch_current.top;
	size_t rounded = (bytes + KARENA_SCRATCH_ALIGN - 1) & ~(size_t)(KARENA_SCRATCH_ALIGN - 1);

	/* The first test rules out overflow; a known bound on @bytes removes it. */
	if (bytes > ~(size_t)0 / 2 ||
	    (uintptr_t)block + rounded >= (uintptr_t)karena_scratch_current.end)
		return karena_scratch_alloc_slow(bytes);
	/* Without a chunk, top and end are both NULL. So the caller need not test @block here. */
	if (!block)
		__builtin_unreachable();
	karena_scratch_current.top = block + rounded;
	return block;
}

/**
 * karena_scratch_release() - free all that the thread has allocated since a mark
 * @mark: a result of karena_scratch_mark()
 *
 * Later marks become invalid. It aborts on another thread's mark, and on one above the top.
 */
static inline void karena_scratch_release(void *mark)
{
	if (__builtin_expect((uintptr_t)mark >= (uintptr_t)karena_scratch_current.start &&
				     (uintptr_t)mark <= (uintptr_t)karena_scratch_current.top,
			     1))
		karena_scratch_current.top = (char *)mark;
	else
		karena_scratch_release_slow(mark);
}

static inline void karena_scratch_end_scope(void *const *mark)
{
	karena_scratch_release(*mark);
}

#define KARENA_SCRATCH_JOIN(a, b) a##b
#define KARENA_SCRATCH_NAME(number) KARENA_SCRATCH_JOIN(karena_scratch_scope_, number)

/**
 * KARENA_SCRATCH_SCOPE - release at the end of the enclosing block
 *
 * It takes a mark, and releases that when the block is left, except by longjmp().
 *
 * Example:
 *	KARENA_SCRATCH_SCOPE;
 *	char *copy = karena_scratch_alloc(length + 1);
 */
#define KARENA_SCRATCH_SCOPE                         \
	void *const KARENA_SCRATCH_NAME(__COUNTER__) \
		__attribute__((cleanup(karena_scratch_end_scope), unused)) = karena_scratch_mark()

#ifdef __cplusplus
}
#endif

#endif /* KARENA_SCRATCH_H */
