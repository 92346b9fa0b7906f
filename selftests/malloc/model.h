/* SPDX-License-Identifier: MIT */
/* The model of one block: what was asked for, and what it must hold. */
#ifndef SELFTESTS_MALLOC_MODEL_H
#define SELFTESTS_MALLOC_MODEL_H

#include "lib/rng.h"

struct model {
	unsigned char *block; /* or null */
	size_t bytes;
	unsigned char mark;
};

/* Checks the block, then allocates, resizes or frees it at random. */
void model_step(struct model *model, struct rng *rng);

/* Checks the block and frees it. */
void model_free(struct model *model);

#endif /* SELFTESTS_MALLOC_MODEL_H */
