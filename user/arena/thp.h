// SPDX-License-Identifier: MIT
/*
 * The policy for transparent huge pages (THP). They fault several times faster than base
 * pages, but make memory resident that the program may never write. That is bounded:
 *
 *	speculation <= min(written, THP_BASE_CREDIT_BYTES) + written / THP_CREDIT_DIVISOR
 *
 * The process gets credit for fresh pages that it is seen to have written, spends it on
 * each huge page, and has the written part of that page refunded. It is spent only for
 * blocks of a size whose last sample was dense. Written chunks that were released early are credit
 * too, until the delay option has passed: a huge page in their place is no worse than keeping them.
 *
 * Everything else has MADV_NOHUGEPAGE, so that neither a fault nor khugepaged builds a
 * huge page over released memory. The library only advises; the program takes the fault.
 */
#ifndef KARENA_ARENA_THP_H
#define KARENA_ARENA_THP_H

#include "arena/os.h"

#define THP_BUCKETS 32
#define THP_SAMPLES 4

/* Blocks of one size that have just been allocated. */
struct thp_range {
	const char *start;
	size_t bytes, block_bytes;
};

/* What is known of the blocks within one power of two. */
struct thp_bucket {
	/* The first ranges since the last probe, which have had most time to be filled. */
	struct thp_range samples[THP_SAMPLES];
	size_t fresh_bytes; /* of zero pages, since the last probe */
	size_t speculated_bytes; /* those of them that lie in huge pages */
	u8 sample_count;
	u8 skip_count; /* ranges to go until the next probe */
};

/* Empty when zeroed. The caller serializes the calls on one policy. */
struct thp_policy {
	u32 pending_mask; /* the buckets with fresh_bytes > 0 */
	u32 probed_mask, dense_mask; /* those that have been probed, and were dense the last time */
	struct thp_bucket buckets[THP_BUCKETS];
};

/* Records that @fresh_bytes of @range are zero pages, and that huge pages back some of those. */
void thp_record(struct thp_policy *policy, struct thp_range range, size_t fresh_bytes,
		size_t speculated_bytes);

/* Records that @bytes, which the program had written, are being released before their time. */
void thp_record_release(size_t bytes);

/* Probes the samples that are due, with a few system calls each, and books the results. */
void thp_probe_utilization(struct thp_policy *policy, size_t resident_bytes);

/*
 * Allows huge pages on a prefix of the untouched and aligned range at @start, which is for
 * blocks of @block_bytes. Returns the length of that prefix.
 */
size_t thp_allow(struct thp_policy *policy, char *start, size_t bytes, size_t block_bytes);
/* For a range that the library is about to fill, which is no speculation. */
void thp_allow_for_copy(char *start, size_t bytes);
void thp_forbid(char *start, size_t bytes);
/* For a large static table, of which little is ever touched. It need not be aligned. */
void thp_forbid_table(const void *table, size_t bytes);

/* In the child of a fork, which has written nothing yet. */
void thp_reinit_child(struct thp_policy *policy);

#endif /* KARENA_ARENA_THP_H */
