// SPDX-License-Identifier: MIT
/*
 * The algorithms of TLSF, apart from how a free block stores its words and which list holds it.
 * Each user passes a constant struct tlsf_ops, and so compiles a copy with no indirect call.
 */
#ifndef KARENA_CORE_TLSF_INLINE_H
#define KARENA_CORE_TLSF_INLINE_H

#include "core/tlsf.h"

/* Blocks that a search tries before it moves to a bin whose every block fits. */
#define TLSF_SEARCH_BLOCKS 8

static_assert(TLSF_MIN_BYTES == sizeof(struct tlsf_block) + sizeof(size_t), "tag, links, size");
static_assert(TLSF_ALIGN * TLSF_SL_COUNT == 1 << TLSF_LINEAR_SHIFT, "the first level is exact");

struct tlsf_ops {
	/* Makes @bytes at @block a free block. */
	void (*insert)(struct tlsf *tlsf, struct tlsf_block *block, size_t bytes);
	/* Takes a free block off its list, and returns its size. */
	size_t (*remove)(struct tlsf *tlsf, struct tlsf_block *block);
	struct tlsf_block *(*get_next)(const struct tlsf_block *block);
	/* The free block that ends where @block starts. */
	struct tlsf_block *(*get_free_before)(const struct tlsf_block *block);
};

static inline struct tlsf_block *tlsf_block_at(const void *base, size_t offset)
{
	return (struct tlsf_block *)((char *)base + offset);
}

/* The last word of the block before: its size, if it is free. */
static inline uintptr_t *tlsf_word_before(const struct tlsf_block *block)
{
	return (uintptr_t *)block - 1;
}

static inline unsigned int tlsf_bin_of(size_t bytes)
{
	unsigned int top = highest_bit(bytes | 1 << TLSF_LINEAR_SHIFT);

	return (top - TLSF_LINEAR_SHIFT) * TLSF_SL_COUNT + (bytes >> (top - TLSF_SL_SHIFT));
}

FAST_PATH void tlsf_set_bin_bit(struct tlsf *tlsf, unsigned int bin)
{
	tlsf->sl_bitmap[bin / TLSF_SL_COUNT] |= 1U << bin % TLSF_SL_COUNT;
	tlsf->fl_bitmap |= 1ULL << bin / TLSF_SL_COUNT;
}

FAST_PATH void tlsf_clear_bin_bit(struct tlsf *tlsf, unsigned int bin)
{
	tlsf->sl_bitmap[bin / TLSF_SL_COUNT] &= ~(1U << bin % TLSF_SL_COUNT);
	if (!tlsf->sl_bitmap[bin / TLSF_SL_COUNT])
		tlsf->fl_bitmap &= ~(1ULL << bin / TLSF_SL_COUNT);
}

static inline bool tlsf_bin_bits_are_valid(const struct tlsf *tlsf, unsigned int bin)
{
	unsigned int level = bin / TLSF_SL_COUNT;

	return !tlsf->bins[bin] == !(tlsf->sl_bitmap[level] >> bin % TLSF_SL_COUNT & 1) &&
	       !tlsf->sl_bitmap[level] == !(tlsf->fl_bitmap >> level & 1);
}

/* The first bin from @bin on that has a block, or TLSF_BIN_COUNT. */
FAST_PATH unsigned int tlsf_find_bin(const struct tlsf *tlsf, unsigned int bin)
{
	unsigned int level = bin / TLSF_SL_COUNT;
	unsigned int sl_bits = tlsf->sl_bitmap[level] >> bin % TLSF_SL_COUNT;
	u64 fl_bits = tlsf->fl_bitmap >> level >> 1;

	if (sl_bits)
		return bin + lowest_bit(sl_bits);
	if (!fl_bits)
		return TLSF_BIN_COUNT;
	level += lowest_bit(fl_bits) + 1;
	return level * TLSF_SL_COUNT + lowest_bit(tlsf->sl_bitmap[level]);
}

FAST_PATH bool tlsf_block_fits(const struct tlsf_block *block, size_t block_bytes, size_t align)
{
	return (size_t)(tlsf_aligned_payload(block, align) - tlsf_payload_of(block)) +
		       block_bytes <=
	       tlsf_block_bytes(block);
}

/* The nearest blocks may be too small or badly aligned. */
FAST_PATH struct tlsf_block *tlsf_locate_free(const struct tlsf_ops *ops, const struct tlsf *tlsf,
					      size_t block_bytes, size_t align)
{
	size_t padding = align > TLSF_ALIGN ? align + TLSF_MIN_BYTES : 0;
	unsigned int bin = tlsf_find_bin(tlsf, tlsf_bin_of(block_bytes));
	struct tlsf_block *block = bin == TLSF_BIN_COUNT ? NULL : tlsf->bins[bin];

	for (int count = 0; block; count++) {
		struct tlsf_block *next = ops->get_next(block);

		if (tlsf_block_fits(block, block_bytes, align))
			return block;
		if (count < TLSF_SEARCH_BLOCKS && next) {
			block = next;
			continue;
		}
		bin = count < TLSF_SEARCH_BLOCKS ? bin : tlsf_bin_of(block_bytes + padding);
		bin = tlsf_find_bin(tlsf, bin + 1);
		block = bin == TLSF_BIN_COUNT ? NULL : tlsf->bins[bin];
	}
	return NULL;
}

/* Uses @used_bytes of the @bytes at @block, which no list holds. Returns the rest, if any. */
FAST_PATH struct tlsf_block *tlsf_split(const struct tlsf_ops *ops, struct tlsf *tlsf,
					struct tlsf_block *block, size_t bytes, size_t used_bytes)
{
	struct tlsf_block *rest = tlsf_block_at(block, used_bytes);

	if (bytes - used_bytes < TLSF_MIN_BYTES) {
		block->tag = bytes | (block->tag & TLSF_TAG_PREV_FREE);
		tlsf_block_at(block, bytes)->tag &= ~TLSF_TAG_PREV_FREE;
		return NULL;
	}
	block->tag = used_bytes | (block->tag & TLSF_TAG_PREV_FREE);
	rest->tag = 0;
	ops->insert(tlsf, rest, bytes - used_bytes);
	return rest;
}

/* Returns the free block that follows the new one, or NULL. */
FAST_PATH struct tlsf_block *tlsf_carve(const struct tlsf_ops *ops, struct tlsf *tlsf,
					struct tlsf_fit fit, size_t bytes)
{
	struct tlsf_block *block = tlsf_block_of(fit.payload);
	size_t gap_bytes = (char *)block - (char *)fit.block;
	size_t free_bytes = ops->remove(tlsf, fit.block);

	if (gap_bytes) {
		block->tag = 0;
		ops->insert(tlsf, fit.block, gap_bytes);
	}
	return tlsf_split(ops, tlsf, block, free_bytes - gap_bytes, tlsf_bytes_for(bytes));
}

/* The size of @block together with the free one after it, if any, which leaves its list. */
FAST_PATH size_t tlsf_merge_next(const struct tlsf_ops *ops, struct tlsf *tlsf,
				 const struct tlsf_block *block)
{
	struct tlsf_block *after = tlsf_block_after(block);

	return tlsf_block_bytes(block) + (tlsf_is_free(after) ? ops->remove(tlsf, after) : 0);
}

/* Takes both free neighbours of *@block off their lists. Returns the size of the union. */
FAST_PATH size_t tlsf_merge(const struct tlsf_ops *ops, struct tlsf *tlsf,
			    struct tlsf_block **block)
{
	size_t bytes = tlsf_merge_next(ops, tlsf, *block);

	if (!((*block)->tag & TLSF_TAG_PREV_FREE))
		return bytes;
	*block = ops->get_free_before(*block);
	return bytes + ops->remove(tlsf, *block);
}

#endif /* KARENA_CORE_TLSF_INLINE_H */
