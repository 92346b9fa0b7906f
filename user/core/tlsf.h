// SPDX-License-Identifier: MIT
/*
 * Two-level segregated fit (TLSF): blocks with boundary tags, in doubly linked lists by size,
 * with splitting and immediate coalescing. Every call takes constant time.
 *
 *	in use:	| tag | payload                       |
 *	free:	| tag | next | prev | ...      | size |
 *
 * A tag holds the size of its block, itself included, and flags. A pool of blocks ends with a
 * tag of size 0.
 *
 * This knows nothing of locks or pages. It touches only the words drawn above, so the rest of a
 * free block may be released.
 */
#ifndef KARENA_CORE_TLSF_H
#define KARENA_CORE_TLSF_H

#include "base/util.h"

#define TLSF_ALIGN 16
#define TLSF_TAG_BYTES sizeof(size_t)
#define TLSF_MIN_BYTES 32
#define TLSF_MAX_SHIFT 40
#define TLSF_MAX_BYTES ((size_t)1 << TLSF_MAX_SHIFT)

/* A first level for each power of two; the sizes in one bin differ by under 1/16. */
#define TLSF_SL_SHIFT 4
#define TLSF_SL_COUNT (1U << TLSF_SL_SHIFT)
#define TLSF_LINEAR_SHIFT 8
#define TLSF_FL_COUNT (TLSF_MAX_SHIFT - TLSF_LINEAR_SHIFT + 2)
#define TLSF_BIN_COUNT (TLSF_FL_COUNT * TLSF_SL_COUNT)

#define TLSF_TAG_FREE 1UL
#define TLSF_TAG_PREV_FREE 2UL

struct tlsf_block {
	size_t tag;
	uintptr_t next, prev; /* while free */
};

/* Empty when zeroed. A bit is set exactly when its level or bin has a block. */
struct tlsf {
	u64 fl_bitmap;
	u16 sl_bitmap[TLSF_FL_COUNT];
	struct tlsf_block *bins[TLSF_BIN_COUNT];
};

/* Where a request would go. */
struct tlsf_fit {
	struct tlsf_block *block; /* NULL if none is large enough */
	char *payload;
};

/* Adds memory in which payloads may lie; a tag goes before @start and before @end. */
void tlsf_add_pool(struct tlsf *tlsf, char *start, char *end);
/* Takes such a pool out; none of it is in use. */
void tlsf_remove_pool(struct tlsf *tlsf, char *start);

/* @bytes and @align are at most TLSF_MAX_BYTES / 2. Changes nothing. */
struct tlsf_fit tlsf_find(const struct tlsf *tlsf, size_t bytes, size_t align);
void tlsf_alloc(struct tlsf *tlsf, struct tlsf_fit fit, size_t bytes);

/* Returns the free block that the payload has become part of. */
struct tlsf_block *tlsf_free(struct tlsf *tlsf, void *payload);

/* @bytes is at most tlsf_get_max_usable(). Returns the free block that now follows, or NULL. */
struct tlsf_block *tlsf_resize(struct tlsf *tlsf, void *payload, size_t bytes);

static inline size_t tlsf_block_bytes(const struct tlsf_block *block)
{
	return align_down(block->tag, TLSF_ALIGN);
}

static inline bool tlsf_is_free(const struct tlsf_block *block)
{
	return block->tag & TLSF_TAG_FREE;
}

static inline struct tlsf_block *tlsf_block_after(const struct tlsf_block *block)
{
	return (struct tlsf_block *)((char *)block + tlsf_block_bytes(block));
}

static inline struct tlsf_block *tlsf_block_of(const void *payload)
{
	return (struct tlsf_block *)((char *)payload - TLSF_TAG_BYTES);
}

static inline char *tlsf_payload_of(const struct tlsf_block *block)
{
	return (char *)block + TLSF_TAG_BYTES;
}

static inline size_t tlsf_usable(const void *payload)
{
	return tlsf_block_bytes(tlsf_block_of(payload)) - TLSF_TAG_BYTES;
}

/* The most that the payload could hold without moving. */
static inline size_t tlsf_get_max_usable(const void *payload)
{
	const struct tlsf_block *after = tlsf_block_after(tlsf_block_of(payload));

	return tlsf_usable(payload) + (tlsf_is_free(after) ? tlsf_block_bytes(after) : 0);
}

/* @start is that of a pool. */
static inline bool tlsf_pool_is_empty(const char *start)
{
	const struct tlsf_block *block = tlsf_block_of(start);

	return tlsf_is_free(block) && !tlsf_block_bytes(tlsf_block_after(block));
}

/* The size of the block that holds a payload of @bytes. */
static inline size_t tlsf_bytes_for(size_t bytes)
{
	return max_size(align_up(bytes + TLSF_TAG_BYTES, TLSF_ALIGN), TLSF_MIN_BYTES);
}

/* The first aligned payload in @block that leaves no gap too small to be a block. */
static inline char *tlsf_aligned_payload(const struct tlsf_block *block, size_t align)
{
	char *first = tlsf_payload_of(block), *payload = ptr_align_up(first, align);

	if (__builtin_constant_p(align) && align <= TLSF_ALIGN)
		return first;
	return payload > first && payload < first + TLSF_MIN_BYTES ? payload + align : payload;
}

#endif /* KARENA_CORE_TLSF_H */
