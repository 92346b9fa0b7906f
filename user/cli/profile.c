// SPDX-License-Identifier: MIT
/*
 * karena profile. The process samples under a lease, which ends by itself if the tool is killed.
 *
 * Several tools may profile one process. Each holds a shared flock on its directory in /proc: the
 * first requests the lease, all renew it, and the last ends it.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/system.h"
#include "cli/capture/remote_store.h"
#include "cli/capture/save.h"
#include "cli/command.h"
#include "cli/duration.h"
#include "cli/request.h"
#include "cli/watchdog.h"

#define DEFAULT_DURATION_MS 30000
#define POLL_MS 20
/* The last snapshot is written if the process exits. Taking them uses a tenth of a CPU at most. */
#define MIN_SNAPSHOT_PAUSE_MS 200
#define SNAPSHOT_PAUSE_FACTOR 9

struct profile_job {
	pid_t pid;
	struct output_file output;
	u32 duration_ms;
	size_t interval_bytes;

	struct remote_store store;
	bool is_lease_pending; /* until then, the store may hold the samples of an earlier lease */
	struct rss_series rss;
	struct profile_snapshot snapshot;
	struct module_files files;
	u64 next_snapshot_ms;
};

/* Shared, so that a signal to the tool alone reaches the child of the watchdog too. */
static bool *is_interrupted;

static void note_interrupt(int)
{
	store_relaxed(is_interrupted, true);
}

static void catch_interrupts(void)
{
	struct sigaction action = { .sa_handler = note_interrupt, .sa_flags = SA_RESTART };

	is_interrupted = shared_alloc(sizeof(*is_interrupted));
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

static bool is_only_tool(const struct profile_job *job)
{
	return !flock(job->store.process.directory, LOCK_EX | LOCK_NB);
}

static int begin_lease(struct profile_job *job)
{
	struct store_status status;
	int error = remote_store_read_status(&job->store, &status);

	if (error)
		return error;
	if (status.magic && (status.magic != STORE_MAGIC || status.layout != STORE_LAYOUT))
		return status.magic == STORE_MAGIC ? EPROTO : EBADMSG;
	/* A lease that no tool holds is left over from one that was killed. */
	job->is_lease_pending =
		!status.interval_limit_bytes || (status.is_leased && is_only_tool(job));
	flock(job->store.process.directory, LOCK_SH | LOCK_NB);
	if (job->is_lease_pending)
		return request_post(&job->store.process, REQUEST_LEASE, job->interval_bytes);
	warnx("process %d is sampling already, so the profile begins earlier", job->pid);
	return 0;
}

/* It also cancels a request that the process has not served. */
static void end_lease(const struct profile_job *job)
{
	struct store_status status;
	int64_t result;

	if (!is_only_tool(job) || remote_store_read_status(&job->store, &status) ||
	    (!status.is_leased && !job->is_lease_pending) ||
	    request_post(&job->store.process, REQUEST_LEASE, 0))
		return;
	if (status.is_leased)
		request_wait(&job->store.process, job->store.heap_index, REQUEST_LEASE, os_now_ms(),
			     &result);
}

static int take_snapshot(struct profile_job *job)
{
	struct profile_snapshot snapshot;
	u64 start_ms = os_now_ms(), now_ms;
	int error = remote_store_read(&job->store, &snapshot);

	if (error)
		return error;
	profile_snapshot_free(&job->snapshot);
	job->snapshot = snapshot;
	module_files_update(&job->files, &job->snapshot, job->store.process.directory);
	now_ms = os_now_ms();
	job->next_snapshot_ms = now_ms + max_size(SNAPSHOT_PAUSE_FACTOR * (now_ms - start_ms),
						  MIN_SNAPSHOT_PAUSE_MS);
	return 0;
}

/* Returns 0, an errno of the process's refusal, or an error of remote_store_read(). */
static int check_lease_request(struct profile_job *job)
{
	int64_t result;
	int error =
		request_poll(&job->store.process, job->store.heap_index, REQUEST_LEASE, &result);

	job->is_lease_pending = error == EINPROGRESS;
	if (error)
		return error == EINPROGRESS ? 0 : error;
	return result < 0 ? (int)min_size(-(u64)result, INT32_MAX) : 0;
}

static int poll_process(struct profile_job *job)
{
	static const u8 is_renewed = true;
	struct store_status status;
	int error = job->is_lease_pending ? check_lease_request(job) : 0;

	if (error || job->is_lease_pending)
		return error;
	error = remote_store_read_status(&job->store, &status);
	if (error)
		return error;
	if (status.is_leased)
		process_write(&job->store.process,
			      job->store.address + offsetof(struct store_status, is_renewed),
			      &is_renewed, sizeof(is_renewed));
	if (job->rss.start_ns != status.start_ns)
		job->rss = (struct rss_series){ .start_ns = status.start_ns };
	record_process_rss(&job->rss.timeline, status.start_ns, job->store.process.directory);
	return os_now_ms() >= job->next_snapshot_ms ? take_snapshot(job) : 0;
}

static int sample_for_duration(struct profile_job *job)
{
	u64 end_ms = os_now_ms() + job->duration_ms;
	int error = 0;

	for (bool is_last = false; !error && !is_last;) {
		usleep(min_size(sub_sat(end_ms, os_now_ms()), POLL_MS) * 1000);
		is_last = load_relaxed(is_interrupted) || os_now_ms() >= end_ms;
		if (is_last)
			job->next_snapshot_ms = 0;
		error = poll_process(job);
	}
	return error;
}

static int profile_process(void *argument)
{
	struct profile_job *job = argument;
	const struct store_status *status = &job->snapshot.store.status;
	int error = remote_store_open(&job->store, job->pid, O_RDWR);

	if (!error)
		error = begin_lease(job);
	if (error)
		return print_store_error(job->pid, error);
	error = sample_for_duration(job);
	end_lease(job);
	if (error && (error != ESRCH || !status->magic))
		return print_store_error(job->pid, error);
	if (!status->magic) {
		warnx("process %d has not used its heap meanwhile; the profile is empty", job->pid);
		job->snapshot.pid = job->pid;
		total_advance(&job->snapshot.store.total, 0);
	} else if (error) {
		warnx("process %d has ended or called exec; the profile ends before that",
		      job->pid);
	} else if (!status->interval_limit_bytes) {
		warnx("process %d stopped sampling before the end", job->pid);
	}
	/* A watcher's series covers the whole session. */
	if (!status->rss && job->rss.start_ns == status->start_ns)
		job->snapshot.rss = job->rss.timeline;
	return save_profile(job->output, &job->snapshot, &job->files);
}

static size_t parse_interval(const char *text)
{
	size_t bytes;

	if (!interval_type.parse(text_trim(text, text + strlen(text)), &bytes))
		usage_error("--sample takes %s, not '%s'", interval_type.expected, text);
	return bytes;
}

static int profile_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "duration", required_argument, NULL, 'd' },
		{ "sample", required_argument, NULL, 's' },
		{ "output", required_argument, NULL, 'o' },
		END_OF_OPTIONS,
	};
	static struct profile_job job = { .duration_ms = DEFAULT_DURATION_MS,
					  .interval_bytes = LEASE_DEFAULT_INTERVAL };
	const char *path = NULL, *operand;
	int status;

	for (int option; (option = next_output_option(argc, argv, options)) != -1;) {
		if (option == 'd')
			job.duration_ms = parse_duration("--duration", optarg);
		else if (option == 's')
			job.interval_bytes = parse_interval(optarg);
		else
			path = optarg;
	}
	operand = optional_operand(argc, argv);
	if (!operand)
		usage_error("no process given");
	job.pid = parse_pid(operand);
	job.output = choose_output_file(path, job.pid);
	catch_interrupts();
	status = watchdog_run(profile_process, &job, WATCHDOG_TIMEOUT_MS);
	if (status < 0)
		return print_store_error(job.pid, ETIMEDOUT);
	if (!status)
		warnx("wrote %s", job.output.path);
	return status;
}

const struct command profile_command = {
	.name = "profile",
	.arguments = "PID [--duration TIME] [--sample SIZE] [-o FILE]",
	.summary = "Sample a running process for a while, and write its heap profile",
	.details = "  --duration TIME  such as 30s, the default, or 5min; Ctrl-C ends it early\n"
		   "  --sample SIZE    the most bytes that one sample stands for, not 128K\n"
		   "  --output FILE    or -o FILE: the file, not karena.PID.pprof\n",
	.main = profile_main,
};
