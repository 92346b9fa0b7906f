/* SPDX-License-Identifier: MIT */
/*
 * The checked blocks of one explicit heap. Each has a payload in the heap, so limits and placement
 * still apply, and a record out of band.
 *
 *	with redzones	the payload is | redzone | the program's bytes | redzone |
 *	guarded		the block is in check/guard.h, and the payload only reserves its size
 *
 * A freed block with redzones keeps its payload while it is in the heap's quarantine. A payload
 * without a record is a plain block. The caller holds the heap's lock, and unless noted has
 * in_debug_runtime set and holds the checked_heap's lock as its outer lock.
 */
#ifndef KARENA_DEBUG_CHECK_CHECKED_HEAP_H
#define KARENA_DEBUG_CHECK_CHECKED_HEAP_H

#include "base/map.h"
#include "debug/backtrace/capture.h"
#include "debug/check/misuse.h"
#include "heap/hooks.h"

/* It starts zeroed, but for its first two fields. */
struct checked_heap {
	struct karena_heap *heap;
	bool checks_all; /* every block has a record; otherwise only the guarded ones */
	struct lock lock; /* excludes checked_heap_find_corruption() in other threads */
	struct map blocks; /* from a payload to its record */
	struct list live, quarantined; /* oldest first */
	size_t quarantined_bytes;
};

/* @name is the program's call, for the heap's own error messages. */
void *checked_heap_alloc(struct checked_heap *checked, struct request request, size_t align,
			 bool should_guard, const struct call_site *call);
void *checked_heap_realloc(struct checked_heap *checked, void *block, size_t bytes,
			   const char *name, const struct call_site *call);
void checked_heap_free(struct checked_heap *checked, void *block, const char *name,
		       const struct call_site *call);

/* Frees every live block that has a record. */
void checked_heap_free_all(struct checked_heap *checked, const struct call_site *call);
/* Checks and releases every quarantined block. */
void checked_heap_flush(struct checked_heap *checked, const struct call_site *call);
/* Frees all records, and does not access the heap's memory. No block may be guarded. */
void checked_heap_discard(struct checked_heap *checked);

/* Returns the first corruption, or kind MISUSE_NONE. It needs only the checked_heap's lock. */
struct misuse checked_heap_find_corruption(const struct checked_heap *checked);

/* These need only the heap's lock. The first is false if the heap itself can handle @block. */
bool checked_heap_intercepts(const struct checked_heap *checked, const void *block);
void checked_heap_translate(const struct checked_heap *checked, struct karena_block *view);
char *checked_heap_find_guarded(const struct checked_heap *checked, const void *address);

/* Returns the heap of the live guarded block at @address, or NULL. It needs no lock. */
struct karena_heap *guarded_block_get_heap(const void *address);

#endif /* KARENA_DEBUG_CHECK_CHECKED_HEAP_H */
