// SPDX-License-Identifier: MIT
/*
 * karena dump. With -o the tool reads the samples itself. Otherwise it is the client of
 * debug/request.h, and reads them only if the process cannot write its own file.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/capture/remote_store.h"
#include "cli/capture/save.h"
#include "cli/command.h"
#include "cli/text.h"
#include "cli/watchdog.h"
#include "debug/request.h"
#include "mark/signals.h"

#define RETRY_MS 20
#define TIMEOUT_MS 10000
/* The process answers only when it has scanned its whole heap. */
#define RESPONSE_TIMEOUT_SECONDS 600

struct dump_job {
	pid_t pid;
	const char *path; /* of -o, or NULL */
	bool *is_inspected; /* shared */
	struct remote_store store;
	int error; /* of the inspection */
	struct store_status status; /* zero if @error is set */
};

/* The file that the process names is never used: the tool may have more privileges. */
static int dump_from_memory(const struct dump_job *job)
{
	struct output_file output = choose_output_file(job->path, job->pid);
	struct profile_snapshot snapshot;
	struct module_files files = {};
	int error = job->error ? job->error : remote_store_read(&job->store, &snapshot);

	if (error)
		return print_store_error(job->pid, error);
	module_files_update(&files, &snapshot, job->store.process.directory);
	if (save_profile(output, &snapshot, &files))
		return EXIT_FAILURE;
	fprintf(job->path ? stderr : stdout, "karena: wrote %s\n", output.path);
	return EXIT_SUCCESS;
}

static struct process_status read_process_status(const struct process *process)
{
	struct process_status status;

	if (!process_read_status(process, &status))
		exit(print_store_error(process->pid, ESRCH));
	return status;
}

/* An abstract socket belongs to one network namespace. */
static bool is_in_other_network(pid_t pid)
{
	char *path = format_text("/proc/%d/ns/net", pid);
	struct stat own, other;
	bool is_other = !stat("/proc/self/ns/net", &own) && !stat(path, &other) &&
			own.st_ino != other.st_ino;

	free(path);
	return is_other;
}

static int listen_on(unsigned int number)
{
	struct sockaddr_un address;
	socklen_t address_bytes = request_get_address(&address, number);
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, address_bytes) || listen(fd, SOMAXCONN))
		err(EXIT_FAILURE, "cannot make a socket");
	return fd;
}

static int accept_from(int listener, pid_t pid)
{
	int fd = accept(listener, NULL, NULL);
	struct ucred peer;
	socklen_t peer_bytes = sizeof(peer);

	if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) && peer.pid == pid)
		return fd;
	close(fd);
	return -1;
}

static siginfo_t create_request(void)
{
	siginfo_t info;

	memset(&info, 0, sizeof(info));
	info.si_signo = REQUEST_SIGNAL;
	info.si_code = REQUEST_CODE;
	info.si_pid = getpid();
	info.si_uid = getuid();
	if (getentropy(&info.si_value.sival_int, sizeof(int)))
		err(EXIT_FAILURE, "getentropy");
	return info;
}

/* Returns why the process cannot answer, or NULL after it has been sent @request. */
static const char *send_request(const struct process *process, siginfo_t *request)
{
	struct process_status status = read_process_status(process);

	if (process_is_stopped(&status))
		return "it is stopped";
	/* The signal would be fatal. */
	if (!(status.caught_signals & SIGNAL_BIT(REQUEST_SIGNAL)))
		return "it has no handler for requests";
	if (!(status.pending_signals & SIGNAL_BIT(REQUEST_SIGNAL)) &&
	    syscall(SYS_rt_sigqueueinfo, process->pid, REQUEST_SIGNAL, request))
		err(EXIT_FAILURE, "cannot signal process %d", process->pid);
	return NULL;
}

/* Returns a connection to the process, or -1 after a message. */
static int connect_to_process(const struct process *process)
{
	pid_t pid = process->pid;
	siginfo_t request = create_request();
	struct pollfd listener = { .fd = listen_on(request.si_value.sival_int), .events = POLLIN };
	const char *reason = is_in_other_network(pid) ? "it is in another network namespace" : NULL;
	int fd = -1;

	for (int elapsed_ms = 0; fd < 0 && !reason; elapsed_ms += RETRY_MS) {
		reason = elapsed_ms < TIMEOUT_MS ? send_request(process, &request) :
						   "it may be hung";
		if (!reason && poll(&listener, 1, RETRY_MS) > 0)
			fd = accept_from(listener.fd, pid);
	}
	/* A signal that is still queued then finds no listener. */
	close(listener.fd);
	if (reason)
		warnx("process %d does not answer: %s", pid, reason);
	return fd;
}

/* All is read before any is printed, so that a pager does not keep the process waiting. */
static enum request_status print_response(int fd, pid_t pid)
{
	struct timeval timeout = { .tv_sec = RESPONSE_TIMEOUT_SECONDS };
	FILE *response = allocated(fdopen(fd, "r"));
	char *text = NULL;
	size_t capacity;
	ssize_t length;
	int status;

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	length = getdelim(&text, &capacity, REQUEST_DONE, response);
	if (length <= 0 || text[length - 1] != REQUEST_DONE)
		errx(EXIT_FAILURE, "process %d did not finish its answer", pid);
	for (const char *cursor = text; *cursor; cursor++)
		putchar(*cursor == '\n' || (*cursor >= ' ' && *cursor <= '~') ? *cursor : '?');
	status = getc(response);
	fclose(response);
	free(text);
	return status == REQUEST_SUCCEEDED || status == REQUEST_NEEDS_TOOL ? status :
									     REQUEST_FAILED;
}

static int dump_on_request(const struct dump_job *job)
{
	int fd = connect_to_process(&job->store.process), status = EXIT_FAILURE;

	if (fd >= 0) {
		enum request_status result = print_response(fd, job->pid);

		if (result != REQUEST_NEEDS_TOOL)
			return result == REQUEST_SUCCEEDED ? EXIT_SUCCESS : EXIT_FAILURE;
		return dump_from_memory(job);
	}
	if (job->status.magic)
		status = dump_from_memory(job);
	return job->status.checks_leaks ? EXIT_FAILURE : status;
}

static bool answers_requests(const struct dump_job *job)
{
	/* Without access to its memory, the other signal's handler is the only evidence. */
	if (job->error == EACCES || job->error == ETIMEDOUT)
		return read_process_status(&job->store.process).caught_signals &
		       SIGNAL_BIT(REQUEST_LOG_SIGNAL);
	return job->status.answers_requests;
}

static int dump_reports(const struct dump_job *job)
{
	if (answers_requests(job))
		return dump_on_request(job);
	if (job->status.magic)
		return dump_from_memory(job);
	if (job->error && job->error != ENOENT && job->error != ENOTSUP)
		return print_store_error(job->pid, job->error);
	errx(EXIT_FAILURE, "process %d was not started with --leaks or --profile%s", job->pid,
	     job->error ? "" : "; `karena profile` can sample it now");
}

static int inspect_and_dump(void *argument)
{
	struct dump_job *job = argument;

	job->error = remote_store_open(&job->store, job->pid, O_RDONLY);
	if (!job->error)
		job->error = remote_store_read_status(&job->store, &job->status);
	*job->is_inspected = true;
	/* Unlike a return, exit() flushes standard output and checks it. */
	exit(job->path ? dump_from_memory(job) : dump_reports(job));
}

static int dump_process(pid_t pid, const char *path)
{
	struct dump_job job = { .pid = pid,
				.path = path,
				.is_inspected = shared_alloc(sizeof(bool)),
				.error = ETIMEDOUT };
	int status = watchdog_run(inspect_and_dump, &job, WATCHDOG_TIMEOUT_MS);

	if (status >= 0)
		return status;
	/* A process whose memory cannot be read may still answer a request. */
	if (path || *job.is_inspected || process_open_directory(&job.store.process, pid))
		return print_store_error(pid, ETIMEDOUT);
	return dump_reports(&job);
}

static int dump_main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		END_OF_OPTIONS,
	};
	const char *path = NULL, *operand;

	while (next_output_option(argc, argv, options) != -1)
		path = optarg;
	operand = optional_operand(argc, argv);
	if (!operand)
		usage_error("no process given");
	return dump_process(parse_pid(operand), path);
}

const struct command dump_command = {
	.name = "dump",
	.arguments = "PID [-o FILE]",
	.summary = "Get the leaks or the heap profile of a running process",
	.details =
		"  --output FILE  or -o FILE: read the samples of a process that has some, even\n"
		"                 one that is stopped or hung, and write its profile to FILE\n"
		"\nWithout it, a process that was started with `karena run --leaks` or `--profile`\n"
		"reports its leaks and writes its own file. If it cannot write that, the tool\n"
		"writes karena.PID.pprof.\n",
	.main = dump_main,
};
