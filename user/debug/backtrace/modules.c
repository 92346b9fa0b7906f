// SPDX-License-Identifier: MIT
/*
 * A backtrace's modules_state is 0 until its module ids are stored. Afterwards it is twice the
 * unload epoch of the last comparison, plus 1 if the ids matched the loaded modules.
 */
#include "debug/backtrace/modules.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.h"
#include "debug/runtime/internal_alloc.h"
#include "debug/runtime/loader.h"

#define NO_MODULE 0
#define DIRECTORY_BUFFER_BYTES 1024

struct lock modules_lock;

static struct map records_by_key, records_by_id;

struct build_id module_find_build_id(const struct dl_find_object *module)
{
	for (const Elf64_Phdr *segment = NULL;
	     (segment = module_find_segment(module, PT_NOTE, segment));) {
		const u8 *cursor = (const u8 *)(module->dlfo_link_map->l_addr + segment->p_vaddr);
		const u8 *end = cursor + segment->p_memsz;
		size_t align = max_size(segment->p_align, sizeof(Elf64_Word));

		while (cursor + sizeof(Elf64_Nhdr) <= end) {
			const Elf64_Nhdr *note = (const Elf64_Nhdr *)cursor;
			const u8 *payload =
				cursor + align_up(sizeof(*note) + note->n_namesz, align);

			cursor = payload + align_up(note->n_descsz, align);
			if (cursor <= end && note->n_type == NT_GNU_BUILD_ID &&
			    note->n_namesz == sizeof("GNU") &&
			    note->n_descsz <= MAX_BUILD_ID_BYTES &&
			    !memcmp(note + 1, "GNU", sizeof("GNU")))
				return (struct build_id){ payload, note->n_descsz };
		}
	}
	return (struct build_id){ (const u8 *)"", 0 };
}

u64 module_get_build_key(const struct dl_find_object *module)
{
	struct build_id build_id;

	if (!*module->dlfo_link_map->l_name)
		return 0;
	build_id = module_find_build_id(module);
	return module_get_key(module) + map_hash(build_id.start, build_id.bytes);
}

/* @path has PATH_MAX bytes. */
static bool read_link(int directory_fd, const char *name, char *path)
{
	long length = syscall(SYS_readlinkat, directory_fd, name, path, PATH_MAX - 1);

	if (length > 0)
		path[length] = '\0';
	return length > 0;
}

bool range_name_contains(const char *name, uintptr_t address)
{
	char *end;

	return strtoul(name, &end, 16) <= address && *end == '-' &&
	       address < strtoul(end + 1, NULL, 16);
}

/* Stores the absolute path of the file that is mapped at @address. */
static bool find_mapped_file(uintptr_t address, char *path)
{
	int fd = os_open("/proc/self/map_files", O_RDONLY | O_DIRECTORY);
	alignas(struct dirent64) char buffer[DIRECTORY_BUFFER_BYTES];
	bool is_found = false;

	if (fd < 0)
		return false;
	for (long bytes; !is_found && (bytes = getdents64(fd, buffer, sizeof(buffer))) > 0;)
		for (const char *cursor = buffer; !is_found && cursor < buffer + bytes;) {
			const struct dirent64 *entry = (const struct dirent64 *)cursor;

			is_found = range_name_contains(entry->d_name, address) &&
				   read_link(fd, entry->d_name, path);
			cursor += entry->d_reclen;
		}
	os_close(fd);
	return is_found;
}

/* AT_BASE is 0 under `ld.so PROGRAM`, where EXECUTABLE_LINK refers to the loader. */
static bool is_executable(const struct dl_find_object *module)
{
	return !*module->dlfo_link_map->l_name && getauxval(AT_BASE);
}

/* The result is valid while the caller holds modules_lock. */
static const char *resolve_path_locked(const struct dl_find_object *module)
{
	static char path[PATH_MAX] SPARSE;
	const char *name = module->dlfo_link_map->l_name;

	if (*name == '/')
		return name;
	if (is_executable(module) ? read_link(AT_FDCWD, EXECUTABLE_LINK, path) :
				    find_mapped_file((uintptr_t)module->dlfo_map_start, path))
		return path;
	return *name ? name : program_invocation_name;
}

static struct module_record *create_record_locked(const char *path, uintptr_t bias,
						  struct build_id build_id, u64 key)
{
	struct module_record *record;

	if (records_by_id.count == UINT16_MAX || !internal_map_reserve(&records_by_key) ||
	    !internal_map_reserve(&records_by_id))
		return NULL;
	record = internal_alloc(sizeof(*record) + strlen(path) + 1, 1, false);
	if (!record)
		return NULL;
	*record = (struct module_record){ .id = records_by_id.count + 1,
					  .build_id_bytes = build_id.bytes,
					  .bias = bias };
	memcpy(record->build_id, build_id.start, build_id.bytes);
	strcpy(record->path, path);
	map_put(&records_by_key, key, (uintptr_t)record);
	map_put(&records_by_id, record->id, (uintptr_t)record);
	return record;
}

static const struct module_record *intern_module(const struct dl_find_object *module)
{
	u64 key = module_get_build_key(module);
	struct module_record *record;

	lock_acquire(&modules_lock);
	record = (struct module_record *)map_get(&records_by_key, key);
	if (!record && (record = create_record_locked(resolve_path_locked(module),
						      module->dlfo_link_map->l_addr,
						      module_find_build_id(module), key)))
		record->is_executable = is_executable(module);
	lock_release(&modules_lock);
	return record;
}

const struct module_record *modules_add(const char *path, uintptr_t bias, struct build_id build_id)
{
	u64 key = (map_hash(path, strlen(path)) ^ bias) + map_hash(build_id.start, build_id.bytes);
	struct module_record *record;

	lock_acquire(&modules_lock);
	record = (struct module_record *)map_get(&records_by_key, key);
	if (!record)
		record = create_record_locked(path, bias, build_id, key);
	lock_release(&modules_lock);
	return record;
}

const struct module_record *modules_find(uintptr_t pc)
{
	struct dl_find_object module;

	return module_find(pc, &module) ? intern_module(&module) : NULL;
}

const struct module_record *modules_get(u16 id)
{
	const struct module_record *record;

	lock_acquire(&modules_lock);
	record = (const struct module_record *)map_get(&records_by_id, id);
	lock_release(&modules_lock);
	return record;
}

const struct module_record *modules_get_for_frame(backtrace_id id, size_t index)
{
	const struct backtrace *backtrace = depot_get_backtrace(id);

	if (!backtrace || !load_acquire(&backtrace->modules_state))
		return NULL;
	return modules_get(backtrace_get_module_ids(backtrace)[index]);
}

/* Consecutive frames in one module share a lookup. */
static void find_module_ids(const struct backtrace *backtrace, u16 *ids)
{
	struct dl_find_object module;
	bool is_found = false;
	u16 id = NO_MODULE;

	for (size_t i = 0; i < backtrace->depth; i++) {
		void *pc = (void *)(backtrace_get_pc(backtrace, i) - 1);

		if (!is_found || pc < module.dlfo_map_start || pc >= module.dlfo_map_end) {
			const struct module_record *record;

			is_found = module_find((uintptr_t)pc, &module);
			record = is_found ? intern_module(&module) : NULL;
			id = record ? record->id : NO_MODULE;
		}
		ids[i] = id;
	}
}

/* Threads that race to store the ids have the same frames on their stacks, and so the same ids. */
bool modules_bind_slow(const struct backtrace *backtrace, u32 unload_epoch)
{
	u16 ids[BACKTRACE_MAX_DEPTH], *stored_ids = backtrace_get_module_ids(backtrace);
	size_t bytes = backtrace->depth * sizeof(*ids);
	bool is_match;

	find_module_ids(backtrace, ids);
	if (!load_acquire(&backtrace->modules_state))
		memcpy(stored_ids, ids, bytes);
	is_match = !memcmp(stored_ids, ids, bytes);
	if (unload_epoch || is_match)
		store_release((u32 *)&backtrace->modules_state, 2 * unload_epoch + is_match);
	return is_match;
}
