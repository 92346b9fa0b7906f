// SPDX-License-Identifier: MIT
/*
 * Random calls on every kind of heap, beside a reference: a table of what is live, and
 * for each request the free block that the policy's definition picks.
 */
#include "heap/heaps.h"
#include "lib/heap_check.h"

#define SLOTS 200
#define STEPS 6000
#define LIMIT_BYTES (600 * KIB)
#define MAX_BLOCKS (8 * SLOTS)

struct slot {
	char *start;
	size_t bytes;
	int fill;
};

struct model {
	struct karena_heap *heap;
	struct karena_heap_config config;
	struct rng rng;
	struct slot slots[SLOTS];
	struct karena_block blocks[MAX_BLOCKS]; /* from the last walk */
	size_t block_count, failures;
	bool is_walk_current;
};

static int record_block(const struct karena_block *block, void *context)
{
	struct model *model = context;

	CHECK_OP(model->block_count, <, MAX_BLOCKS);
	if (model->block_count) {
		const struct karena_block *last = &model->blocks[model->block_count - 1];

		CHECK((char *)last->start + last->bytes < (char *)block->start);
	}
	model->blocks[model->block_count++] = *block;
	return 0;
}

static void compare(struct model *model)
{
	struct karena_heap_usage usage = usage_of(model->heap);
	size_t live_blocks = 0, live_bytes = 0;

	for (struct slot *slot = model->slots; slot < model->slots + SLOTS; slot++) {
		live_blocks += !!slot->start;
		live_bytes += slot->bytes;
	}
	CHECK_OP(usage.live_blocks, ==, live_blocks);
	CHECK_OP(usage.live_bytes, ==, live_bytes);
	CHECK_OP(usage.footprint_bytes, >, usage.live_bytes + usage.free_bytes);
	CHECK_OP(usage.footprint_bytes, <=, usage.peak_footprint_bytes);
	if (model->config.limit_bytes)
		CHECK_OP(usage.peak_footprint_bytes, <=, model->config.limit_bytes);
	model->block_count = 0;
	karena_heap_walk(model->heap, record_block, model);
	CHECK_OP(model->block_count, ==, usage.live_blocks + usage.free_blocks);
}

static void check_placement(const struct model *model, const char *start, size_t bytes)
{
	const struct karena_block *first = NULL, *best = NULL, *taken = NULL;
	enum karena_policy policy = model->config.policy;

	for (const struct karena_block *block = model->blocks;
	     block < model->blocks + model->block_count; block++) {
		if (block->is_live || block->bytes < bytes)
			continue;
		first = first ? first : block;
		best = best && best->bytes <= block->bytes ? best : block;
		taken = block->start == start ? block : taken;
	}
	/* A bounded search may pass over blocks that are within a sixteenth of the size. */
	if (!model->is_walk_current || !first ||
	    (policy == KARENA_POLICY_SEGREGATED && best->bytes < bytes + bytes / 8))
		return;
	CHECK(taken);
	if (policy == KARENA_POLICY_ADDRESS_FIRST || policy == KARENA_POLICY_IMPLICIT)
		CHECK(taken == first);
	if (policy == KARENA_POLICY_ADDRESS_BEST)
		CHECK(taken == best);
	if (policy == KARENA_POLICY_LIFO_BEST)
		CHECK_OP(taken->bytes, ==, best->bytes);
	if (policy == KARENA_POLICY_SEGREGATED)
		CHECK_OP(taken->bytes, <=, best->bytes + best->bytes / 16);
}

static size_t random_size(struct rng *rng)
{
	return rng_below(rng, 16) ? rng_size(rng, 0, 10) - 1 : rng_size(rng, 10, 18);
}

static void adopt(struct model *model, struct slot *slot, char *start, size_t bytes,
		  size_t max_slack_bytes)
{
	if (!start) {
		CHECK(model->config.limit_bytes);
		model->failures++;
		return;
	}
	*slot = (struct slot){ start, karena_heap_usable_size(model->heap, start),
			       (int)rng_below(&model->rng, 256) };
	CHECK_OP((uintptr_t)start % 16, ==, 0);
	CHECK_OP(slot->bytes, >=, bytes);
	CHECK_OP(slot->bytes, <, bytes + max_slack_bytes);
	CHECK(karena_heap_block_of(model->heap, start + rng_below(&model->rng, slot->bytes)) ==
	      start);
	CHECK(!karena_heap_block_of(model->heap, start + slot->bytes));
	memset(start, slot->fill, slot->bytes);
}

static void allocate(struct model *model, struct slot *slot)
{
	size_t bytes = random_size(&model->rng), align = 1UL << rng_below(&model->rng, 16);
	size_t slack_bytes = 64;
	char *start;

	switch (rng_below(&model->rng, 6)) {
	case 0:
		start = karena_heap_aligned_alloc(model->heap, align, bytes);
		CHECK_OP((uintptr_t)start % align, ==, 0);
		slack_bytes += align <= 64 ? align : 0;
		break;
	case 1:
		start = karena_heap_calloc(model->heap, 1, bytes);
		CHECK(!start || is_filled(start, 0, bytes));
		break;
	default:
		start = karena_heap_alloc(model->heap, bytes);
		check_placement(model, start, bytes);
	}
	adopt(model, slot, start, bytes, slack_bytes);
}

static void change(struct model *model, struct slot *slot)
{
	bool through_libc = !model->config.memory && rng_below(&model->rng, 2);
	size_t bytes = rng_below(&model->rng, 2) ? slot->bytes + rng_below(&model->rng, 64) :
						   random_size(&model->rng) + 1;
	char *start;

	CHECK(is_filled(slot->start, slot->fill, slot->bytes));
	if (rng_below(&model->rng, 3)) {
		through_libc ? free(slot->start) : karena_heap_free(model->heap, slot->start);
		*slot = (struct slot){ 0 };
		return;
	}
	start = through_libc ? realloc(slot->start, bytes) :
			       karena_heap_realloc(model->heap, slot->start, bytes);
	CHECK(start ? is_filled(start, slot->fill, bytes < slot->bytes ? bytes : slot->bytes) :
		      bytes > slot->bytes);
	adopt(model, slot, start, bytes, bytes / 3 + 64);
}

static void step(struct model *model, bool compares)
{
	struct slot *slot = &model->slots[rng_below(&model->rng, SLOTS)];

	if (!rng_below(&model->rng, STEPS / 3)) {
		karena_heap_reset(model->heap);
		memset(model->slots, 0, sizeof(model->slots));
	} else if (!rng_below(&model->rng, 200)) {
		/* Zeroes every idle page: none may hold anything that is needed. */
		check_heap();
		malloc_trim(0);
	} else if (slot->start) {
		change(model, slot);
	} else {
		allocate(model, slot);
	}
	CHECK_WHOLE(model->heap);
	model->is_walk_current = compares;
	if (compares)
		compare(model);
}

static void run(struct karena_heap_config config)
{
	static struct model model;
	size_t failures = 0;

	for_each_policy(policy) {
		config.policy = policy;
		model = (struct model){ .heap = created(karena_heap_create(&config)),
					.config = config,
					.rng = { policy + 8 * config.flags + config.limit_bytes } };
		/* A walk flushes the block cache, so the second half seldom walks. */
		for (int i = 0; i < STEPS; i++)
			step(&model, i < STEPS / 2 || i % 500 == 499);
		failures += model.failures;
		karena_heap_destroy(model.heap);
	}
	CHECK(!config.limit_bytes || failures);
}

FIXTURE(model){};

FIXTURE_VARIANT(model)
{
	unsigned int flags;
};

FIXTURE_VARIANT_ADD(model, immediate){ 0 };
FIXTURE_VARIANT_ADD(model, deferred){ KARENA_HEAP_DEFERRED };

FIXTURE_SETUP(model)
{
}

FIXTURE_TEARDOWN(model)
{
}

TEST_F(model, growing)
{
	run((struct karena_heap_config){ .flags = variant->flags });
}

TEST_F(model, limited_and_shared)
{
	run((struct karena_heap_config){ .flags = variant->flags | KARENA_HEAP_SHARED,
					 .limit_bytes = LIMIT_BYTES });
}

TEST_F(model, in_odd_and_dirty_memory)
{
	static char memory[LIMIT_BYTES + 32];

	memset(memory, 0xff, sizeof(memory));
	run((struct karena_heap_config){
		.flags = variant->flags, .limit_bytes = LIMIT_BYTES + 2, .memory = memory + 13 });
	EXPECT_TRUE(is_filled(memory, 0xff, 13));
	EXPECT_TRUE(is_filled(memory + LIMIT_BYTES + 15, 0xff, 17));
}

TEST_HARNESS_MAIN
