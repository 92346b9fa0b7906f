/* SPDX-License-Identifier: MIT */
/*
 * The list policies of explicit heaps, on the blocks of core/tlsf.h. The program can write to
 * these blocks, so the words of a free one are encoded and checked.
 *
 * Two free blocks touch only if one is pending. With FIT_BY_SIZE every call takes constant time.
 */
#ifndef KARENA_HEAP_FIT_H
#define KARENA_HEAP_FIT_H

#include "heap/fit_words.h"

#define FIT_TAG_PENDING 4UL /* free, and not yet merged with its neighbours */
#define FIT_TAG_CACHED \
	8UL /* freed by the program, but still allocated to the policy: see cache.h */

enum fit_order {
	FIT_BY_SIZE,
	FIT_LIFO,
	FIT_BY_ADDRESS,
	FIT_UNLISTED,
};

/* For the orders with one list. */
enum fit_search {
	FIT_FIRST,
	FIT_NEXT,
	FIT_BEST,
};

/* A region whose closing tag moves: up by fit_bump(), and down by fit_retract(). */
struct fit_region {
	struct tlsf_block *first, *top;
	struct fit_region *next;
};

/* The parameters, and the state that only they need. */
struct fit_policy {
	u8 order, search;
	bool deferred; /* fit_free() merges nothing */
	size_t largest_bound; /* a search for a larger block would fail, even after merging */
	size_t free_bytes;
	size_t pending_blocks;
	struct tlsf_block *cursor; /* one list: the block before its last change */
	struct tlsf_block *rover; /* where next fit starts */
	struct fit_region *regions; /* kept by the owner, in address order */
};

/* Empty when zeroed. A policy with one list keeps it in bin 0. */
struct fit {
	struct fit_policy policy;
	struct tlsf tlsf;
};

/* @bytes and @align are at most TLSF_MAX_BYTES / 2. Changes nothing. */
struct tlsf_fit fit_find(const struct fit *fit, size_t bytes, size_t align);
void fit_carve(struct fit *fit, struct tlsf_fit place, size_t bytes);

/* Gives the free block that the payload has become part of. */
struct tlsf_block *fit_free(struct fit *fit, void *payload);

/* The most that the payload could hold without moving. */
size_t fit_room(const void *payload);
/* @bytes is at most fit_room(). Gives the free block that now follows, or NULL. */
struct tlsf_block *fit_resize(struct fit *fit, void *payload, size_t bytes);

/* Takes @block, which is free and the last of @region, out of it. */
void fit_retract(struct fit *fit, struct fit_region *region, struct tlsf_block *block);

/* Puts the pending blocks in use again, to be freed in earnest. Gives them chained by @next. */
struct tlsf_block *fit_take_pending(struct fit *fit);

/* Lowers @largest_bound, which only rises otherwise. No block is pending. */
void fit_update_largest_bound(struct fit *fit);

/* Forgets every free block. */
void fit_clear(struct fit *fit);

/* The block after @block, which may be region->top. Aborts if the tag leads elsewhere. */
struct tlsf_block *fit_step(const struct fit_region *region, const struct tlsf_block *block);

/* Names the first broken invariant, or gives NULL. It follows no word that it has not checked. */
const char *fit_check(const struct fit *fit);

FAST_PATH unsigned int get_list_index(const struct fit_policy *policy, size_t bytes)
{
	return policy->order == FIT_BY_SIZE ? tlsf_bin_of(bytes) : 0;
}

static inline bool fit_tag_is_sane(const struct fit_region *region, const struct tlsf_block *block)
{
	size_t bytes = tlsf_block_bytes(block);

	return bytes >= TLSF_MIN_BYTES && bytes <= (size_t)((char *)region->top - (char *)block);
}

/* Makes a block of @bytes at the top of a region whose last block is in use. */
static inline char *fit_bump(struct fit_region *region, size_t bytes)
{
	struct tlsf_block *block = region->top, *top = (struct tlsf_block *)((char *)block + bytes);

	region->top = top;
	block->tag = bytes;
	top->tag = 0;
	return tlsf_payload_of(block);
}

/* Adds @bytes to the last block of a region, which is in use. */
static inline void fit_extend(struct fit_region *region, struct tlsf_block *block, size_t bytes)
{
	block->tag += bytes;
	region->top = tlsf_block_after(block);
	region->top->tag = 0;
}

#endif /* KARENA_HEAP_FIT_H */
