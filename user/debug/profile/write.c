// SPDX-License-Identifier: MIT
#include "debug/profile/write.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "arena/os.h"
#include "base/options.h"
#include "base/report.h"
#include "debug/backtrace/symbolizer.h"
#include "debug/profile/encode.h"
#include "debug/profile/sampler.h"
#include "debug/runtime/internal_alloc.h"
#include "debug/runtime/output.h"

static int write_file(const char *path)
{
	struct profile_snapshot *snapshot = samples_create_snapshot();
	int fd, error;

	if (!snapshot)
		return ENOMEM;
	snapshot->interval_bytes = sampler_get_interval_bytes();
	fd = output_open(path, O_WRONLY | O_TRUNC);
	error = fd < 0 ? -fd : profile_encode(snapshot, fd);
	if (fd >= 0)
		os_close(fd);
	internal_free(snapshot);
	return error;
}

bool profile_write(int fd)
{
	char path[PATH_MAX];
	int error = output_get_path(options.profile, path) ? write_file(path) : ENAMETOOLONG;
	int log_fd = fd < 0 ? output_get_log_fd() : fd;

	if (error)
		report_to(log_fd, "cannot write %s: %s", path, strerrordesc_np(error));
	else if (load_relaxed(&sample_store->has_lost_samples))
		report_to(log_fd, "wrote %s, but samples were lost for lack of memory", path);
	else if (fd >= 0)
		report_to(fd, "wrote %s", path);
	return !error;
}

static void write_without_status(void *unused)
{
	(void)unused;
	profile_write(-1);
}

void profile_write_at_exit(void)
{
	symbolizer_run(write_without_status, NULL);
}
