// SPDX-License-Identifier: MIT
/*
 * A request to start or stop is served inside malloc() or free(), in a thread that may hold any
 * lock of the program's, of libc's or of an explicit heap. Serving it therefore waits for no fork,
 * loads no library, and makes no system call but mmap(). If it would have to wait, it fails with
 * EAGAIN and is served later.
 *
 * Stopping can leave debug_modes at 0, so that every call takes the paths of a process that has
 * never sampled. The core then passes the blocks that it does not recognize to foreign_block_ops.
 *
 * `karena profile` takes a lease, which ends unless the tool keeps renewing it. Samples that only
 * leases have collected are temporary: the next start discards them. All others accumulate.
 */
#include "debug/profiler.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/options.h"
#include "base/report.h"
#include "core/fork.h"
#include "core/init.h"
#include "core/inspect.h"
#include "core/thread.h"
#include "debug/backtrace/libraries.h"
#include "debug/backtrace/symbolizer.h"
#include "debug/fork.h"
#include "debug/heaps.h"
#include "debug/profile/file.h"
#include "debug/profile/mirror.h"
#include "debug/profile/sampler.h"
#include "debug/profile/samples.h"
#include "debug/profile/schedule.h"
#include "debug/profile/write.h"
#include "debug/runtime/context.h"
#include "debug/runtime/internal_alloc.h"
#include "debug/runtime/modes.h"
#include "debug/runtime/output.h"

static struct store_status *const status = &profile_store.status;

/* Protected by modes_lock. */
static bool is_sampling;
static u32 writer_count;

static u64 lease_end_ms;
static bool is_writing_in_handler;
/* Protected by symbolizer_lock. A later write could be cut off, and leave its temporary file. */
static bool is_exiting;

static void poll_lease_and_schedule(void);

static void update_modes_locked(void)
{
	u32 modes = is_sampling ? MODE_PROFILE : writer_count ? MODE_PROFILE_WRITE : 0;

	if (modes != (debug_modes & PROFILER_MODES))
		modes_update_locked(modes, PROFILER_MODES & ~modes);
}

static int start_locked(size_t interval_bytes, bool is_leased)
{
	if (!walk_init())
		return -ENOMEM;
	/* A lease that is in force becomes permanent with its samples. */
	if (!samples_exist() || (status->is_temporary && (is_leased || !is_sampling))) {
		samples_begin_session();
		status->is_temporary = true;
	}
	status->is_temporary &= is_leased;
	store_relaxed(&lease_end_ms, os_now_ms() + LEASE_MS);
	store_relaxed(&status->is_leased, is_leased);
	is_sampling = true;
	after_sample = poll_lease_and_schedule;
	sampler_set_interval_limit(interval_bytes);
	/* Even if the mode is on, so that each thread resets its countdown. */
	modes_update_locked(MODE_PROFILE, MODE_PROFILE_WRITE);
	heaps_update_hooks();
	store_release(&status->interval_limit_bytes, interval_bytes);
	return 0;
}

static int stop_locked(void)
{
	u64 interval_bytes = status->interval_limit_bytes;

	/* Sequentially consistent with profiler_write_on_request(), which cannot enable a mode. */
	__atomic_store_n(&status->interval_limit_bytes, 0, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&is_writing_in_handler, __ATOMIC_SEQ_CST)) {
		store_relaxed(&status->interval_limit_bytes, interval_bytes);
		return -EAGAIN;
	}
	is_sampling = false;
	store_relaxed(&status->is_leased, false);
	update_modes_locked();
	return 0;
}

static int set_interval_locked(u64 bytes)
{
	return bytes ? start_locked(bytes, false) : stop_locked();
}

static int set_lease_locked(u64 bytes)
{
	if (is_sampling && !status->is_leased)
		return 0;
	if (!bytes)
		return stop_locked();
	return start_locked(bytes == LEASE_DEFAULT_INTERVAL ? options.sample_bytes : bytes, true);
}

/* The caller may be the collector, which has stopped the holders of these locks. */
static bool is_any_lock_held(void)
{
	return lock_is_held(&modes_lock) || lock_is_held(&samples_lock) ||
	       lock_is_held(&internal_heap_lock) || lock_is_held(&threads_lock);
}

/* Returns the previous limit of the interval, or a negative errno. */
static int64_t try_change(int (*change_locked)(u64 bytes), u64 bytes)
{
	PRESERVE_ERRNO;
	bool was_in_runtime;
	int64_t previous, error;

	if (is_any_lock_held() || !debug_try_block_fork())
		return -EAGAIN;
	was_in_runtime = debug_enter();
	lock_acquire(&modes_lock);
	previous = status->interval_limit_bytes;
	error = change_locked(bytes);
	lock_release(&modes_lock);
	debug_leave(was_in_runtime);
	fork_unblock();
	return error ? error : previous;
}

static int64_t try_set_interval(size_t bytes)
{
	return bytes > GIB ? -EINVAL : try_change(set_interval_locked, bytes);
}

static int64_t try_set_lease(size_t bytes)
{
	return bytes > GIB && bytes != LEASE_DEFAULT_INTERVAL ? -EINVAL :
								try_change(set_lease_locked, bytes);
}

static int64_t serve_own_request(size_t, u64 bytes)
{
	return try_set_interval(bytes);
}

int64_t profiler_set_interval(size_t bytes)
{
	heap_init();
	return inspect_serve_blocking(serve_own_request, SETTING_SAMPLE, bytes);
}

static int reset_locked(u64)
{
	if (!samples_exist())
		return 0;
	samples_begin_session();
	schedule_reset();
	/* Each thread resets its countdown, whose interval was chosen for the discarded samples. */
	if (is_sampling)
		modes_update_locked(MODE_PROFILE, 0);
	return 0;
}

static int64_t serve_reset(size_t, u64)
{
	return try_change(reset_locked, 0);
}

void profiler_reset(void)
{
	heap_init();
	inspect_serve_blocking(serve_reset, SETTING_SAMPLE, 0);
}

static void check_lease(void)
{
	if (likely(!load_relaxed(&status->is_leased)))
		return;
	if (exchange(&status->is_renewed, false))
		store_relaxed(&lease_end_ms, os_now_ms() + LEASE_MS);
	else if (os_now_ms() > load_relaxed(&lease_end_ms))
		try_set_lease(0);
}

bool profiler_is_active(void)
{
	check_lease();
	return load_relaxed(&status->interval_limit_bytes);
}

static void add_writers(int count)
{
	bool was_in_runtime = debug_enter();

	debug_register_atfork();
	lock_acquire(&modes_lock);
	writer_count += count;
	update_modes_locked();
	lock_release(&modes_lock);
	debug_leave(was_in_runtime);
}

/* Runs @callback with a mode on, so that libdw allocates from the internal heap. */
static void run_writer(void (*callback)(void *argument), void *argument)
{
	add_writers(1);
	symbolizer_run(callback, argument);
	add_writers(-1);
}

/* For the callers that may wait for the dynamic loader. Its blocks are not the program's. */
static void load_symbolizer(void)
{
	bool was_in_runtime;
	int cancel_state;

	if (symbolizer_is_loaded())
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	add_writers(1);
	was_in_runtime = debug_enter();
	if (loader_init())
		symbolizer_load();
	debug_leave(was_in_runtime);
	add_writers(-1);
	pthread_setcancelstate(cancel_state, NULL);
}

/* @path receives the name of this process's file. */
static int write_own_file(char path[PATH_MAX])
{
	return output_get_path(options.profile, path) ? profile_write(path) : ENAMETOOLONG;
}

static void report_result(int fd, const char *path, int error)
{
	if (error)
		report_to(fd, "cannot write %s: %s", path, strerrordesc_np(error));
	else if (load_relaxed(&status->has_lost_samples))
		report_to(fd, "wrote %s, but samples were lost for lack of memory", path);
	else
		report_to(fd, "wrote %s", path);
}

/* Only the first failure is reported, since each later write is likely to fail too. */
static void write_on_schedule(void *)
{
	static bool has_failed;
	char path[PATH_MAX];
	int error = is_exiting ? 0 : write_own_file(path);

	if (error && !has_failed)
		report_result(output_get_log_fd(), path, error);
	has_failed = error;
}

static void poll_lease_and_schedule(void)
{
	check_lease();
	/* Before the symbolizer is loaded, the cached symbols would have no names. */
	if (load_relaxed(&are_libraries_initialized) && schedule_try_begin_write()) {
		run_writer(write_on_schedule, NULL);
		schedule_end_write();
	}
}

struct write_job {
	const char *path;
	int error;
};

static void run_write_job(void *argument)
{
	struct write_job *job = argument;
	char path[PATH_MAX];

	job->error = job->path ? profile_write(job->path) : write_own_file(path);
}

int profiler_write(const char *path)
{
	struct write_job job = { path, 0 };

	if (!path && !options.profile)
		return EINVAL;
	if (!samples_exist())
		return ENODATA;
	load_symbolizer();
	run_writer(run_write_job, &job);
	return job.error;
}

bool profiler_has_mirror(void)
{
	return mirror_get_header();
}

/* If the process has changed its user or its root directory, the tool still has access. */
static void write_at_exit(void *)
{
	char path[PATH_MAX];
	int error = write_own_file(path);
	struct store_mirror *mirror = mirror_get_header();

	is_exiting = true;
	if (mirror && is_access_error(error))
		return;
	if (mirror)
		store_relaxed(&mirror->is_written, true);
	if (error || load_relaxed(&status->has_lost_samples))
		report_result(output_get_log_fd(), path, error);
}

void profiler_write_at_exit(void)
{
	if (!load_relaxed(&are_libraries_initialized))
		load_symbolizer();
	run_writer(write_at_exit, NULL);
}

enum request_status profiler_write_on_request(int fd)
{
	enum request_status result = REQUEST_NEEDS_TOOL;
	char path[PATH_MAX];

	if (!options.profile)
		return samples_exist() ? REQUEST_NEEDS_TOOL : REQUEST_SUCCEEDED;
	__atomic_store_n(&is_writing_in_handler, true, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&status->interval_limit_bytes, __ATOMIC_SEQ_CST)) {
		int error = write_own_file(path);

		report_result(fd, path, error);
		if (!is_access_error(error))
			result = error ? REQUEST_FAILED : REQUEST_SUCCEEDED;
	}
	store_release(&is_writing_in_handler, false);
	return result;
}

static void start_from_options(void)
{
	int64_t result;

	mirror_init();
	result = profiler_set_interval(options.sample_bytes);
	if (result < 0)
		report("cannot profile: %s", strerrordesc_np((int)-result));
	schedule_reset();
}

void profiler_init(void)
{
	inspect_block.profiler = (uintptr_t)&profile_store;
	set_sample_interval = try_set_interval;
	set_profile_lease = try_set_lease;
	if (options.profile)
		start_from_options();
	else if (options.profile_interval_ms || options.profile_peaks)
		report("KARENA_OPTIONS: profile_interval and profile_peaks need profile=FILE");
}
