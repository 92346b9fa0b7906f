// SPDX-License-Identifier: MIT
#include "heap/fit.h"

#include <string.h>

/* The block after which @block joins the one list, or NULL for its head. */
static NOINLINE struct tlsf_block *find_predecessor(struct fit *fit, struct tlsf_block *block)
{
	struct fit_policy *policy = &fit->policy;
	struct tlsf_block *prev = policy->cursor, *next;

	policy->cursor = block;
	if (policy->order == FIT_LIFO)
		return prev;
	/* A block that was split or merged goes back where it was, with no search. */
	if (prev > block)
		prev = NULL;
	for (next = prev ? get_link(prev, next) : fit->tlsf.bins[0]; next && next < block;
	     next = get_link(next, next))
		prev = next;
	return prev;
}

FAST_PATH void link_block(struct fit *fit, struct tlsf_block *block, unsigned int bin,
			  struct tlsf_block *prev)
{
	struct tlsf_block *next = prev ? get_link(prev, next) : fit->tlsf.bins[bin];

	/* Writing its link would encode whatever its tag now says. */
	if (next && get_link(next, prev) != prev)
		die_of_corruption(next);
	set_link(block, prev, prev);
	set_link(block, next, next);
	if (next)
		set_link(next, prev, block);
	if (prev)
		set_link(prev, next, block);
	else
		fit->tlsf.bins[bin] = block;
	tlsf_set_bin_bit(&fit->tlsf, bin);
}

/* Everything but the links of a new free block, whose tag has @flags too. */
FAST_PATH void mark_free(struct fit_policy *policy, struct tlsf_block *block, size_t bytes,
			 size_t flags)
{
	struct tlsf_block *after = tlsf_block_at(block, bytes);

	block->tag = bytes | TLSF_TAG_FREE | flags;
	policy->largest_bound = max_size(policy->largest_bound, flags ? SIZE_MAX : bytes);
	policy->free_bytes += bytes;
	encode_link(tlsf_word_before(after), 0, bytes);
	after->tag |= TLSF_TAG_PREV_FREE;
}

FAST_PATH void insert_by_size(struct tlsf *tlsf, struct tlsf_block *block, size_t bytes)
{
	struct fit *fit = container_of(tlsf, struct fit, tlsf);

	mark_free(&fit->policy, block, bytes, 0);
	link_block(fit, block, tlsf_bin_of(bytes), NULL);
}

static void insert_block(struct tlsf *tlsf, struct tlsf_block *block, size_t bytes)
{
	struct fit *fit = container_of(tlsf, struct fit, tlsf);
	struct fit_policy *policy = &fit->policy;

	policy->pending_blocks += policy->deferred;
	mark_free(policy, block, bytes,
		  policy->deferred ? FIT_TAG_PENDING | (block->tag & TLSF_TAG_PREV_FREE) : 0);
	if (policy->order == FIT_BY_SIZE)
		return link_block(fit, block, tlsf_bin_of(bytes), NULL);
	if (policy->order != FIT_UNLISTED)
		return link_block(fit, block, 0, find_predecessor(fit, block));
	set_link(block, prev, NULL);
	set_link(block, next, NULL);
}

/* Checks the closing size of a block that is no longer free, and returns it. */
FAST_PATH size_t unmark_free(struct fit_policy *policy, const struct tlsf_block *block)
{
	size_t bytes = tlsf_block_bytes(block);

	if (unlikely(decode_link(tlsf_word_before(tlsf_block_at(block, bytes)), 0) != bytes))
		die_of_corruption(block);
	policy->free_bytes -= bytes;
	return bytes;
}

/* It first checks that @prev and @next link to @block. */
FAST_PATH void unlink_block(struct tlsf *tlsf, struct tlsf_block *block, unsigned int bin,
			    struct tlsf_block *prev, struct tlsf_block *next)
{
	if (unlikely((prev ? get_link(prev, next) : tlsf->bins[bin]) != block ||
		     (next && get_link(next, prev) != block)))
		die_of_corruption(block);
	if (next)
		set_link(next, prev, prev);
	if (prev)
		set_link(prev, next, next);
	else
		tlsf->bins[bin] = next;
	if (!prev && !next)
		tlsf_clear_bin_bit(tlsf, bin);
}

FAST_PATH size_t remove_by_size(struct tlsf *tlsf, struct tlsf_block *block)
{
	struct tlsf_block *prev = get_link(block, prev), *next = get_link(block, next);
	size_t bytes = unmark_free(&container_of(tlsf, struct fit, tlsf)->policy, block);

	unlink_block(tlsf, block, tlsf_bin_of(bytes % TLSF_MAX_BYTES), prev, next);
	return bytes;
}

static size_t remove_block(struct tlsf *tlsf, struct tlsf_block *block)
{
	struct fit_policy *policy = &container_of(tlsf, struct fit, tlsf)->policy;
	struct tlsf_block *prev = get_link(block, prev), *next = get_link(block, next);
	size_t bytes = unmark_free(policy, block);

	policy->pending_blocks -= !!(block->tag & FIT_TAG_PENDING);
	policy->cursor = prev;
	if (policy->rover == block)
		policy->rover = next;
	if (policy->order != FIT_UNLISTED)
		unlink_block(tlsf, block, get_list_index(policy, bytes % TLSF_MAX_BYTES), prev,
			     next);
	return bytes;
}

FAST_PATH struct tlsf_block *get_next(const struct tlsf_block *block)
{
	return get_link(block, next);
}

FAST_PATH struct tlsf_block *get_free_before(const struct tlsf_block *block)
{
	struct tlsf_block *before =
		tlsf_block_at(block, -decode_link_or_die(tlsf_word_before(block), 0));

	if (unlikely(!tlsf_is_free(before)))
		die_of_corruption(before);
	return before;
}

static const struct tlsf_ops ops = { insert_block, remove_block, get_next, get_free_before };
/* The default policy has an inlined copy of the algorithms, with no tests for the others. */
static const struct tlsf_ops default_ops = { insert_by_size, remove_by_size, get_next,
					     get_free_before };

/* merge_pending() clears @deferred only once no block is pending. */
FAST_PATH bool is_default_policy(const struct fit_policy *policy)
{
	return likely(policy->order == FIT_BY_SIZE && !policy->deferred);
}

/* From @block up to, but not including, @end. */
static NOINLINE struct tlsf_block *search_list(const struct fit_policy *policy,
					       struct tlsf_block *block,
					       const struct tlsf_block *end, size_t block_bytes,
					       size_t align)
{
	struct tlsf_block *best = NULL;

	for (struct tlsf_block *next; block && block != end; block = next) {
		next = get_link(block, next);
		if (!tlsf_block_fits(block, block_bytes, align))
			continue;
		if (policy->search != FIT_BEST || tlsf_block_bytes(block) == block_bytes)
			return block;
		if (!best || tlsf_block_bytes(block) < tlsf_block_bytes(best))
			best = block;
	}
	return best;
}

struct tlsf_block *fit_step(const struct fit_region *region, const struct tlsf_block *block)
{
	if (unlikely(!fit_tag_is_sane(region, block)))
		die("corrupted tag at %p", (const void *)block);
	return tlsf_block_after(block);
}

static NOINLINE struct tlsf_block *search_tags(const struct fit_policy *policy, size_t block_bytes,
					       size_t align)
{
	for (const struct fit_region *region = policy->regions; region; region = region->next) {
		for (struct tlsf_block *block = region->first, *next; block != region->top;
		     block = next) {
			next = fit_step(region, block);
			if (tlsf_is_free(block) && tlsf_block_fits(block, block_bytes, align))
				return block;
		}
	}
	return NULL;
}

static struct tlsf_block *search_by_policy(const struct fit *fit, size_t block_bytes, size_t align)
{
	const struct fit_policy *policy = &fit->policy;
	struct tlsf_block *block;

	if (policy->free_bytes < block_bytes)
		return NULL;
	if (policy->order == FIT_BY_SIZE)
		return likely(align == TLSF_ALIGN) ?
			       tlsf_locate_free(&ops, &fit->tlsf, block_bytes, TLSF_ALIGN) :
			       tlsf_locate_free(&ops, &fit->tlsf, block_bytes, align);
	if (policy->order == FIT_UNLISTED)
		return search_tags(policy, block_bytes, align);
	block = search_list(policy, policy->rover, NULL, block_bytes, align);
	return block ? block :
		       search_list(policy, fit->tlsf.bins[0], policy->rover, block_bytes, align);
}

struct tlsf_fit fit_find(const struct fit *fit, size_t bytes, size_t align)
{
	struct tlsf_block *block = search_by_policy(fit, tlsf_bytes_for(bytes), align);

	return (struct tlsf_fit){ block, block ? tlsf_aligned_payload(block, align) : NULL };
}

void fit_carve(struct fit *fit, struct tlsf_fit place, size_t bytes)
{
	struct tlsf_block *rest;

	if (is_default_policy(&fit->policy))
		return (void)tlsf_carve(&default_ops, &fit->tlsf, place, bytes);
	/* Removing the rover moves it on. */
	if (fit->policy.search == FIT_NEXT)
		fit->policy.rover = place.block;
	rest = tlsf_carve(&ops, &fit->tlsf, place, bytes);
	if (fit->policy.search == FIT_NEXT && rest)
		fit->policy.rover = rest;
}

/* What is left of a split block keeps its position in a LIFO list, but a freed one comes first. */
FAST_PATH void reset_lifo_cursor(struct fit_policy *policy)
{
	if (policy->order == FIT_LIFO)
		policy->cursor = NULL;
}

struct tlsf_block *fit_free(struct fit *fit, void *payload)
{
	struct tlsf_block *block = tlsf_block_of(payload);
	size_t bytes;

	if (is_default_policy(&fit->policy)) {
		bytes = tlsf_merge(&default_ops, &fit->tlsf, &block);
		insert_by_size(&fit->tlsf, block, bytes);
		return block;
	}
	bytes = fit->policy.deferred ? tlsf_block_bytes(block) :
				       tlsf_merge(&ops, &fit->tlsf, &block);
	reset_lifo_cursor(&fit->policy);
	insert_block(&fit->tlsf, block, bytes);
	return block;
}

size_t fit_room(const void *payload)
{
	const struct tlsf_block *after = tlsf_block_after(tlsf_block_of(payload));

	if (tlsf_is_free(after))
		(void)get_link(after, next);
	return tlsf_get_max_usable(payload);
}

struct tlsf_block *fit_resize(struct fit *fit, void *payload, size_t bytes)
{
	struct tlsf_block *block = tlsf_block_of(payload);
	size_t merged_bytes = tlsf_merge_next(&ops, &fit->tlsf, block);

	reset_lifo_cursor(&fit->policy);
	return tlsf_split(&ops, &fit->tlsf, block, merged_bytes, tlsf_bytes_for(bytes));
}

void fit_retract(struct fit *fit, struct fit_region *region, struct tlsf_block *block)
{
	remove_block(&fit->tlsf, block);
	block->tag = 0;
	region->top = block;
}

/* Appends @block to a chain if it is pending. Returns the new end of the chain. */
static uintptr_t *take_if_pending(struct fit *fit, struct tlsf_block *block, uintptr_t *end)
{
	if (!(block->tag & FIT_TAG_PENDING))
		return end;
	remove_block(&fit->tlsf, block);
	block->tag &= ~(TLSF_TAG_FREE | FIT_TAG_PENDING);
	tlsf_block_after(block)->tag &= ~TLSF_TAG_PREV_FREE;
	*end = (uintptr_t)block;
	return &block->next;
}

static uintptr_t *take_listed_pending(struct fit *fit, uintptr_t *end)
{
	const struct fit_policy *policy = &fit->policy;

	for (unsigned int bin = tlsf_find_bin(&fit->tlsf, 0);
	     bin != TLSF_BIN_COUNT && policy->pending_blocks;
	     bin = tlsf_find_bin(&fit->tlsf, bin + 1)) {
		for (struct tlsf_block *block = fit->tlsf.bins[bin], *next; block; block = next) {
			/* A bin has its pending blocks first, so the others cost nothing. */
			if (policy->order == FIT_BY_SIZE && !(block->tag & FIT_TAG_PENDING))
				break;
			next = get_link(block, next);
			end = take_if_pending(fit, block, end);
		}
	}
	return end;
}

static uintptr_t *take_unlisted_pending(struct fit *fit, uintptr_t *end)
{
	for (const struct fit_region *region = fit->policy.regions; region; region = region->next)
		for (struct tlsf_block *block = region->first; block != region->top;
		     block = fit_step(region, block))
			end = take_if_pending(fit, block, end);
	return end;
}

struct tlsf_block *fit_take_pending(struct fit *fit)
{
	uintptr_t first;

	if (fit->policy.order == FIT_UNLISTED)
		*take_unlisted_pending(fit, &first) = 0;
	else
		*take_listed_pending(fit, &first) = 0;
	return (struct tlsf_block *)first;
}

static size_t get_largest_bound(const struct fit *fit)
{
	unsigned int fl, sl;

	if (fit->policy.order != FIT_BY_SIZE || !fit->tlsf.fl_bitmap)
		return fit->policy.free_bytes;
	fl = highest_bit(fit->tlsf.fl_bitmap);
	sl = highest_bit(fit->tlsf.sl_bitmap[fl]);
	return fl ? ((TLSF_SL_COUNT + sl + 1UL) * TLSF_ALIGN << (fl - 1)) - TLSF_ALIGN :
		    sl * TLSF_ALIGN;
}

void fit_update_largest_bound(struct fit *fit)
{
	fit->policy.largest_bound = min_size(fit->policy.largest_bound, get_largest_bound(fit));
}

void fit_clear(struct fit *fit)
{
	struct fit_policy *policy = &fit->policy;

	for (; fit->tlsf.fl_bitmap; fit->tlsf.fl_bitmap &= fit->tlsf.fl_bitmap - 1) {
		size_t fl = lowest_bit(fit->tlsf.fl_bitmap);

		fit->tlsf.sl_bitmap[fl] = 0;
		memset(&fit->tlsf.bins[fl * TLSF_SL_COUNT], 0,
		       TLSF_SL_COUNT * sizeof(struct tlsf_block *));
	}
	policy->largest_bound = policy->free_bytes = policy->pending_blocks = 0;
	policy->cursor = policy->rover = NULL;
}
