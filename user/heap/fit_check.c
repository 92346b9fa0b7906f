// SPDX-License-Identifier: MIT
/* Checks the invariants of a policy's blocks: first each region by its tags, then each list. */
#include "heap/fit.h"

struct totals {
	size_t bytes, largest_bytes, pending_blocks;
};

static bool has_valid_links(const struct tlsf_block *block)
{
	size_t bytes = tlsf_block_bytes(block);

	return !((decode_link(&block->next, bytes) | decode_link(&block->prev, bytes)) &
		 INVALID_LINK_BITS) &&
	       decode_link(tlsf_word_before(tlsf_block_after(block)), 0) == bytes;
}

static const char *check_region(const struct fit_region *region, struct totals *totals)
{
	size_t last_tag = 0;

	for (const struct tlsf_block *block = region->first;; block = tlsf_block_after(block)) {
		if (!(block->tag & TLSF_TAG_PREV_FREE) != !(last_tag & TLSF_TAG_FREE))
			return "a tag is wrong about the block before it";
		if (block == region->top)
			return block->tag & ~TLSF_TAG_PREV_FREE ? "the closing tag is overwritten" :
								  NULL;
		if (!fit_tag_is_sane(region, block))
			return "a tag holds an impossible size";
		if (tlsf_is_free(block)) {
			if (!has_valid_links(block))
				return "a free block is overwritten";
			if (last_tag & TLSF_TAG_FREE &&
			    !((last_tag | block->tag) & FIT_TAG_PENDING))
				return "two free blocks are not merged";
			totals->bytes += tlsf_block_bytes(block);
			totals->largest_bytes =
				max_size(totals->largest_bytes, tlsf_block_bytes(block));
		}
		totals->pending_blocks += !!(block->tag & FIT_TAG_PENDING);
		last_tag = block->tag;
	}
}

static bool is_free_block(const struct fit_policy *policy, const struct tlsf_block *block)
{
	for (const struct fit_region *region = policy->regions; region; region = region->next)
		if (block >= region->first && block < region->top)
			return tlsf_is_free(block) && fit_tag_is_sane(region, block) &&
			       has_valid_links(block);
	return false;
}

/* A list whose every prev is right has no cycle. */
static const char *check_list(const struct fit *fit, unsigned int bin, size_t *listed_bytes)
{
	const struct fit_policy *policy = &fit->policy;
	const struct tlsf_block *block = fit->tlsf.bins[bin], *prev = NULL;

	if (!tlsf_bin_bits_are_valid(&fit->tlsf, bin))
		return "the map of lists is wrong";
	for (; block; prev = block, block = get_link(block, next)) {
		if (!is_free_block(policy, block) || get_link(block, prev) != prev)
			return "a list is broken";
		if (get_list_index(policy, tlsf_block_bytes(block)) != bin ||
		    (policy->order == FIT_BY_ADDRESS && block < prev))
			return "a list is out of order";
		*listed_bytes += tlsf_block_bytes(block);
	}
	return NULL;
}

const char *fit_check(const struct fit *fit)
{
	const struct fit_policy *policy = &fit->policy;
	struct totals totals = { 0 };
	const char *fault = NULL;
	size_t listed_bytes = 0;

	for (const struct fit_region *region = policy->regions; region && !fault;
	     region = region->next)
		fault = check_region(region, &totals);
	for (unsigned int bin = 0; bin < TLSF_BIN_COUNT && !fault; bin++)
		fault = check_list(fit, bin, &listed_bytes);
	if (fault)
		return fault;
	if (totals.bytes != policy->free_bytes || totals.pending_blocks != policy->pending_blocks ||
	    totals.largest_bytes > policy->largest_bound)
		return "the count of free blocks is wrong";
	if (policy->order != FIT_UNLISTED && listed_bytes != totals.bytes)
		return "a free block is on no list";
	return NULL;
}
