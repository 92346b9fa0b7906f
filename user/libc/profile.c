// SPDX-License-Identifier: MIT
/* The public calls that control the profiler. */
#include <errno.h>
#include <karena/karena.h>

#include "base/options.h"
#include "core/init.h"
#include "debug/profiler.h"

static int return_error(int error)
{
	if (!error)
		return 0;
	errno = error;
	return -1;
}

EXPORT int karena_profile_start(size_t interval_bytes)
{
	int64_t result;

	heap_init();
	result = profiler_set_interval(interval_bytes ? interval_bytes : options.sample_bytes);
	return return_error(result < 0 ? (int)-result : 0);
}

EXPORT void karena_profile_stop(void)
{
	profiler_set_interval(0);
}

EXPORT int karena_profile_is_active(void)
{
	return profiler_is_active();
}

EXPORT int karena_profile_write(const char *path)
{
	return return_error(profiler_write(path));
}
