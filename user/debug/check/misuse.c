// SPDX-License-Identifier: MIT
#include "debug/check/misuse.h"

struct misuse misuse_from_write(const char *address, const char *block, struct block_record record)
{
	enum misuse_kind kind = address < block ? MISUSE_UNDERFLOW : MISUSE_OVERFLOW;

	return (struct misuse){ record.is_freed ? MISUSE_USE_AFTER_FREE : kind,
				"write",
				address,
				block,
				record,
				true };
}

struct misuse misuse_from_free(const char *address, const char *block, struct block_record record)
{
	return (struct misuse){ address == block ? MISUSE_DOUBLE_FREE : MISUSE_INVALID_FREE,
				block ? "pointer" : "no block starts at",
				address,
				block,
				record,
				false };
}
