/* SPDX-License-Identifier: MIT */
/*
 * Included first in each source of libkarena-counted.so. Makes every atomic read-modify-write
 * builtin, which includes the functions of <stdatomic.h>, call the counters of counters.c.
 * Operators on _Atomic objects are not seen.
 *
 * A lock acquisition is an exchange or a compare-and-swap in lock.h or lock.c that replaces 0.
 */
#ifndef BENCH_INSTRUMENT_H
#define BENCH_INSTRUMENT_H

void count_atomic(const volatile void *address);
void count_lock_acquisition(void);

#define COUNTED(address)                          \
	({                                        \
		auto counted_address = (address); \
		count_atomic(counted_address);    \
		counted_address;                  \
	})

#define COUNT_ACQUISITION_IF(condition)                                           \
	do {                                                                      \
		if (!__builtin_strncmp(__FILE_NAME__, "lock.", 5) && (condition)) \
			count_lock_acquisition();                                 \
	} while (0)

#define __atomic_exchange_n(address, ...)                                              \
	({                                                                             \
		auto counted_old = __atomic_exchange_n(COUNTED(address), __VA_ARGS__); \
		COUNT_ACQUISITION_IF(!counted_old);                                    \
		counted_old;                                                           \
	})

#define __atomic_compare_exchange_n(address, expected, ...)                                       \
	({                                                                                        \
		auto counted_expected = (expected);                                               \
		bool is_swapped = __atomic_compare_exchange_n(COUNTED(address), counted_expected, \
							      __VA_ARGS__);                       \
		COUNT_ACQUISITION_IF(is_swapped && !*counted_expected);                           \
		is_swapped;                                                                       \
	})

#define __atomic_exchange(address, ...) __atomic_exchange(COUNTED(address), __VA_ARGS__)
#define __atomic_compare_exchange(address, ...) \
	__atomic_compare_exchange(COUNTED(address), __VA_ARGS__)
#define __atomic_test_and_set(address, ...) __atomic_test_and_set(COUNTED(address), __VA_ARGS__)
#define __atomic_fetch_add(address, ...) __atomic_fetch_add(COUNTED(address), __VA_ARGS__)
#define __atomic_fetch_sub(address, ...) __atomic_fetch_sub(COUNTED(address), __VA_ARGS__)
#define __atomic_fetch_and(address, ...) __atomic_fetch_and(COUNTED(address), __VA_ARGS__)
#define __atomic_fetch_or(address, ...) __atomic_fetch_or(COUNTED(address), __VA_ARGS__)
#define __atomic_fetch_xor(address, ...) __atomic_fetch_xor(COUNTED(address), __VA_ARGS__)
#define __atomic_fetch_nand(address, ...) __atomic_fetch_nand(COUNTED(address), __VA_ARGS__)
#define __atomic_add_fetch(address, ...) __atomic_add_fetch(COUNTED(address), __VA_ARGS__)
#define __atomic_sub_fetch(address, ...) __atomic_sub_fetch(COUNTED(address), __VA_ARGS__)
#define __atomic_and_fetch(address, ...) __atomic_and_fetch(COUNTED(address), __VA_ARGS__)
#define __atomic_or_fetch(address, ...) __atomic_or_fetch(COUNTED(address), __VA_ARGS__)
#define __atomic_xor_fetch(address, ...) __atomic_xor_fetch(COUNTED(address), __VA_ARGS__)
#define __atomic_nand_fetch(address, ...) __atomic_nand_fetch(COUNTED(address), __VA_ARGS__)

#endif /* BENCH_INSTRUMENT_H */
