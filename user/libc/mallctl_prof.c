// SPDX-License-Identifier: MIT
#include "libc/mallctl_prof.h"

#include <errno.h>
#include <karena/karena.h>
#include <stdio.h>
#include <unistd.h>

#include "base/options.h"
#include "debug/profiler.h"

/* karena_profile_start() accepts up to 1 GiB. */
#define MAX_LG_SAMPLE 30

/* 0, for the option "sample", until the program sets one. */
static size_t interval_bytes;

static int start_sampling(void)
{
	return karena_profile_start(load_relaxed(&interval_bytes)) ? EFAULT : 0;
}

int prof_set_active(bool is_active)
{
	/* A second start would replace the interval of the first. */
	if (is_active)
		return karena_profile_is_active() ? 0 : start_sampling();
	karena_profile_stop();
	return 0;
}

int prof_reset(const u64 *lg_bytes)
{
	profiler_reset();
	if (!lg_bytes)
		return 0;
	store_relaxed(&interval_bytes, 1UL << min_size(*lg_bytes, MAX_LG_SAMPLE));
	return karena_profile_is_active() ? start_sampling() : 0;
}

size_t prof_get_lg_sample(void)
{
	size_t bytes = load_relaxed(&interval_bytes);

	return highest_bit(bytes ? bytes : options.sample_bytes);
}

int prof_dump(const char *path)
{
	static u32 dump_count;
	char name[sizeof("karena.-2147483648.4294967295.pprof")];

	if (!path && !options.profile) {
		(void)snprintf(name, sizeof(name), "karena.%d.%u.pprof", getpid(),
			       counter_add(&dump_count, 1) - 1);
		path = name;
	}
	return karena_profile_write(path) ? EFAULT : 0;
}
