// SPDX-License-Identifier: MIT
#include "debug/runtime/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arena/os.h"
#include "base/options.h"
#include "base/report.h"

/* Above the descriptor numbers that programs and shells hard-code. */
#define MIN_INTERNAL_FD 200

static struct saved_fd saved_stderr, saved_log;

bool output_get_path(const char *base_path, char path[PATH_MAX])
{
	pid_t pid = getpid();

	if (options.first_pid == (u32)pid)
		return snprintf(path, PATH_MAX, "%s", base_path) < PATH_MAX;
	return snprintf(path, PATH_MAX, "%s.%d", base_path, pid) < PATH_MAX;
}

int output_open(const char *path, int flags)
{
	int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_CREAT | O_CLOEXEC | O_NOCTTY | flags,
			      0666);
	int moved_fd;

	if (fd < 0)
		return -errno;
	moved_fd = fcntl(fd, F_DUPFD_CLOEXEC, MIN_INTERNAL_FD);
	if (moved_fd < 0)
		return fd;
	os_close(fd);
	return moved_fd;
}

bool output_write(int fd, const void *data, size_t bytes)
{
	for (const char *cursor = data, *end = cursor + bytes; cursor < end;) {
		long written = syscall(SYS_write, fd, cursor, end - cursor);

		if (written < 0 && errno != EINTR)
			return false;
		cursor += written < 0 ? 0 : written;
	}
	return true;
}

bool saved_fd_init(struct saved_fd *saved, int fd)
{
	struct stat file;

	if (fd < 0 || fstat(fd, &file))
		return false;
	*saved = (struct saved_fd){ fd, file.st_dev, file.st_ino };
	return true;
}

bool saved_fd_is_valid(const struct saved_fd *saved)
{
	struct stat file;

	return saved->fd && !fstat(saved->fd, &file) && file.st_dev == saved->device &&
	       file.st_ino == saved->inode;
}

void output_save_stderr(void)
{
	if (!saved_stderr.fd)
		saved_fd_init(&saved_stderr,
			      fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, MIN_INTERNAL_FD));
}

static bool open_log(void)
{
	char path[PATH_MAX];
	int fd = output_get_path(options.log, path) ? output_open(path, O_WRONLY | O_APPEND) :
						      -ENAMETOOLONG;

	if (fd < 0)
		report("cannot write %s: %s", options.log, strerrordesc_np(-fd));
	return saved_fd_init(&saved_log, fd);
}

int output_get_log_fd(void)
{
	if (options.log && (saved_fd_is_valid(&saved_log) || open_log()))
		return saved_log.fd;
	return saved_fd_is_valid(&saved_stderr) ? saved_stderr.fd : STDERR_FILENO;
}

void output_reinit_child(void)
{
	if (saved_fd_is_valid(&saved_log))
		os_close(saved_log.fd);
	saved_log.fd = 0;
}
