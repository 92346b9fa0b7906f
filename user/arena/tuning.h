// SPDX-License-Identifier: MIT
/* The policy constants of the page layer. core/tuning.h has those of the block layer. */
#ifndef KARENA_ARENA_TUNING_H
#define KARENA_ARENA_TUNING_H

#include "base/util.h"

/* Idle memory that stays with no evidence of reuse, which each process of a pool multiplies. */
#define DIRTY_BASE_BYTES (64 * KIB)
/* The used bytes divided by this may stay idle too, which covers the swings of a steady heap. */
#define DIRTY_USED_DIVISOR 8
/*
 * What may stay in partly used chunks: these bytes, and the ratio for each used byte. Releasing it
 * takes a call for each run and splits huge pages, and its neighbours often die next.
 */
#define DIRTY_PARTIAL_BYTES (3 * MIB)
#define DIRTY_PARTIAL_RATIO 2
/*
 * Resident memory may exceed the peak of used memory by slabs and a huge page, plus the peak over
 * the divisor. Refaults can double the second term, and add the first for each further group.
 */
#define GROWTH_SLACK_BYTES (4 * MIB)
#define GROWTH_SLACK_DIVISOR 8
/* Refaults of this many times the peak show a loop, which may keep up to the peak again. */
#define LOOP_REFAULT_RATIO 4
/* Faults in a second that a program with no timer pays to stay small: about 2% of its time. */
#define REFAULT_RATE_BYTES (32 * MIB)
/* Idle pages beyond the memory limit divided by this are lazy. Many processes may share it. */
#define LAZY_BUDGET_DIVISOR 32
/* This comes off that budget, down to an eighth: a small cgroup has no room for page tables too. */
#define LAZY_RESERVE_BYTES (4 * MIB)
/* A change in one group that makes the policy run. Smaller ones are not worth a shared write. */
#define DECAY_STEP_BYTES (256 * KIB)
/* A loop that reuses this much, within the bounds, does not make it run again. */
#define DECAY_LAG_BYTES (4 * MIB)

/* The shortest run whose system call costs little more than freeing its pages. */
#define RECLAIM_RUN_BYTES (32 * KIB)
/* Release work in one call beyond the size of its own block: about half a millisecond. */
#define RECLAIM_BUDGET_BYTES (4 * MIB)
/* A madvise() with its TLB flush, or a visit to a chunk, takes as long as releasing this much. */
#define RECLAIM_CALL_COST_BYTES (64 * KIB)
/* Splitting a huge page does too. */
#define RECLAIM_SPLIT_COST_BYTES (1 * MIB)

/* The first bytes that a process writes add THP credit one for one, up to this. */
#define THP_BASE_CREDIT_BYTES (3 * MIB)
/* Further bytes add their number divided by this: the slope of the speculation bound. */
#define THP_CREDIT_DIVISOR 8
/* Pages probed in a sample, at up to a microsecond each. */
#define THP_PROBE_COUNT 8
/* Fresh memory of one size that is worth those probes. */
#define THP_SAMPLE_BYTES (64 * KIB)
/* Allocations of a sparse size between samples, since probing an untouched page faults. */
#define THP_SPARSE_INTERVAL 16

/* From this size on, zeroing and copying check for untouched pages before they write them. */
#define SPARSE_MIN_BYTES (16 * KIB)
/* With one written page in this much, a system call on a range costs less than reading it. */
#define DISCARD_MIN_BYTES (128 * KIB)

#endif /* KARENA_ARENA_TUNING_H */
