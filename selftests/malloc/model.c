// SPDX-License-Identifier: MIT
/*
 * Each block is filled with a mark of its own, so that overlap, a lost page or a
 * bad copy shows. To keep large blocks cheap, only their head, their tail and one
 * byte in every SAMPLE_BYTES are marked.
 */
#include "malloc/model.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "lib/check.h"
#include "lib/heap_check.h"
#include "malloc/blocks.h"

#define HEAD_BYTES (4 * KIB)
#define SAMPLE_BYTES (256 * KIB)
#define SLOTS 512
#define STEPS_PER_HEAP_CHECK 256

static size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

static size_t pick_size(struct rng *rng)
{
	size_t dice = rng_below(rng, 2000);

	if (dice == 0)
		return rng_size(rng, 22, 26);
	if (dice < 100)
		return rng_size(rng, 15, 20);
	return dice < 500 ? rng_size(rng, 9, 15) : rng_below(rng, 512) + 1;
}

static void check_prefix(const unsigned char *block, size_t bytes, unsigned char mark)
{
	CHECK(is_filled(block, mark, smaller(bytes, HEAD_BYTES)));
	for (size_t at = SAMPLE_BYTES; at < bytes; at += SAMPLE_BYTES)
		CHECK_OP(block[at], ==, mark);
}

static void check_whole(const struct model *model, unsigned char mark)
{
	check_prefix(model->block, model->bytes, mark);
	CHECK_OP(model->block[model->bytes - 1], ==, mark);
}

static void stamp(struct model *model, struct rng *rng)
{
	CHECK(is_aligned(model->block, 16));
	CHECK_OP(malloc_usable_size(model->block), >=, model->bytes);
	model->mark = rng_between(rng, 1, 255);
	memset(model->block, model->mark, smaller(model->bytes, HEAD_BYTES));
	for (size_t at = SAMPLE_BYTES; at < model->bytes; at += SAMPLE_BYTES)
		model->block[at] = model->mark;
	model->block[model->bytes - 1] = model->mark;
}

static void allocate(struct model *model, struct rng *rng)
{
	size_t alignment = (size_t)16 << rng_below(rng, 14);

	model->bytes = pick_size(rng);
	switch (rng_below(rng, 8)) {
	case 0:
	case 1:
		model->block = calloc(1, model->bytes);
		CHECK(model->block);
		check_whole(model, 0);
		break;
	case 2:
		CHECK(!posix_memalign((void **)&model->block, alignment, model->bytes));
		CHECK(is_aligned(model->block, alignment));
		break;
	default:
		model->block = malloc(model->bytes);
	}
	stamp(model, rng);
}

static void resize(struct model *model, struct rng *rng)
{
	size_t nearby = rng_between(rng, model->bytes / 2 + 1, model->bytes + model->bytes / 2 + 1);
	size_t bytes = rng_below(rng, 2) ? nearby : pick_size(rng);

	check_whole(model, model->mark);
	model->block = realloc(model->block, bytes);
	CHECK(model->block);
	if (bytes >= model->bytes)
		check_whole(model, model->mark);
	else
		check_prefix(model->block, bytes, model->mark);
	model->bytes = bytes;
	stamp(model, rng);
}

void model_free(struct model *model)
{
	if (model->block)
		check_whole(model, model->mark);
	free(model->block);
	model->block = NULL;
}

void model_step(struct model *model, struct rng *rng)
{
	if (!model->block)
		allocate(model, rng);
	else if (rng_below(rng, 3))
		model_free(model);
	else
		resize(model, rng);
	if (!rng_below(rng, STEPS_PER_HEAP_CHECK))
		check_heap();
}

void exercise(uint64_t seed, int steps)
{
	struct model models[SLOTS] = { 0 };
	struct rng rng = { seed };

	while (steps--)
		model_step(&models[rng_below(&rng, SLOTS)], &rng);
	for (int i = 0; i < SLOTS; i++)
		model_free(&models[i]);
	check_heap();
}
