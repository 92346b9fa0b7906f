// SPDX-License-Identifier: MIT
#include "cli/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/text.h"
#include "cli/watchdog.h"

#define MAX_SEGMENTS 64
#define MAX_NOTES_BYTES 4096
#define MAX_OBJECTS 16384 /* executable files in one process */
#define LIBRARY_NAME "/libkarena"
#define PTRACE_SCOPE_PATH "/proc/sys/kernel/yama/ptrace_scope"

struct inspect_note {
	Elf64_Nhdr header;
	char name[(sizeof(INSPECT_NOTE_NAME) + 3) / 4 * 4];
	s32 block_offset;
};

bool process_read(const struct process *process, u64 address, void *buffer, size_t bytes)
{
	ssize_t count;

	watchdog_begin_access();
	count = pread(process->memory, buffer, bytes, (off_t)address);
	watchdog_end_access();
	return count == (ssize_t)bytes;
}

bool process_write(const struct process *process, u64 address, const void *buffer, size_t bytes)
{
	ssize_t count;

	watchdog_begin_access();
	count = pwrite(process->memory, buffer, bytes, (off_t)address);
	watchdog_end_access();
	return count == (ssize_t)bytes;
}

/* Opening waits for an exec in progress. */
static int open_entry(int directory, const char *name, int flags)
{
	int fd;

	watchdog_begin_access();
	fd = openat(directory, name, flags | O_CLOEXEC);
	watchdog_end_access();
	return fd;
}

static FILE *open_stream(const struct process *process, const char *name)
{
	int fd = open_entry(process->directory, name, O_RDONLY);

	return fd < 0 ? NULL : allocated(fdopen(fd, "r"));
}

static bool read_line(FILE *stream, char **line, size_t *capacity)
{
	ssize_t length;

	watchdog_begin_access();
	length = getline(line, capacity, stream);
	watchdog_end_access();
	return length > 0;
}

bool process_read_status(const struct process *process, struct process_status *status)
{
	u64 peak_bytes = 0, other_bytes = 0;
	const struct {
		const char *key;
		u64 *sum;
		bool is_mask; /* in hexadecimal, where a size is in KiB */
	} fields[] = {
		{ "SigCgt:", &status->caught_signals, true },
		{ "ShdPnd:", &status->pending_signals, true },
		{ "VmSize:", &status->mapped_bytes, false },
		{ "VmHWM:", &peak_bytes, false },
		{ "VmData:", &status->writable_bytes, false },
		{ "VmPin:", &status->writable_bytes, false },
		{ "RssFile:", &other_bytes, false },
		{ "RssShmem:", &other_bytes, false },
		{ "RssAnon:", &status->anonymous_bytes, false },
		{ "VmSwap:", &status->swapped_bytes, false },
	};
	FILE *stream = open_stream(process, "status");
	size_t capacity = 0;
	char *line = NULL;

	*status = (struct process_status){};
	while (stream && read_line(stream, &line, &capacity)) {
		sscanf(line, "State: %c", &status->state);
		for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
			size_t length = strlen(fields[i].key);

			if (!strncmp(line, fields[i].key, length))
				*fields[i].sum += fields[i].is_mask ?
							  strtoull(line + length, NULL, 16) :
							  strtoull(line + length, NULL, 10) * KIB;
		}
	}
	if (stream)
		fclose(stream);
	free(line);
	/* As the module does: the kernel keeps a peak only of all resident pages. */
	status->peak_anonymous_bytes =
		max_size(sub_sat(peak_bytes, other_bytes), status->anonymous_bytes);
	return status->mapped_bytes;
}

static int add_heap(struct process *process, const struct inspect_note *note, u64 note_address)
{
	u64 address =
		note_address + offsetof(struct inspect_note, block_offset) + note->block_offset;
	struct inspect_block block;

	if (note->header.n_type != INSPECT_VERSION)
		return EPROTO;
	/* The loader may be halfway through mapping the object, or the heap not yet started. */
	if (process->heap_count == KARENA_MAX_HEAPS ||
	    !process_read(process, address, &block, sizeof(block)) || !block.self)
		return 0;
	if (block.self != address)
		return EBADMSG;
	process->heaps[process->heap_count++] = block;
	return 0;
}

static int search_notes(struct process *process, u64 address, const Elf64_Phdr *segment)
{
	size_t bytes = min_size(segment->p_memsz, MAX_NOTES_BYTES);
	size_t align = segment->p_align == 8 ? 8 : 4;
	char notes[MAX_NOTES_BYTES];
	struct inspect_note note;

	if (bytes < sizeof(note) || !process_read(process, address, notes, bytes))
		return 0;
	for (size_t offset = 0; offset + sizeof(note) <= bytes;) {
		memcpy(&note, notes + offset, sizeof(note));
		if (note.header.n_namesz == sizeof(INSPECT_NOTE_NAME) &&
		    !memcmp(note.name, INSPECT_NOTE_NAME, sizeof(INSPECT_NOTE_NAME)))
			return add_heap(process, &note, address + offset);
		offset = align_up(offset + sizeof(note.header) + note.header.n_namesz, align);
		offset = align_up(offset + note.header.n_descsz, align);
	}
	return 0;
}

/* The object's ELF header is mapped at @start. */
static int search_object(struct process *process, u64 start)
{
	Elf64_Phdr segments[MAX_SEGMENTS];
	u64 base = UINT64_MAX;
	Elf64_Ehdr header;
	size_t count;
	int error = 0;

	if (!process_read(process, start, &header, sizeof(header)) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
		return 0;
	count = min_size(header.e_phnum, MAX_SEGMENTS);
	if (!process_read(process, start + header.e_phoff, segments, count * sizeof(*segments)))
		return 0;
	for (size_t i = 0; i < count; i++)
		if (segments[i].p_type == PT_LOAD)
			base = min_size(base, segments[i].p_vaddr - segments[i].p_offset);
	for (size_t i = 0; i < count && !error; i++)
		if (segments[i].p_type == PT_NOTE)
			error = search_notes(process, start + segments[i].p_vaddr - base,
					     &segments[i]);
	return error;
}

/* Only files that have an executable mapping are read, so that no data file is paged in. */
static int search_mappings(struct process *process, FILE *maps)
{
	u64 header_address = 0, header_inode = 0;
	size_t capacity = 0, object_count = 0;
	char *line = NULL;
	int error = 0;

	while (!error && object_count < MAX_OBJECTS && read_line(maps, &line, &capacity)) {
		/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
		char *rest = line, *words[5];
		u64 inode;

		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			words[i] = strsep(&rest, " ");
		inode = words[4] ? strtoull(words[4], NULL, 10) : 0;
		if (!inode || !strchr(words[1], 'p'))
			continue;
		/* lld maps the first page of a small file once for each segment. */
		if (!strtoull(words[2], NULL, 16) && !(header_address && inode == header_inode)) {
			header_address = strtoull(words[0], NULL, 16);
			header_inode = inode;
		}
		if (!header_address || inode != header_inode || !strchr(words[1], 'x'))
			continue;
		process->maps_library |= rest && strstr(rest, LIBRARY_NAME);
		if (process->memory >= 0)
			error = search_object(process, header_address);
		header_address = 0;
		object_count++;
	}
	free(line);
	return error;
}

static bool has_memory(const struct process *process)
{
	struct process_status status;

	return process_read_status(process, &status);
}

/* The leader may have exited, leaving the address space to the other threads. */
static bool find_live_thread(struct process *process)
{
	int fd = open_entry(process->directory, "task", O_RDONLY | O_DIRECTORY);
	DIR *tasks = fd < 0 ? NULL : allocated(fdopendir(fd));
	bool is_found = false;

	for (const struct dirent *entry; tasks && !is_found && (entry = readdir(tasks));) {
		int directory = entry->d_name[0] == '.' ?
					-1 :
					open_entry(fd, entry->d_name, O_RDONLY | O_DIRECTORY);

		if (directory < 0)
			continue;
		close(process->directory);
		process->directory = directory;
		is_found = has_memory(process);
	}
	if (tasks)
		closedir(tasks);
	return is_found;
}

static int get_open_error(void)
{
	if (errno == ENOENT)
		return ESRCH;
	if (errno == EPERM)
		return EACCES;
	return errno ? errno : EIO;
}

int process_open_directory(struct process *process, pid_t pid)
{
	char path[sizeof("/proc/-2147483648")];

	snprintf(path, sizeof(path), "/proc/%d", pid);
	*process = (struct process){ .pid = pid, .memory = -1 };
	process->directory = open_entry(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
	if (process->directory < 0)
		return get_open_error();
	return has_memory(process) || find_live_thread(process) ? 0 : ENOENT;
}

int process_open(struct process *process, pid_t pid, int mode)
{
	int error = process_open_directory(process, pid), memory_error;
	FILE *maps;

	if (error)
		return error;
	/* The descriptor stays with this address space, so no write can reach a later exec. */
	process->memory = open_entry(process->directory, "mem", mode);
	memory_error = process->memory < 0 ? get_open_error() : 0;
	maps = open_stream(process, "maps");
	if (!maps)
		return get_open_error();
	error = search_mappings(process, maps);
	fclose(maps);
	if (error || memory_error)
		return error ? error : memory_error;
	return process->heap_count ? 0 : ENOENT;
}

void process_close(struct process *process)
{
	if (process->memory >= 0)
		close(process->memory);
	if (process->directory >= 0)
		close(process->directory);
}

static int read_ptrace_scope(void)
{
	FILE *stream = fopen(PTRACE_SCOPE_PATH, "re");
	int digit = stream ? fgetc(stream) : EOF;

	if (stream)
		fclose(stream);
	return digit == EOF ? 0 : digit - '0';
}

static const char *explain_denial(pid_t pid)
{
	char *path = format_text("/proc/%d", pid);
	int scope = read_ptrace_scope();
	struct stat directory;
	bool is_owned = !stat(path, &directory) && directory.st_uid == geteuid();

	free(path);
	if (scope == 3)
		return "kernel.yama.ptrace_scope is 3; boot with a lower value, or use the module";
	if (!geteuid())
		return "the tool lacks CAP_SYS_PTRACE; in a container, add that capability";
	if (!is_owned)
		return "it belongs to another user; use sudo";
	if (scope)
		return "Yama restricts ptrace; use sudo, or set kernel.yama.ptrace_scope to 0";
	return "it has changed its credentials or is not dumpable; use sudo";
}

char *process_explain_error(pid_t pid, int error)
{
	switch (error) {
	case ESRCH:
		return format_text("process %d does not exist", pid);
	case ENOENT:
		return format_text("process %d is not on karena (see `karena run`)", pid);
	case EACCES:
		return format_text("access to process %d is denied: %s", pid, explain_denial(pid));
	case EPROTO:
		return format_text("process %d has another version of karena; use that one's tool",
				   pid);
	case EBADMSG:
		return format_text("the heap of process %d is corrupt", pid);
	case ETIMEDOUT:
		return format_text("an access to process %d blocks in the kernel", pid);
	default:
		return format_text("cannot read process %d: %s", pid, strerror(error));
	}
}
