// SPDX-License-Identifier: MIT
/*
 * The watcher is no child of the program, is in another session, and keeps none of the program's
 * descriptors but standard error. It needs no ptrace access. It finds the program's descendants by
 * the parts of the mirror file that hold data.
 *
 * The shell learns of a process's end before its file is written. So the watcher listens on an
 * abstract socket that is named after the program's file, and on one for the descendants' files. It
 * closes a connection once it has written the file of every process that had ended by then.
 */
#include "cli/capture/watcher.h"

#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arena/os.h"
#include "cli/capture/watched_process.h"
#include "cli/command.h"
#include "cli/library.h"
#include "cli/text.h"
#include "cli/watchdog.h"

#define MIN_POLL_MS 10
#define MAX_POLL_MS 250
#define WAIT_TIMEOUT_MS 120000
/* Bounds the descriptors, and the mirrors that wait to be written. */
#define MAX_PROCESSES 1024
#define MAX_CONNECTIONS 16

enum listener_id {
	LISTENER_PROGRAM,
	LISTENER_DESCENDANTS,
	LISTENER_COUNT
};

struct watcher {
	const char *path;
	struct stat old_file; /* zero if there was none */
	pid_t program_pid; /* 0 once it has ended */
	int mirror_file, listeners[LISTENER_COUNT];
	ARRAY_OF(struct watched_process) processes; /* the oldest first */
	struct map pids; /* the set of those of @processes */
};

/* What the program needs to find the mirror. */
struct mirror_location {
	pid_t pid;
	int fd;
};

static socklen_t get_address(struct sockaddr_un *address, const char *path, enum listener_id id)
{
	char *first_copy = format_text("%s", path), *second_copy = format_text("%s", path);
	struct stat directory = {};

	stat(dirname(first_copy), &directory);
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	(void)snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
		       "karena-%d-%lx-%lx-%.56s", id, directory.st_dev, directory.st_ino,
		       basename(second_copy));
	free(first_copy);
	free(second_copy);
	return sizeof(address->sun_family) + 1 + strlen(address->sun_path + 1);
}

/* Any process can bind the name, so another user's is not waited for. */
static void wait_for_listener(const char *path, enum listener_id id)
{
	struct pollfd connection = { socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
				     POLLIN, 0 };
	struct sockaddr_un address;
	socklen_t address_bytes = get_address(&address, path, id);
	struct ucred peer;
	socklen_t peer_bytes = sizeof(peer);

	if (connection.fd < 0)
		return;
	if (!connect(connection.fd, (struct sockaddr *)&address, address_bytes) &&
	    !getsockopt(connection.fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) &&
	    (!peer.uid || peer.uid == geteuid()))
		poll(&connection, 1, WAIT_TIMEOUT_MS);
	close(connection.fd);
}

void watcher_wait_for_file(const char *path)
{
	const char *suffix = strrchr(path, '.');

	wait_for_listener(path, LISTENER_PROGRAM);
	if (suffix && parse_positive(suffix + 1)) {
		char *program_path = allocated(strndup(path, suffix - path));

		wait_for_listener(program_path, LISTENER_DESCENDANTS);
		free(program_path);
	}
}

/* Returns -1 if the watcher of another run with the same file still has that listener. */
static int open_listener(const char *path, enum listener_id id)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	struct sockaddr_un address;
	socklen_t address_bytes = get_address(&address, path, id);

	if (fd < 0 ||
	    (!bind(fd, (struct sockaddr *)&address, address_bytes) && !listen(fd, SOMAXCONN)))
		return fd;
	close(fd);
	return -1;
}

static void close_listener(struct watcher *watcher, enum listener_id id)
{
	if (watcher->listeners[id] >= 0)
		close(watcher->listeners[id]);
	watcher->listeners[id] = -1;
}

static size_t accept_connections(const struct watcher *watcher, int fds[MAX_CONNECTIONS])
{
	size_t count = 0;

	for (enum listener_id id = 0; id < LISTENER_COUNT; id++)
		while (watcher->listeners[id] >= 0 && count < MAX_CONNECTIONS &&
		       (fds[count] = accept(watcher->listeners[id], NULL, NULL)) >= 0)
			count++;
	return count;
}

/* A process that is still running when there is no room is tried again at the next scan. */
static void add_process(struct watcher *watcher, pid_t pid)
{
	struct watched_process process;
	bool is_needed;

	if (map_get(&watcher->pids, pid) ||
	    !watched_process_open(&process, watcher->mirror_file, pid))
		return;
	watched_process_check_end(&process);
	is_needed = !process.has_ended || watched_process_needs_file(&process);
	if (is_needed && watcher->processes.count < MAX_PROCESSES) {
		*array_add(&watcher->processes) = process;
		map_set(&watcher->pids, pid, true);
		return;
	}
	if (is_needed && process.has_ended)
		warnx("process %d leaves no profile: %d others are being watched", pid,
		      MAX_PROCESSES);
	watched_process_close(&process);
}

static void scan_mirror_file(struct watcher *watcher)
{
	for (off_t offset = MIRROR_BYTES;
	     (offset = lseek(watcher->mirror_file, offset, SEEK_DATA)) > 0;) {
		pid_t pid = (pid_t)(offset / MIRROR_BYTES);

		add_process(watcher, pid);
		offset = (off_t)((pid + 1) * MIRROR_BYTES);
	}
}

static void write_profile(const struct watcher *watcher, struct watched_process *process)
{
	char *path;

	if (process->pid == watcher->program_pid)
		return watched_process_write(process, (struct output_file){ watcher->path, false },
					     &watcher->old_file);
	path = format_text("%s.%d", watcher->path, process->pid);
	watched_process_write(process, (struct output_file){ path, true }, &(struct stat){});
	free(path);
}

/* Writes the files of the processes that have ended, and removes those processes. */
static void update_processes(struct watcher *watcher)
{
	size_t running_count = 0;

	for (size_t i = 0; i < watcher->processes.count; i++)
		watched_process_check_end(&watcher->processes.at[i]);
	/* After that check, so that it finds each descendant that ended before the program. */
	scan_mirror_file(watcher);
	for (size_t i = 0; i < watcher->processes.count; i++) {
		struct watched_process *process = &watcher->processes.at[i];

		if (!process->has_ended) {
			watched_process_poll(process);
			watcher->processes.at[running_count++] = *process;
			continue;
		}
		if (watched_process_needs_file(process))
			write_profile(watcher, process);
		if (process->pid == watcher->program_pid)
			watcher->program_pid = 0;
		map_take(&watcher->pids, process->pid);
		watched_process_close(process);
	}
	watcher->processes.count = running_count;
}

static bool is_mirror_file_locked(const struct watcher *watcher)
{
	struct flock lock = { .l_type = F_WRLCK };

	return !fcntl(watcher->mirror_file, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

/*
 * Waits for a connection, for the end of the oldest process, or for about half a step of an RSS
 * series of @elapsed_ms. Each process adds a millisecond, which bounds the watcher's CPU share.
 */
static void wait_for_event(const struct watcher *watcher, u64 elapsed_ms)
{
	size_t count = watcher->processes.count;
	struct pollfd fds[] = { { watcher->listeners[LISTENER_PROGRAM], POLLIN, 0 },
				{ watcher->listeners[LISTENER_DESCENDANTS], POLLIN, 0 },
				{ count ? watcher->processes.at->pidfd : -1, POLLIN, 0 } };

	poll(fds, ARRAY_SIZE(fds),
	     (int)(clamp_size(elapsed_ms / TIMELINE_POINTS / 2, MIN_POLL_MS, MAX_POLL_MS) + count));
}

static void watch_processes(struct watcher *watcher)
{
	u64 start_ms = os_now_ms();

	for (bool is_done = false; !is_done;) {
		int connections[MAX_CONNECTIONS];
		size_t connection_count;

		wait_for_event(watcher, os_now_ms() - start_ms);
		connection_count = accept_connections(watcher, connections);
		update_processes(watcher);
		/* A process can begin a mirror after that scan, and then unlock by exec or exit. */
		if (!watcher->processes.count && !is_mirror_file_locked(watcher)) {
			update_processes(watcher);
			is_done = !watcher->processes.count;
		}
		/* A daemon must not hold up the next run, or a pipe from standard error. */
		if (!watcher->program_pid) {
			close_listener(watcher, LISTENER_PROGRAM);
			dup2(STDIN_FILENO, STDERR_FILENO);
		}
		if (is_done)
			close_listener(watcher, LISTENER_DESCENDANTS);
		while (connection_count)
			close(connections[--connection_count]);
	}
}

/* Whatever ends the program, such as a signal to its whole cgroup, must not end the watcher. */
static void detach_from_program(void)
{
	int null_fd;

	setsid();
	signal(SIGHUP, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	signal(SIGTERM, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	prctl(PR_SET_NAME, "karena-watcher");
	closefrom(STDERR_FILENO + 1);
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	do
		null_fd = open("/dev/null", O_RDWR);
	while (null_fd >= 0 && null_fd < STDERR_FILENO);
}

static bool open_descriptors(struct watcher *watcher)
{
	u64 pid = watcher->program_pid;
	int fd = memfd_create("karena-profile", MFD_ALLOW_SEALING);

	if (fd < 0 || ftruncate(fd, MIRROR_FILE_BYTES) ||
	    pwrite(fd, &pid, sizeof(pid), 0) != sizeof(pid) || fcntl(fd, F_ADD_SEALS, MIRROR_SEALS))
		return false;
	watcher->mirror_file = fd;
	for (enum listener_id id = 0; id < LISTENER_COUNT; id++)
		watcher->listeners[id] = open_listener(watcher->path, id);
	add_process(watcher, watcher->program_pid);
	return watcher->processes.count;
}

/* Runs in a child of the program's process, which exits so that the watcher is an orphan. */
static void fork_watcher(struct watcher *watcher, struct mirror_location *location)
{
	pid_t pid;

	detach_from_program();
	if (!open_descriptors(watcher))
		return;
	pid = fork();
	if (pid) {
		*location = (struct mirror_location){ pid, watcher->mirror_file };
		return;
	}
	os_init();
	watch_processes(watcher);
	_exit(EXIT_SUCCESS);
}

/* An orphan would become the child of a program that is init or a subreaper. */
static bool can_start_watcher(const struct stat *file)
{
	struct rlimit file_limit = {};
	int is_subreaper = 0;

	prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
	getrlimit(RLIMIT_FSIZE, &file_limit);
	return (!file->st_mode || S_ISREG(file->st_mode)) && getpid() != 1 && !is_subreaper &&
	       file_limit.rlim_cur >= MIRROR_FILE_BYTES;
}

void watcher_start(const char *path)
{
	struct watcher watcher = { .path = path, .program_pid = getpid() };
	struct mirror_location *location;
	pid_t child;

	watcher_wait_for_file(path);
	/* A link such as /dev/stdout would name another file in the watcher. */
	lstat(path, &watcher.old_file);
	if (!can_start_watcher(&watcher.old_file))
		return;
	location = shared_alloc(sizeof(*location));
	child = fork();
	if (!child) {
		fork_watcher(&watcher, location);
		_exit(EXIT_SUCCESS);
	}
	if (child > 0)
		waitpid(child, NULL, 0);
	if (location->pid > 0) {
		char *option =
			format_text("profile_mirror=/proc/%d/fd/%d", location->pid, location->fd);

		library_add_option(option);
		free(option);
	}
	shared_free(location, sizeof(*location));
}
