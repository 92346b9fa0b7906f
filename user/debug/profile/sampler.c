// SPDX-License-Identifier: MIT
/*
 * Stratified sampling. The stream of bytes that a thread allocates is divided into intervals, and
 * one random byte of each is its sample point. The block that contains the point is weighted with
 * the whole interval. The estimate is therefore unbiased for any pattern of sizes, and the error
 * over a run of allocations is at most two intervals; with independent samples it would grow with
 * the square root of their number.
 *
 * A block of two intervals or more always contains a sample point. It is counted exactly, and
 * excluded from the stream.
 *
 * The interval grows with the bytes that the process has allocated, up to a limit, so
 * that small and large programs get similar precision from few samples.
 */
#include "debug/profile/sampler.h"

#include "debug/profile/samples.h"
#include "debug/runtime/random.h"

/*
 * The interval is at most samples_allocated_bytes / MIN_INTERVALS. Below its limit, each doubling
 * of those bytes takes 0.7 * MIN_INTERVALS samples: most of the cost to a program of a few seconds.
 */
#define MIN_INTERVALS 256

/* The size of the interval with the next sample point, and its bytes from that point on. */
static THREAD_LOCAL u32 interval_bytes, remaining_bytes;

void (*after_sample)(void);
static size_t interval_limit_bytes;

void sampler_set_interval_limit(size_t bytes)
{
	store_relaxed(&interval_limit_bytes, bytes);
}

static size_t get_interval_bytes(void)
{
	return max_size(min_size(load_relaxed(&samples_allocated_bytes) / MIN_INTERVALS,
				 load_relaxed(&interval_limit_bytes)),
			1);
}

/* Chooses the next interval's sample point. Returns its distance from the previous one. */
static size_t advance_sample_point(void)
{
	size_t skipped_bytes = remaining_bytes;

	interval_bytes = get_interval_bytes();
	remaining_bytes = 1 + get_thread_random() % interval_bytes;
	return skipped_bytes + interval_bytes - remaining_bytes;
}

size_t sampler_reset_thread(void)
{
	remaining_bytes = 0;
	return advance_sample_point();
}

static void record_sample(void *block, size_t bytes, size_t weight, const struct call_site *call)
{
	/* Stochastic rounding keeps the block count unbiased. */
	struct amount amount = { (weight + get_thread_random() % bytes) / bytes, weight };
	struct sampled_stack stack;

	walk_stack(call, &stack);
	samples_add(block, bytes, &stack, amount, interval_bytes);
}

size_t sampler_record_alloc(void *block, size_t bytes, size_t sample_offset,
			    const struct call_site *call)
{
	size_t weight = 0;

	if (bytes >= 2 * (size_t)interval_bytes) {
		record_sample(block, bytes, bytes, call);
		/* If every block is this large, only this reset lets interval_bytes grow. */
		return get_interval_bytes() < 2 * (size_t)interval_bytes ? sample_offset :
									   sampler_reset_thread();
	}
	for (; sample_offset < bytes; sample_offset += advance_sample_point())
		weight += interval_bytes;
	record_sample(block, bytes, weight, call);
	return sample_offset - bytes;
}
