// SPDX-License-Identifier: MIT
/* Fuzzes the reader of profiles. */
#include "stress/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t bytes)
{
	report_on(data, bytes);
	return 0;
}
