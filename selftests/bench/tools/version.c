// SPDX-License-Identifier: MIT
/*
 * LD_PRELOAD=LIBRARY version LIBRARY
 *
 * Prints the version that LIBRARY itself reports, if it has a known call for that, and on a second
 * line karena's backend.
 */
#include <dlfcn.h>
#include <err.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

/* Returns null unless @library itself defines @name: dlsym() also searches its dependencies. */
static void *find_function(void *library, const char *name)
{
	void *function = dlsym(library, name);
	struct link_map *expected, *owner;
	Dl_info info;

	if (!function || dlinfo(library, RTLD_DI_LINKMAP, (void *)&expected) ||
	    !dladdr1(function, &info, (void **)&owner, RTLD_DL_LINKMAP))
		return nullptr;
	return owner == expected ? function : nullptr;
}

static void print_string_result(void *library, const char *name)
{
	const char *(*get_string)() = find_function(library, name);

	if (get_string)
		puts(get_string());
}

static void print_jemalloc_version(void *library)
{
	int (*mallctl)(const char *, void *, size_t *, void *, size_t) =
		find_function(library, "mallctl");
	const char *version;
	size_t bytes = sizeof(version);

	if (mallctl && !mallctl("version", (void *)&version, &bytes, nullptr, 0))
		puts(version);
}

static void print_tcmalloc_version(void *library)
{
	const char *(*get_version)(int *, int *, const char **) =
		find_function(library, "tc_version");

	if (get_version)
		puts(get_version(nullptr, nullptr, nullptr));
}

/* mi_version() has one decimal digit for the patch level in early releases, and two in later. */
static void print_mimalloc_version(void *library)
{
	int (*get_version)() = find_function(library, "mi_version");
	int version = get_version ? get_version() : 0;
	int patch_base = version < 1000 ? 10 : 100, minor_base = version < 10000 ? 10 : 100;

	if (version)
		printf("%d.%d.%d\n", version / patch_base / minor_base,
		       version / patch_base % minor_base, version % patch_base);
}

static void print_libgc_version(void *library)
{
	unsigned int (*get_version)() = find_function(library, "GC_get_version");
	unsigned int version = get_version ? get_version() : 0;

	if (version)
		printf("%u.%u.%u\n", version >> 16, version >> 8 & 0xff, version & 0xff);
}

int main(int argc, char **argv)
{
	void *library = argc == 2 ? dlopen(argv[1], RTLD_LAZY | RTLD_NOLOAD) : nullptr;

	if (!library)
		errx(2, "usage: LD_PRELOAD=LIBRARY version LIBRARY");
	print_string_result(library, "gnu_get_libc_version");
	print_string_result(library, "karena_version");
	print_string_result(library, "karena_backend");
	print_jemalloc_version(library);
	print_tcmalloc_version(library);
	print_mimalloc_version(library);
	print_libgc_version(library);
	return 0;
}
