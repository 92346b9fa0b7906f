/* SPDX-License-Identifier: MIT */
/* A heap error as data. Detectors return it; check/report.h formats it and acts on it. */
#ifndef KARENA_DEBUG_CHECK_MISUSE_H
#define KARENA_DEBUG_CHECK_MISUSE_H

#include "debug/check/record.h"

enum misuse_kind {
	MISUSE_NONE,
	MISUSE_DOUBLE_FREE,
	MISUSE_INVALID_FREE,
	MISUSE_MISMATCHED_FREE,
	MISUSE_OVERFLOW,
	MISUSE_UNDERFLOW,
	MISUSE_USE_AFTER_FREE,
	MISUSE_WILD_POINTER,
};

struct misuse {
	enum misuse_kind kind;
	const char *description; /* the access; "at offset..." or an address follows it */
	const char *address;
	const char *block; /* NULL if none is known */
	struct block_record record; /* of @block */
	bool is_deferred; /* detected later than the access */
};

/* Describes a write to @address, in or near @block, that was detected by its corruption. */
struct misuse misuse_from_write(const char *address, const char *block, struct block_record record);

/* Describes a free of @address, which is not a live block. @block is NULL or contains it. */
struct misuse misuse_from_free(const char *address, const char *block, struct block_record record);

#endif /* KARENA_DEBUG_CHECK_MISUSE_H */
