// SPDX-License-Identifier: MIT
/*
 * A runtime is a loaded object that exports std::get_new_handler. The search starts with the
 * caller's object and its dependencies. After a tail call to new the return address is in some
 * other object, so it continues with all objects, in load order.
 *
 * A plugin that hides its runtime's symbols calls its own operator new, and never gets here.
 */
#include "libc/cxx_runtime.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>

#include "base/report.h"

#define GET_NEW_HANDLER "_ZSt15get_new_handlerv"
#define THROW_BAD_ALLOC "_ZSt17__throw_bad_allocv"
/* No allocation of this size succeeds, and rounding it up does not overflow. */
#define IMPOSSIBLE_BYTES ((size_t)PTRDIFF_MAX + 1)

/* Null if the runtime came later, with a plugin. */
__attribute__((weak)) EXPORT new_handler linked_get_new_handler(void) __asm__(GET_NEW_HANDLER);
__attribute__((weak)) EXPORT void linked_throw_bad_alloc(void) __asm__(THROW_BAD_ALLOC);

/* The object that contains @address, or NULL. */
static const struct link_map *find_object(const void *address)
{
	struct link_map *object;
	Dl_info symbol;

	return address && dladdr1(address, &symbol, (void **)&object, RTLD_DL_LINKMAP) ? object :
											 NULL;
}

/* The first of the null-terminated @symbols that the runtime of the object @path defines. */
static void *find_in_scope(const char *path, const char *const *symbols)
{
	void *handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD), *function = NULL;
	const struct link_map *runtime;

	if (!handle)
		return NULL;
	runtime = find_object(dlsym(handle, GET_NEW_HANDLER));
	for (; runtime && *symbols && !function; symbols++) {
		void *definition = dlsym(handle, *symbols);

		if (find_object(definition) == runtime)
			function = definition;
	}
	dlclose(handle);
	return function;
}

struct path_query {
	size_t skip_count;
	char path[PATH_MAX];
};

static int copy_object_path(struct dl_phdr_info *object, size_t, void *argument)
{
	struct path_query *query = argument;

	if (query->skip_count--)
		return 0;
	(void)snprintf(query->path, sizeof(query->path), "%s", object->dlpi_name);
	return 1;
}

/* One dl_iterate_phdr for each object: dlopen in its callback would invert the loader's locks. */
static NOINLINE void *find_in_any_scope(const char *const *symbols)
{
	struct path_query query;
	void *function = NULL;

	for (size_t index = 0; !function; index++) {
		query.skip_count = index;
		if (!dl_iterate_phdr(copy_object_path, &query))
			break;
		function = find_in_scope(query.path, symbols);
	}
	return function;
}

static void *find_first_function(const char *const *symbols, uintptr_t caller)
{
	const struct link_map *object = find_object((const void *)caller);
	void *function = object ? find_in_scope(object->l_name, symbols) : NULL;

	return function ? function : find_in_any_scope(symbols);
}

void *cxx_find_function(const char *symbol, uintptr_t caller)
{
	return find_first_function((const char *[]){ symbol, NULL }, caller);
}

void *cxx_pin_function(void *function)
{
	const struct link_map *object = find_object(function);

	return object && dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD) ? function : NULL;
}

/* The global scope comes first, as it did when the caller's std::set_new_handler was bound. */
new_handler cxx_get_new_handler(uintptr_t caller)
{
	new_handler (*get_handler)(void) = linked_get_new_handler;

	if (!get_handler)
		get_handler = dlsym(RTLD_DEFAULT, GET_NEW_HANDLER);
	if (!get_handler)
		get_handler = cxx_find_function(GET_NEW_HANDLER, caller);
	return get_handler ? get_handler() : NULL;
}

/*
 * A static runtime has only the archive members that the plugin uses, so it may lack
 * std::__throw_bad_alloc. It does have the plain or the aligned operator new, which throws for
 * IMPOSSIBLE_BYTES. Each of the three ignores the arguments that it does not declare.
 */
void cxx_throw_bad_alloc(size_t bytes, uintptr_t caller)
{
	static const char *const symbols[] = { THROW_BAD_ALLOC, "_Znwm", "_ZnwmSt11align_val_t",
					       NULL };
	void (*throw_function)(size_t bytes, size_t align);

	if (linked_throw_bad_alloc)
		linked_throw_bad_alloc();
	throw_function = find_first_function(symbols, caller);
	if (throw_function)
		throw_function(IMPOSSIBLE_BYTES, sizeof(void *));
	die("out of memory: new of %zu bytes failed, with no C++ runtime to throw", bytes);
}
