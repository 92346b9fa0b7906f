// SPDX-License-Identifier: MIT
/* TLSF with plain links, for memory that no program can write to. */
#include "core/tlsf.h"

#include "base/assert.h"
#include "core/tlsf_inline.h"

FAST_PATH struct tlsf_block *get_next(const struct tlsf_block *block)
{
	return (struct tlsf_block *)block->next;
}

FAST_PATH struct tlsf_block *get_free_before(const struct tlsf_block *block)
{
	return tlsf_block_at(block, -*tlsf_word_before(block));
}

FAST_PATH void insert_block(struct tlsf *tlsf, struct tlsf_block *block, size_t bytes)
{
	unsigned int bin = tlsf_bin_of(bytes);
	struct tlsf_block *after = tlsf_block_at(block, bytes), *next = tlsf->bins[bin];

	*block = (struct tlsf_block){ .tag = bytes | TLSF_TAG_FREE, .next = (uintptr_t)next };
	*tlsf_word_before(after) = bytes;
	after->tag |= TLSF_TAG_PREV_FREE;
	if (next)
		next->prev = (uintptr_t)block;
	tlsf->bins[bin] = block;
	tlsf_set_bin_bit(tlsf, bin);
}

FAST_PATH size_t remove_block(struct tlsf *tlsf, struct tlsf_block *block)
{
	struct tlsf_block *next = get_next(block), *prev = (struct tlsf_block *)block->prev;
	size_t bytes = tlsf_block_bytes(block);

	ASSERT(tlsf_is_free(block) && get_free_before(tlsf_block_after(block)) == block);
	if (next)
		next->prev = block->prev;
	if (prev)
		prev->next = block->next;
	else
		tlsf->bins[tlsf_bin_of(bytes)] = next;
	if (!prev && !next)
		tlsf_clear_bin_bit(tlsf, tlsf_bin_of(bytes));
	return bytes;
}

static const struct tlsf_ops ops = { insert_block, remove_block, get_next, get_free_before };

void tlsf_add_pool(struct tlsf *tlsf, char *start, char *end)
{
	tlsf_block_of(end)->tag = 0;
	insert_block(tlsf, tlsf_block_of(start), end - start);
}

void tlsf_remove_pool(struct tlsf *tlsf, char *start)
{
	ASSERT(tlsf_pool_is_empty(start));
	remove_block(tlsf, tlsf_block_of(start));
}

struct tlsf_fit tlsf_find(const struct tlsf *tlsf, size_t bytes, size_t align)
{
	struct tlsf_block *block = tlsf_locate_free(&ops, tlsf, tlsf_bytes_for(bytes), align);

	return (struct tlsf_fit){ block, block ? tlsf_aligned_payload(block, align) : NULL };
}

void tlsf_alloc(struct tlsf *tlsf, struct tlsf_fit fit, size_t bytes)
{
	tlsf_carve(&ops, tlsf, fit, bytes);
}

struct tlsf_block *tlsf_free(struct tlsf *tlsf, void *payload)
{
	struct tlsf_block *block = tlsf_block_of(payload);
	size_t bytes;

	ASSERT(!tlsf_is_free(block));
	bytes = tlsf_merge(&ops, tlsf, &block);
	insert_block(tlsf, block, bytes);
	return block;
}

struct tlsf_block *tlsf_resize(struct tlsf *tlsf, void *payload, size_t bytes)
{
	struct tlsf_block *block = tlsf_block_of(payload);

	return tlsf_split(&ops, tlsf, block, tlsf_merge_next(&ops, tlsf, block),
			  tlsf_bytes_for(bytes));
}
