// SPDX-License-Identifier: MIT
/* Vectors of 16 bytes. A comparison returns -1 in each element where it holds, and else 0. */
#ifndef KARENA_BASE_U8X16_H
#define KARENA_BASE_U8X16_H

#include "base/util.h"

#define U8X16_COUNT 16
#define U8X16_INDEXES ((u8x16){ 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 })
/* The largest element that u8x16_sum() accepts. */
#define U8X16_SUM_MAX 15

typedef u8 u8x16 __attribute__((vector_size(U8X16_COUNT)));
typedef u64 u64x2 __attribute__((vector_size(U8X16_COUNT)));

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "element 0 is the lowest byte");

static inline u8x16 u8x16_load(const void *address)
{
	u8x16 vector;

	__builtin_memcpy(&vector, address, sizeof(vector));
	return vector;
}

static inline u8x16 u8x16_mask_below(u8 count)
{
	return (u8x16)(U8X16_INDEXES < count);
}

/* For changing one element: after a store of one byte, a load of the vector would stall. */
static inline u8x16 u8x16_mask_at(u8 index)
{
	return (u8x16)(U8X16_INDEXES == index);
}

static inline u8x16 u8x16_test_flag(u8x16 vector, u8 flag)
{
	return (u8x16)((vector & flag) == flag);
}

static inline size_t u8x16_sum(u8x16 vector)
{
	u64x2 halves = (u64x2)vector;

	return (halves[0] + halves[1]) * 0x0101010101010101 >> 56;
}

/* The index of the first element that equals @value, or U8X16_COUNT. */
static inline size_t u8x16_find(u8x16 vector, u8 value)
{
	u64x2 halves = (u64x2)(vector == value);

	if (halves[0])
		return lowest_bit(halves[0]) / 8;
	return halves[1] ? (64 + lowest_bit(halves[1])) / 8 : U8X16_COUNT;
}

#endif /* KARENA_BASE_U8X16_H */
