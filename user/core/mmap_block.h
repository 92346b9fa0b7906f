// SPDX-License-Identifier: MIT
/*
 * Blocks with a mapping each, resized by moving page tables and not bytes. They need no lock,
 * so they also serve any request while a fork holds the heap. @bytes fits in ADDRESS_BITS.
 */
#ifndef KARENA_CORE_MMAP_BLOCK_H
#define KARENA_CORE_MMAP_BLOCK_H

#include "core/large.h"

struct mmap_stats {
	size_t block_count, peak_block_count, peak_bytes;
};

/* The bytes are in shards[0].stats[CLASS_MMAP]. */
extern HIDDEN struct mmap_stats mmap_stats;

/* The block is zero. @shard only lends its THP policy. */
void *mmap_block_alloc(struct shard *shard, size_t bytes, size_t align);
void mmap_block_free(struct shard *shard, struct pagemap_entry *block);

/* Returns the new address, or NULL with nothing changed. */
void *mmap_block_resize(struct shard *shard, struct pagemap_entry *block, size_t bytes);

/*
 * Whether blocks of about this size are freed and soon allocated again. They then go in
 * huge_spans, which keeps their pages.
 */
bool mmap_block_size_recurs(size_t bytes);
/* Undoes what the program may have done to such a block, and munmap() would have undone. */
void mmap_block_reset_attributes(char *start, size_t bytes);

/* Counts @block_count mappings and @bytes, either of which may be negative. */
void mmap_block_count(int block_count, ptrdiff_t bytes);

#endif /* KARENA_CORE_MMAP_BLOCK_H */
