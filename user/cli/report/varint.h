/* SPDX-License-Identifier: MIT */
/* Arrays of variable-length integers. The readers check no bounds: only the tool writes these. */
#ifndef KARENA_CLI_REPORT_VARINT_H
#define KARENA_CLI_REPORT_VARINT_H

#include "base/pprof.h"
#include "cli/table.h"

typedef ARRAY_OF(u8) varint_array;

static inline void varint_append(varint_array *array, u64 number)
{
	for (; number >= VARINT_MORE; number >>= VARINT_BITS)
		*array_add(array) = number | VARINT_MORE;
	*array_add(array) = number;
}

/* Returns the number that starts at *@position, and advances that to the next. */
static inline u64 varint_read(const u8 **position)
{
	u64 number = 0;

	for (unsigned int shift = 0;; shift += VARINT_BITS) {
		u8 byte = *(*position)++;

		number |= (u64)(byte & ~VARINT_MORE) << shift;
		if (!(byte & VARINT_MORE))
			return number;
	}
}

/* Returns the number that ends at *@position, and moves to its start. One must precede it. */
static inline u64 varint_read_backward(const u8 **position)
{
	u64 number = *--*position;

	while ((*position)[-1] & VARINT_MORE)
		number = number << VARINT_BITS | (*--*position & ~VARINT_MORE);
	return number;
}

#endif /* KARENA_CLI_REPORT_VARINT_H */
