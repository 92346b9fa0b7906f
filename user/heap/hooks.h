/* SPDX-License-Identifier: MIT */
/*
 * Lets a higher layer intercept the calls on a heap. libkarena's debug modes do so.
 *
 * A hooked heap has HEAP_HOOKED, which sends its calls down the paths of a shared heap, so the
 * lockless paths test nothing more. Hooks run under the heap's lock, and reach the heap itself
 * through the *_locked functions. A payload is a block as the heap sees it. The block that the
 * program sees may be part of a payload, or be located elsewhere.
 */
#ifndef KARENA_HEAP_HOOKS_H
#define KARENA_HEAP_HOOKS_H

#include "heap/heap.h"

/* A call from the program. Two words, so that it is passed in registers. */
struct heap_call {
	const char *name; /* for error messages */
	uintptr_t caller; /* the return address in the program */
};

/* Use these in an exported function, or in one that is always inlined into it. */
#define HEAP_CALLER ((uintptr_t)__builtin_return_address(0))
#define HEAP_CALL(name) ((struct heap_call){ name, HEAP_CALLER })

struct heap_hooks {
	/* Returns the heap's hook_state, or NULL to leave it unhooked. @is_new: it has no block. */
	void *(*attach)(struct karena_heap *heap, bool is_new);
	/* Before the heap is destroyed. */
	void (*detach)(struct karena_heap *heap, uintptr_t caller);

	/* These replace the heap's own operations, and preserve errno. */
	void *(*alloc)(struct karena_heap *heap, struct request request, size_t align,
		       uintptr_t caller);
	void *(*realloc)(struct karena_heap *heap, void *block, size_t bytes,
			 struct heap_call call);
	void (*free)(struct karena_heap *heap, void *block, struct heap_call call);
	/* Returns false if the heap must still drop its payloads. */
	bool (*reset)(struct karena_heap *heap, uintptr_t caller);

	/* Frees the payloads of the blocks that the program has freed. */
	void (*flush)(struct karena_heap *heap, uintptr_t caller);
	/* Turns @view of a live payload into that of its block. */
	void (*translate)(const struct karena_heap *heap, struct karena_block *view);
	/* Returns the payload for a block that is located outside the heap, or NULL. */
	char *(*find_external)(const struct karena_heap *heap, const void *address);
};

/* NULL until a higher layer sets it, at any time and for good. */
extern HIDDEN const struct heap_hooks *heap_hooks;

static inline bool heap_is_hooked(const struct karena_heap *heap)
{
	return load_relaxed(&heap->flags) & HEAP_HOOKED;
}

COLD void heap_attach_hooks_locked(struct karena_heap *heap, bool is_new);
/* For a hook that has freed the hook_state. */
void heap_remove_hooks_locked(struct karena_heap *heap);

/* A heap that is older than the hooks gets them on a slow path. */
static inline void heap_poll_hooks_locked(struct karena_heap *heap, bool is_new)
{
	if (unlikely(load_acquire(&heap_hooks)) && !heap_is_hooked(heap))
		heap_attach_hooks_locked(heap, is_new);
}

/* Returns the hooked heap whose extent free() finds at @address, or NULL. */
struct karena_heap *heap_find_hooked(const void *address);

#endif /* KARENA_HEAP_HOOKS_H */
