// SPDX-License-Identifier: MIT
/*
 * A sampled block belongs to the program, which may have protected or freed it, so the
 * kernel reads it. A page that was written only with zeros, or only between the probed
 * words, passes for untouched; that error costs speed, never memory.
 */
#include "arena/thp.h"

#include <linux/karena.h>
#include <sys/mman.h>

#include "arena/tuning.h"
#include "base/options.h"

static size_t credit_bytes;
static size_t written_bytes; /* an estimate, since start-up or fork */
/* Written pages that were released and not yet replaced. Threads race to update this estimate. */
static size_t released_bytes;
static u32 released_ms;

static size_t get_released_bytes(void)
{
	size_t bytes = load_relaxed(&released_bytes);

	return bytes && (u32)os_now_ms() - load_relaxed(&released_ms) < options.delay_ms ? bytes :
											   0;
}

void thp_record_release(size_t bytes)
{
	store_relaxed(&released_bytes, get_released_bytes() + bytes);
	store_relaxed(&released_ms, os_now_ms());
}

static size_t get_bucket_index(size_t block_bytes)
{
	return min_size(highest_bit(block_bytes), THP_BUCKETS - 1);
}

void thp_record(struct thp_policy *policy, struct thp_range range, size_t fresh_bytes,
		size_t speculated_bytes)
{
	size_t index = get_bucket_index(range.block_bytes);
	struct thp_bucket *bucket = &policy->buckets[index];

	/* Base pages replace what was released too. */
	if (load_relaxed(&released_bytes))
		store_relaxed(&released_bytes, sub_sat(load_relaxed(&released_bytes),
						       fresh_bytes - speculated_bytes));
	if (bucket->skip_count) {
		bucket->skip_count--;
		return;
	}
	/* Old contents in a recycled page would pass for a write. */
	if (bucket->sample_count < THP_SAMPLES && 2 * fresh_bytes >= range.bytes)
		bucket->samples[bucket->sample_count++] = range;
	bucket->fresh_bytes += fresh_bytes;
	bucket->speculated_bytes += speculated_bytes;
	policy->pending_mask |= 1U << index;
}

/* At a multiple of the page size from a block's start: where a loop over its pages writes. */
static bool is_written_near(const struct thp_range *sample, size_t offset)
{
	/* The first members of a struct, and the exponent of a double. */
	static const u8 word_offsets[] = { 0, 8, 16, 4, 24 };
	const char *address = sample->start + offset - offset % sample->block_bytes % page_bytes;

	for (size_t i = 0; i < ARRAY_SIZE(word_offsets); i++)
		if (os_word_is_set(address + word_offsets[i]))
			return true;
	return false;
}

/* Out of THP_PROBE_COUNT. It stops at the second untouched page, and so errs low. */
static size_t count_written_probes(const struct thp_bucket *bucket)
{
	u64 seed = (uintptr_t)bucket->samples[0].start;
	size_t hit_count = 0;

	/* From the end, since a sparse block is likeliest to have its start written. */
	for (size_t i = 0; i < THP_PROBE_COUNT && i - hit_count < 2; i++) {
		const struct thp_range *sample = &bucket->samples[i % bucket->sample_count];
		size_t stride = sample->bytes / THP_PROBE_COUNT;

		seed = seed * 6364136223846793005 + 1442695040888963407;
		hit_count += is_written_near(sample, (THP_PROBE_COUNT - 1 - i) * stride +
							     (seed >> 32) % stride);
	}
	return hit_count;
}

static void add_credit(size_t new_bytes, size_t refund_bytes, size_t resident_bytes)
{
	size_t old_bytes = counter_add(&written_bytes, new_bytes) - new_bytes;
	size_t base_bytes = min_size(new_bytes, sub_sat(THP_BASE_CREDIT_BYTES, old_bytes));
	size_t gain = base_bytes + (new_bytes - base_bytes) / THP_CREDIT_DIVISOR + refund_bytes;
	/* What has been released since it was written is no reason to speculate now. */
	size_t max_bytes = THP_BASE_CREDIT_BYTES + resident_bytes / THP_CREDIT_DIVISOR;
	size_t credit = load_relaxed(&credit_bytes);

	while (!try_cmpxchg(&credit_bytes, &credit, min_size(credit + gain, max_bytes)))
		;
}

static bool thp_is_enabled(void)
{
	return options.huge_pages && page_bytes * KARENA_CHUNK_PAGES == HUGE_PAGE_BYTES;
}

void thp_probe_utilization(struct thp_policy *policy, size_t resident_bytes)
{
	if (!thp_is_enabled() || resident_bytes < HUGE_PAGE_BYTES)
		return;
	for (u32 mask = policy->pending_mask; mask; mask &= mask - 1) {
		struct thp_bucket *bucket = &policy->buckets[lowest_bit(mask)];
		size_t hit_count;
		u32 bit = mask & -mask;
		bool is_dense;

		if (!bucket->sample_count || bucket->fresh_bytes < THP_SAMPLE_BYTES)
			continue;
		hit_count = count_written_probes(bucket);
		is_dense = hit_count >= THP_PROBE_COUNT - 1;
		add_credit(bucket->fresh_bytes / THP_PROBE_COUNT * hit_count,
			   bucket->speculated_bytes / THP_PROBE_COUNT * hit_count, resident_bytes);
		/* One sparse sample among dense ones may be a block that is not filled yet. */
		*bucket = (struct thp_bucket){ .skip_count = is_dense || policy->dense_mask & bit ?
								     0 :
								     THP_SPARSE_INTERVAL };
		policy->dense_mask = (policy->dense_mask & ~bit) | (is_dense ? bit : 0);
		policy->probed_mask |= bit;
		policy->pending_mask &= ~bit;
	}
}

/* Until its first probe a size counts as its neighbours do, as a growing array needs. */
static bool thp_is_eligible(const struct thp_policy *policy, size_t block_bytes)
{
	u32 neighbour_mask = policy->dense_mask << 1 | policy->dense_mask >> 1;

	return (policy->dense_mask | (neighbour_mask & ~policy->probed_mask)) >>
		       get_bucket_index(block_bytes) &
	       1;
}

/* Takes whole huge pages from *@account, up to @bytes. */
static size_t spend_credit(size_t *account, size_t bytes)
{
	size_t balance = load_relaxed(account), spent;

	do
		spent = align_down(min_size(bytes, balance), HUGE_PAGE_BYTES);
	while (spent && !try_cmpxchg(account, &balance, balance - spent));
	return spent;
}

size_t thp_allow(struct thp_policy *policy, char *start, size_t bytes, size_t block_bytes)
{
	size_t spent;

	if (!thp_is_eligible(policy, block_bytes))
		return 0;
	spent = spend_credit(&released_bytes, min_size(bytes, get_released_bytes()));
	spent += spend_credit(&credit_bytes, bytes - spent);
	return spent && os_advise(start, spent, MADV_HUGEPAGE) ? spent : 0;
}

void thp_allow_for_copy(char *start, size_t bytes)
{
	if (thp_is_enabled())
		os_advise(start, bytes, MADV_HUGEPAGE);
}

void thp_forbid(char *start, size_t bytes)
{
	os_advise(start, bytes, MADV_NOHUGEPAGE);
}

void thp_forbid_table(const void *table, size_t bytes)
{
	char *start = ptr_align_up(table, page_bytes);

	thp_forbid(start, ptr_align_down((const char *)table + bytes, page_bytes) - start);
}

void thp_reinit_child(struct thp_policy *policy)
{
	credit_bytes = written_bytes = released_bytes = 0;
	policy->dense_mask &= ~policy->pending_mask;
	for (; policy->pending_mask; policy->pending_mask &= policy->pending_mask - 1)
		policy->buckets[lowest_bit(policy->pending_mask)] = (struct thp_bucket){ 0 };
}
