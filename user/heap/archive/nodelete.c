// SPDX-License-Identifier: MIT
/*
 * Only for libkarena-heap.a: keeps the plugin that contains it loaded after dlclose(), as the
 * shared library's -z nodelete does. Threads hold caches and destructors that refer to its code.
 */
#include <dlfcn.h>
#include <link.h>

/* dlopen is looked up at run time, because a reference to it makes a static link warn. */
[[gnu::constructor]] static void pin_plugin(void)
{
	struct dl_find_object module;
	typeof(&dlopen) open_module;

	if (_dl_find_object(pin_plugin, &module) || !*module.dlfo_link_map->l_name)
		return;
	open_module = dlsym(RTLD_DEFAULT, "dlopen");
	if (open_module)
		open_module(module.dlfo_link_map->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}
