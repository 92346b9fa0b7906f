// SPDX-License-Identifier: MIT
/*
 * Runs each plugin that an argument names. "unload" unloads the last one, "chdir" changes
 * directory, and "replace" renames second.so to first.so.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "cases.h"

int main(int argc, char **argv)
{
	void *plugin = NULL;

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "unload")) {
			CHECK(plugin && !dlclose(plugin));
		} else if (!strcmp(argv[i], "chdir")) {
			CHECK(!chdir("/"));
		} else if (!strcmp(argv[i], "replace")) {
			CHECK(!rename("second.so", "first.so"));
		} else {
			plugin = dlopen(argv[i], RTLD_NOW);
			CHECK(plugin);
			((void (*)(void))dlsym(plugin, "run_plugin"))();
		}
	}
	return 0;
}
