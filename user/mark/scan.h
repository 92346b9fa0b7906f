/* SPDX-License-Identifier: MIT */
/* The marker's inner loops: what one worker does with its own stack. */
#ifndef KARENA_MARK_SCAN_H
#define KARENA_MARK_SCAN_H

#include "mark/marking.h"
#include "mark/nofault.h"

#define FIRST_STACK_RANGES 1024
/* Pointers are looked up this many at a time, so that their cache misses overlap. */
#define BATCH_POINTERS 128
/* A longer range is scanned in steps, which bounds what one step can find. */
#define STEP_WORDS 64

/* On a stack it is never empty, and @end is NULL for the block of LAYOUT_CUSTOM at @start. */
struct range {
	const word *start, *end;
};

/* Whether it is worth splitting for another worker. */
static inline bool range_is_long(struct range range)
{
	return range.end && range.end - range.start > 4L * STEP_WORDS;
}

struct worker {
	const struct marking *marking;
	struct range *bottom, *top, *end; /* the stack of what is still to scan */
	struct marked marked;
	size_t run_credit_bytes; /* by which the recent runs were longer than they had to be */
	u32 run_probe_count;
	bool has_overflowed; /* some black block has not been scanned */
	word found[BATCH_POINTERS + STEP_WORDS]; /* the batch */
	word nearby[MAX_SLAB_SLOTS + 1]; /* in the slab being followed, above a NULL */
	struct range first_stack[FIRST_STACK_RANGES];
} CACHE_ALIGNED;

/* Empties the stack, and unmaps it if it has grown. */
void scan_reset(struct worker *worker, const struct marking *marking);

/* Scans until the stack is empty, or until it has some to spare and *@needs_work is set. */
void scan_stack(struct worker *worker, const bool *needs_work);

/* Marks the block that @pointer leads to, and pushes it. */
void scan_pointer(struct worker *worker, word pointer);

/* scan_pointer() for each word of @range, which may be empty. */
void scan_words(struct worker *worker, struct range range);

/* Scans @range, which is a part of a black block, or pushes it for later. */
void scan_range(struct worker *worker, struct range range);

/* Pushes the words of @block that can be pointers. */
void scan_push_block(struct worker *worker, const struct block *block);

#endif /* KARENA_MARK_SCAN_H */
