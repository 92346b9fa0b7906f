// SPDX-License-Identifier: MIT
#include "gc/libgc/init.h"

#include <ctype.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <karena/karena.h>
#include <pthread.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "gc/libgc/hooks.h"
#include "gc/libgc/log.h"

/* Up to this size there is a class for each multiple of MIN_ALIGN. */
#define MAX_INLINE_BYTES 256
#define OPERATOR_NEW "_Znwm"

extern char *libc_stack_end __asm__("__libc_stack_end");

struct alloc_mode alloc_mode;

/* Parses a decimal number with an optional K, M or G. */
static bool parse_size(const char *text, size_t *value)
{
	static const char units[] = "KMG";
	const char *unit;
	char *end;

	text += strspn(text, " \t");
	errno = 0;
	*value = strtoul(text, &end, 10);
	if (!isdigit((u8)*text) || errno)
		return false;
	unit = *end ? strchr(units, toupper((u8)*end)) : NULL;
	if (unit && ckd_mul(value, *value, KIB << 10 * (unit - units)))
		return false;
	end += !!unit;
	return !end[strspn(end, " \t\r\n")];
}

/* Returns 0 if the variable is not set or not valid. */
static size_t get_size_variable(const char *name)
{
	const char *text = secure_getenv(name);
	size_t value = 0;

	if (!text || parse_size(text, &value))
		return value;
	report("%s=%.40s is ignored: expected a number, with K, M or G for a size", name, text);
	return 0;
}

static void open_log_file(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);

	if (fd < 0)
		report("GC_LOG_FILE=%.200s is ignored: %m", path);
	else
		GC_set_log_fd(fd);
}

static void read_environment(void)
{
	size_t marker_count = get_size_variable("GC_MARKERS") ?: get_size_variable("GC_NPROCS");
	size_t max_heap_bytes = get_size_variable("GC_MAXIMUM_HEAP_SIZE");
	const char *log_path = secure_getenv("GC_LOG_FILE");
	const char *force_unmap = secure_getenv("GC_FORCE_UNMAP_ON_GCOLLECT");

	if (max_heap_bytes)
		karena_gc_set_heap_limit(max_heap_bytes);
	collector->reserve_heap(get_size_variable("GC_INITIAL_HEAP_SIZE"));
	GC_free_space_divisor = get_size_variable("GC_FREE_SPACE_DIVISOR") ?: GC_free_space_divisor;
	if (marker_count)
		settings.marker_count = min_size(marker_count, UINT16_MAX);
	if (log_path)
		open_log_file(log_path);
	if (force_unmap)
		settings.force_unmap_on_gcollect = strcmp(force_unmap, "0") != 0;
	settings.prints_stats =
		secure_getenv("GC_PRINT_STATS") || secure_getenv("GC_PRINT_VERBOSE_STATS");
	GC_all_interior_pointers |= !!secure_getenv("GC_ALL_INTERIOR_POINTERS");
	GC_dont_gc += !!secure_getenv("GC_DONT_GC");
	GC_find_leak |= !!secure_getenv("GC_FIND_LEAK");
}

static bool is_defined_in(const void *function, const char *library_name)
{
	Dl_info info;

	return function && dladdr(function, &info) && strstr(info.dli_fname, library_name);
}

/* libgccpp's operator new returns blocks that are scanned, and libkarena's does not. */
static void check_operator_new(void)
{
	if (is_defined_in(dlsym(RTLD_NEXT, OPERATOR_NEW), "libgccpp.so") &&
	    is_defined_in(dlsym(RTLD_DEFAULT, OPERATOR_NEW), "libkarena.so"))
		die("libkarena hides the operator new of libgccpp: "
		    "put libgccpp.so.1 before libkarena-gc.so in LD_PRELOAD or when linking");
	(void)dlerror();
}

static void update_alloc_mode(void)
{
	alloc_mode.pad_bytes = GC_all_interior_pointers ? COLLECTED_PAD_BYTES : 0;
	alloc_mode.normal_kind = GC_all_interior_pointers ? COLLECTED_SCANNED : COLLECTED_UNPADDED;
	alloc_mode.normal_lists_offset = collector->get_free_lists_offset(alloc_mode.normal_kind);
	alloc_mode.leaf_lists_offset = collector->get_free_lists_offset(COLLECTED_LEAF);
	store_release(&alloc_mode.inline_limit, MAX_INLINE_BYTES);
}

static void connect_to_collector(void)
{
	PRESERVE_ERRNO;

	collector = karena_gc_get_private_interface(KARENA_VERSION);
	if (!collector)
		die("libkarena-gc " KARENA_VERSION " needs libkarena of the same version");
	check_operator_new();
	read_environment();
	if (GC_find_leak)
		die_of_missing_feature("GC_find_leak");
	if (!GC_stackbottom)
		GC_stackbottom = libc_stack_end;
	hooks_update_parallel();
	collector->set_hooks(&libgc_hooks);
	update_alloc_mode();
}

void init_collector(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, connect_to_collector);
}

EXPORT void GC_init(void)
{
	get_collector();
}

EXPORT int GC_is_init_called(void)
{
	return !!load_acquire(&alloc_mode.inline_limit);
}

EXPORT int GC_get_all_interior_pointers(void)
{
	return GC_all_interior_pointers;
}

/* As in libgc, no other thread may be allocating. */
EXPORT void GC_set_all_interior_pointers(int value)
{
	GC_all_interior_pointers = !!value;
	if (load_acquire(&alloc_mode.inline_limit))
		update_alloc_mode();
}
