// SPDX-License-Identifier: MIT
/*
 * No one path is right for every process: it may be in a container or a chroot, have changed
 * directory, or have had its files deleted or replaced, and only root may open /proc/PID/map_files.
 * So each candidate is tried, and checked against the build id and the size that the module had.
 */
#include "cli/capture/module_files.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/text.h"
#include "cli/watchdog.h"
#include "debug/profile/encode.h"

#define MAX_OPENED_MODULES 4096
#define MAX_SEGMENTS 64
#define MAX_NOTES_BYTES 4096
#define DELETED_SUFFIX " (deleted)"

struct search {
	int directory;
	const struct store_module *module;
	int fd;
};

static bool has_build_id(int fd, const Elf64_Phdr *notes, const struct store_module *module)
{
	char text[MAX_NOTES_BYTES];
	ssize_t bytes = pread(fd, text, min_size(notes->p_filesz, sizeof(text)), notes->p_offset);

	return bytes > 0 && memmem(text, bytes, module->build_id, module->build_id_bytes);
}

static bool matches_module(int fd, const struct store_module *module)
{
	Elf64_Phdr segments[MAX_SEGMENTS];
	Elf64_Ehdr header;
	ssize_t bytes;
	u64 limit = 0;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
		return false;
	bytes = pread(fd, segments, min_size(header.e_phnum, MAX_SEGMENTS) * sizeof(*segments),
		      header.e_phoff);
	for (ssize_t i = 0; i < bytes / (ssize_t)sizeof(*segments); i++) {
		if (segments[i].p_type == PT_LOAD)
			limit = module->bias + segments[i].p_vaddr + segments[i].p_memsz;
		if (segments[i].p_type == PT_NOTE && module->build_id_bytes &&
		    has_build_id(fd, &segments[i], module))
			return true;
	}
	return !module->build_id_bytes && limit == module->limit;
}

/* The process chose the path, and opening a device can have side effects. */
static int open_regular_file(int directory, const char *path)
{
	int path_fd = openat(directory, path, O_PATH | O_CLOEXEC), fd = -1;
	char *link = format_text("/proc/self/fd/%d", path_fd);
	struct stat file;

	if (path_fd >= 0 && !fstat(path_fd, &file) && S_ISREG(file.st_mode) && file.st_size)
		fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (path_fd >= 0)
		close(path_fd);
	free(link);
	return fd;
}

/* Tries @prefix + @path, relative to the process's directory, unless a file has matched already. */
static bool try_file(struct search *search, const char *prefix, const char *path)
{
	char *joined;

	if (search->fd >= 0 || !path)
		return false;
	joined = format_text("%s%s", prefix, path);
	watchdog_begin_access();
	search->fd = open_regular_file(search->directory, joined);
	if (search->fd >= 0 && !matches_module(search->fd, search->module)) {
		close(search->fd);
		search->fd = -1;
	}
	watchdog_end_access();
	free(joined);
	return search->fd >= 0;
}

/* Returns "map_files/START-END" for the mapping that contains @address, or NULL. */
static char *find_mapping_link(int directory, u64 address)
{
	int fd = openat(directory, "map_files", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *links = fd < 0 ? NULL : allocated(fdopendir(fd));
	char *link = NULL;

	for (const struct dirent *entry; links && !link && (entry = readdir(links));)
		if (range_name_contains(entry->d_name, address))
			link = format_text("map_files/%s", entry->d_name);
	if (links)
		closedir(links);
	return link;
}

static char *read_mapped_path(int directory, const char *link)
{
	char path[PATH_MAX];
	ssize_t length = link ? readlinkat(directory, link, path, sizeof(path)) : -1;
	ssize_t suffix_start = length - (ssize_t)strlen(DELETED_SUFFIX);

	if (suffix_start > 0 && !memcmp(path + suffix_start, DELETED_SUFFIX, length - suffix_start))
		length = suffix_start;
	return length > 0 ? format_text("%.*s", (int)length, path) : NULL;
}

static char *get_debug_path(const struct store_module *module)
{
	char digits[BUILD_ID_TEXT_BYTES];

	format_build_id(module, digits);
	return *digits ? format_text("/usr/lib/debug/.build-id/%.2s/%s.debug", digits, digits + 2) :
			 NULL;
}

static struct opened_module open_module(int directory, const struct store_module *module,
					const char *recorded_path)
{
	struct search search = { directory, module, -1 };
	char *debug_path = get_debug_path(module), *link, *mapped_path;
	const char *path = recorded_path;
	struct opened_module opened;

	watchdog_begin_access();
	link = find_mapping_link(directory, module->start);
	mapped_path = read_mapped_path(directory, link);
	watchdog_end_access();
	/* The kernel shows a path from the reader's root if it can, and else from the process's. */
	if (try_file(&search, "", link) || try_file(&search, "", "exe") ||
	    try_file(&search, "root", mapped_path) || try_file(&search, "", mapped_path))
		path = mapped_path ? mapped_path : recorded_path;
	try_file(&search, *recorded_path == '/' ? "root" : "cwd/", recorded_path);
	try_file(&search, *recorded_path == '/' ? "" : "/proc/self/cwd/", recorded_path);
	opened = (struct opened_module){ search.fd, format_text("%s", path) };
	/* A debug file has all that symbolizing needs. libdw looks for one only outside a
	 * container. */
	search.fd = -1;
	if (try_file(&search, "root", debug_path) || try_file(&search, "", debug_path)) {
		if (opened.fd >= 0)
			close(opened.fd);
		opened.fd = search.fd;
	}
	free(debug_path);
	free(link);
	free(mapped_path);
	return opened;
}

static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static void close_modules(struct module_files *files)
{
	for (; files->modules.count; files->modules.count--) {
		struct opened_module *module = &files->modules.at[files->modules.count - 1];

		if (module->fd >= 0)
			close(module->fd);
		free(module->path);
	}
}

void module_files_update(struct module_files *files, const struct profile_snapshot *snapshot,
			 int process_directory)
{
	size_t count = min_size(snapshot_get_count(snapshot, TABLE_MODULES), MAX_OPENED_MODULES);

	if (files->start_ns != snapshot->store.status.start_ns) {
		files->start_ns = snapshot->store.status.start_ns;
		close_modules(files);
		raise_descriptor_limit();
	}
	while (files->modules.count < count) {
		const struct store_module *module = &snapshot->modules[files->modules.count];
		struct opened_module opened =
			open_module(process_directory, module, snapshot->paths + module->path);

		*array_add(&files->modules) = opened;
	}
}

void module_files_free(struct module_files *files)
{
	close_modules(files);
	free(files->modules.at);
}
