// SPDX-License-Identifier: MIT
/* Fuzzes the parser of KARENA_OPTIONS. No text may put a setting out of range. */
#include "base/options.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "stress/fuzz/fuzz.h"

#define DAY_MS (24 * 60 * 60 * 1000)

int LLVMFuzzerTestOneInput(const u8 *data, size_t bytes)
{
	char *text = strndup((const char *)data, bytes);
	struct options defaults = options;

	options_parse(text);
	assert(options.backend <= BACKEND_MMAP);
	assert(options.delay_ms <= DAY_MS);
	assert(options.limit_bytes <= PTRDIFF_MAX && options.cache_bytes <= PTRDIFF_MAX);
	assert(options.sample_bytes && options.sample_bytes <= GIB);
	assert(!options.profile || *options.profile == '/');
	options = defaults;
	free(text);
	return 0;
}
