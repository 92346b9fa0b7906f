// SPDX-License-Identifier: MIT
/*
 * A debug file is found by build id under DEBUG_ROOT, or by .gnu_debuglink in the directories that
 * GDB searches. dwfl_standard_find_debuginfo() would do both, but it also queries debuginfod.
 */
#include "debug/backtrace/debug_files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.h"
#include "debug/runtime/output.h"

#define DEBUG_ROOT "/usr/lib/debug"
#define CRC_BUFFER_BYTES (64 * KIB)

/* O_NONBLOCK, in case @path has been replaced with a FIFO. */
static int open_file(const char *path)
{
	return move_fd_high(os_open(path, O_RDONLY | O_NONBLOCK));
}

static bool has_crc(int fd, u32 expected_crc)
{
	u8 buffer[CRC_BUFFER_BYTES];
	unsigned long crc = 0;
	long bytes;

	for (off_t offset = 0;
	     (bytes = syscall(SYS_pread64, fd, buffer, sizeof(buffer), offset)) > 0;
	     offset += bytes)
		crc = dw.crc32(crc, buffer, bytes);
	return !bytes && crc == expected_crc;
}

static int open_debuglink(const char *module_name, const char *debuglink, u32 crc,
			  char **debug_path)
{
	static const struct {
		char prefix[16], subdirectory[8];
	} directories[] = { { "", "" }, { "", ".debug/" }, { DEBUG_ROOT, "" } };
	char real_path[PATH_MAX], path[PATH_MAX];

	if (!realpath(module_name, real_path))
		return -1;
	*strrchr(real_path, '/') = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
		int length = snprintf(path, sizeof(path), "%s%s/%s%s", directories[i].prefix,
				      real_path, directories[i].subdirectory, debuglink);
		int fd = length < PATH_MAX ? open_file(path) : -1;

		if (fd < 0)
			continue;
		if (has_crc(fd, crc)) {
			*debug_path = strdup(path);
			return fd;
		}
		os_close(fd);
	}
	return -1;
}

/* libdw also calls this for a file's .gnu_debugaltlink, with a @crc of 0. */
static int find_debug_file(Dwfl_Module *module, void **user_data, const char *module_name,
			   Dwarf_Addr base, const char *file_name, const char *debuglink,
			   GElf_Word crc, char **debug_path)
{
	int fd = dw.dwfl_build_id_find_debuginfo(module, user_data, module_name, base, file_name,
						 debuglink, crc, debug_path);

	if (fd >= 0 || !debuglink || !crc)
		return fd;
	return open_debuglink(module_name, debuglink, crc, debug_path);
}

Dwfl *debug_files_begin(void)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = find_debug_file };

	return dw.dwfl_begin(&callbacks);
}

static bool has_build_id(Dwfl_Module *module, const struct module_record *record)
{
	const unsigned char *bits;
	GElf_Addr address;

	return dw.dwfl_module_build_id(module, &bits, &address) == record->build_id_bytes &&
	       !memcmp(bits, record->build_id, record->build_id_bytes);
}

Dwfl_Module *debug_files_open(Dwfl *dwfl, const struct module_record *record)
{
	int fd = record->is_executable ? open_file(EXECUTABLE_LINK) : -1;
	Dwfl_Module *module;

	if (fd < 0)
		fd = open_file(record->path);
	if (fd < 0)
		return NULL;
	/* On success @dwfl owns @fd. */
	module = dw.dwfl_report_elf(dwfl, record->path, record->path, fd, record->bias, true);
	if (!module)
		os_close(fd);
	return module && (!record->build_id_bytes || has_build_id(module, record)) ? module : NULL;
}
