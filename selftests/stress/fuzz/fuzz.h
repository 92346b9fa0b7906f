/* SPDX-License-Identifier: MIT */
/* What the fuzzers share. Each aborts where a parser breaks a promise. */
#ifndef KARENA_FUZZ_H
#define KARENA_FUZZ_H

#include "base/util.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t bytes);

/* Does all that `karena report` does, with a file that holds @data. */
void report_on(const u8 *data, size_t bytes);

/* The path of such a file, good until the next call. */
const char *file_holding(const u8 *data, size_t bytes);

#endif /* KARENA_FUZZ_H */
