// SPDX-License-Identifier: MIT
/*
 * zlib is loaded with libdw. A process that cannot load them, such as a static program, writes a
 * file with neither symbols nor compression, which pprof and `karena report` also read.
 */
#include "debug/profile/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"
#include "debug/backtrace/libdw.h"
#include "debug/backtrace/symbolizer.h"
#include "debug/runtime/output.h"

/* The fastest level, because the program is waiting. */
#define GZIP_MODE "wb1"

bool is_access_error(int error)
{
	return error == EACCES || error == EPERM || error == EROFS || error == ENOENT;
}

static int get_write_error(void)
{
	return errno ? errno : EIO;
}

static int write_compressed(const void *data, size_t bytes, void *file)
{
	return dw.gzfwrite(data, 1, bytes, file) == bytes ? 0 : get_write_error();
}

static int write_uncompressed(const void *data, size_t bytes, void *fd)
{
	return output_write(*(int *)fd, data, bytes) ? 0 : errno;
}

static int write_and_close(int fd, const struct profile_symbols *symbols,
			   const struct profile_snapshot *snapshot)
{
	gzFile file = symbolizer_is_loaded() ? dw.gzdopen(fd, GZIP_MODE) : NULL;
	int error;

	if (!file) {
		error = profile_encode(symbols, snapshot, write_uncompressed, &fd);
		os_close(fd);
		return error;
	}
	errno = 0;
	error = profile_encode(symbols, snapshot, write_compressed, file);
	return dw.gzclose(file) == Z_OK || error ? error : get_write_error();
}

int profile_file_replace(const char *path, const struct profile_symbols *symbols,
			 const struct profile_snapshot *snapshot)
{
	char temporary_path[PATH_MAX];
	struct stat old;
	int fd, error;

	if (snprintf(temporary_path, PATH_MAX, "%s~%d-%" PRIx32, path, getpid(),
		     (u32)get_realtime_ns()) >= PATH_MAX)
		return ENAMETOOLONG;
	fd = output_open(temporary_path, O_WRONLY | O_EXCL);
	if (fd < 0)
		return -fd;
	/* The user may have made the file private. */
	if (!lstat(path, &old) && S_ISREG(old.st_mode))
		fchmod(fd, old.st_mode & ACCESSPERMS);
	error = write_and_close(fd, symbols, snapshot);
	if (!error && rename(temporary_path, path))
		error = errno;
	if (error)
		unlink(temporary_path);
	return error;
}

/* A link, a device or another user's file keeps its identity. */
static bool is_replaceable(const char *path)
{
	struct stat file;

	return lstat(path, &file) || (S_ISREG(file.st_mode) && file.st_nlink == 1 &&
				      file.st_uid == geteuid() && file.st_mode & S_IWUSR);
}

int profile_file_write(const char *path, const struct profile_symbols *symbols,
		       const struct profile_snapshot *snapshot)
{
	int error = is_replaceable(path) ? profile_file_replace(path, symbols, snapshot) : EPERM,
	    fd;

	/* The file may be writable in a directory that is not, or be a mount point. */
	if (!is_access_error(error) && error != EBUSY && error != ENAMETOOLONG)
		return error;
	fd = output_open(path, O_WRONLY | O_TRUNC);
	return fd < 0 ? -fd : write_and_close(fd, symbols, snapshot);
}
