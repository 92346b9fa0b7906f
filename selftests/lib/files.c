// SPDX-License-Identifier: MIT
/* Reads and writes small files with plain system calls. */
#include "lib/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/check.h"

static int open_or_fail(const char *path, int flags)
{
	int fd = open(path, flags | O_CLOEXEC, 0644);

	if (fd < 0)
		check_failed(__FILE__, __LINE__, "cannot open %s", path);
	return fd;
}

char *read_text(const char *path, char *text, size_t capacity)
{
	int fd = open_or_fail(path, O_RDONLY);
	size_t length = 0;
	ssize_t bytes;

	while ((bytes = read(fd, text + length, capacity - 1 - length)) > 0)
		length += bytes;
	CHECK(bytes == 0);
	text[length] = '\0';
	close(fd);
	return text;
}

void write_text(const char *path, const char *text)
{
	int fd = open_or_fail(path, O_WRONLY | O_CREAT | O_TRUNC);

	CHECK_OP(write(fd, text, strlen(text)), ==, strlen(text));
	close(fd);
}

long read_number(const char *path, const char *key)
{
	size_t length = strlen(key);
	char text[8192];
	char *rest = read_text(path, text, sizeof(text));

	for (const char *line; (line = strsep(&rest, "\n"));)
		if (!strncmp(line, key, length) && (line[length] == ':' || line[length] == ' '))
			return strtol(line + length + 1, NULL, 10);
	check_failed(__FILE__, __LINE__, "no %s in %s", key, path);
}

int count_entries(const char *path)
{
	int fd = open_or_fail(path, O_RDONLY | O_DIRECTORY);
	struct dirent64 buffer[16];
	int count = 0;
	ssize_t bytes;

	while ((bytes = getdents64(fd, buffer, sizeof(buffer))) > 0)
		for (ssize_t at = 0; at < bytes; count++)
			at += ((struct dirent64 *)((char *)buffer + at))->d_reclen;
	close(fd);
	return count - 2;
}

const char *build_path(const char *name)
{
	static char path[PATH_MAX];
	char self[PATH_MAX] = "";

	/* A test program is BUILD/selftests/AREA/NAME. */
	CHECK(readlink("/proc/self/exe", self, sizeof(self) - 1) > 0);
	CHECK_OP(snprintf(path, sizeof(path), "%s/%s", dirname(dirname(dirname(self))), name), <,
		 sizeof(path));
	return path;
}

bool in_guest(void)
{
	return getenv("TEST_GUEST") != NULL;
}
