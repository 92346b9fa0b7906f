/* SPDX-License-Identifier: MIT */
/*
 * The modules that backtraces refer to. A record is immutable and never freed, so a frame can be
 * symbolized after its module has been unloaded or the process has changed directory. All functions
 * require in_debug_runtime.
 */
#ifndef KARENA_DEBUG_BACKTRACE_MODULES_H
#define KARENA_DEBUG_BACKTRACE_MODULES_H

#include "debug/backtrace/depot.h"

#define MAX_BUILD_ID_BYTES 32
#define EXECUTABLE_LINK "/proc/self/exe"

struct module_record {
	u16 id; /* dense, from 1 */
	bool is_executable; /* EXECUTABLE_LINK refers to its file, even after a rename or unlink */
	u8 build_id_bytes; /* 0 if unknown */
	u8 build_id[MAX_BUILD_ID_BYTES];
	uintptr_t bias;
	char path[]; /* absolute, unless /proc is unavailable */
};

struct build_id {
	const u8 *start;
	size_t bytes;
};

extern HIDDEN struct lock modules_lock;

/* Points into the loaded @module; it has 0 bytes if there is none. Makes no system call. */
struct dl_find_object;
struct build_id module_find_build_id(const struct dl_find_object *module);

/*
 * Distinguishes @module from any other build or file that has been loaded at its address. Returns 0
 * for the program, which is never unloaded.
 */
u64 module_get_build_key(const struct dl_find_object *module);

/* @name is that of a link in /proc/PID/map_files: "START-END", in hexadecimal. */
bool range_name_contains(const char *name, uintptr_t address);

/* Returns the record of a module that need not be loaded, or NULL. Creates it on first use. */
const struct module_record *modules_add(const char *path, uintptr_t bias, struct build_id build_id);

/* Returns the record of the loaded module that contains @pc, or NULL. Creates it on first use. */
const struct module_record *modules_find(uintptr_t pc);
/* Returns NULL if no record has @id. */
const struct module_record *modules_get(u16 id);

/* Returns the module that contained frame @index of backtrace @id at its capture, or NULL. */
const struct module_record *modules_get_for_frame(backtrace_id id, size_t index);

/*
 * The frames of @backtrace must be on the caller's stack. The first call stores their modules.
 * Later calls return false if other modules are now loaded at those addresses.
 *
 * The result is cached until @unload_epoch changes. Pass 0 if unloads are not being observed.
 */
bool modules_bind_slow(const struct backtrace *backtrace, u32 unload_epoch);

static inline bool modules_bind(const struct backtrace *backtrace, u32 unload_epoch)
{
	u32 state = load_acquire(&backtrace->modules_state);

	if (likely(unload_epoch) && likely(state / 2 == unload_epoch))
		return state % 2;
	return modules_bind_slow(backtrace, unload_epoch);
}

#endif /* KARENA_DEBUG_BACKTRACE_MODULES_H */
