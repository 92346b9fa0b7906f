/* SPDX-License-Identifier: MIT */
/*
 * Checks for where the harness's own cannot go: threads, children and helper
 * functions. A failed one prints a line and ends the process, which fails the test.
 */
#ifndef SELFTESTS_LIB_CHECK_H
#define SELFTESTS_LIB_CHECK_H

#include <stdint.h>

__attribute__((noreturn, format(printf, 3, 4))) void check_failed(const char *file, int line,
								  const char *format, ...);

#define CHECK(condition) \
	((condition) ? (void)0 : check_failed(__FILE__, __LINE__, "%s", #condition))

/* CHECK_OP(used, <, limit) compares as signed numbers and prints both on failure. */
#define CHECK_OP(left, op, right)                                                              \
	do {                                                                                   \
		intmax_t left_ = (intmax_t)(left), right_ = (intmax_t)(right);                 \
                                                                                               \
		if (!(left_ op right_))                                                        \
			check_failed(__FILE__, __LINE__, "%s (%jd) %s %s (%jd)", #left, left_, \
				     #op, #right, right_);                                     \
	} while (0)

#endif /* SELFTESTS_LIB_CHECK_H */
