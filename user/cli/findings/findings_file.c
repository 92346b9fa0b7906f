// SPDX-License-Identifier: MIT
/*
 * A descendant may change its user, as servers' workers do, so any user may append to the file.
 * Only those that have inherited its random name can find it, since its directory is unreadable.
 */
#include "cli/findings/findings_file.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/text.h"

static char *directory, *path;
static pid_t owner_pid;

static void remove_file(void)
{
	if (getpid() != owner_pid)
		return;
	if (path)
		unlink(path);
	rmdir(directory);
}

const char *findings_file_create(void)
{
	const char *parent = getenv("TMPDIR");
	uint64_t random[2];
	int fd;

	parent = parent && *parent ? parent : "/tmp";
	directory = format_text("%s/karena-findings-XXXXXX", parent);
	if (!mkdtemp(directory))
		err(EXIT_FAILURE, "cannot create a directory in %s", parent);
	owner_pid = getpid();
	atexit(remove_file);
	if (getentropy(random, sizeof(random)))
		err(EXIT_FAILURE, "getentropy");
	path = format_text("%s/%016" PRIx64 "%016" PRIx64, directory, random[0], random[1]);
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 || fchmod(fd, 0622) || close(fd) || chmod(directory, 0711))
		err(EXIT_FAILURE, "cannot create %s", path);
	return path;
}

/* O_NONBLOCK, in case the program has replaced the file with a FIFO. */
FILE *findings_file_take(void)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (!file)
		err(EXIT_FAILURE, "cannot read the findings in %s", path);
	remove_file();
	return file;
}
