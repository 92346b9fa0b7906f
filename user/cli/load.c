// SPDX-License-Identifier: MIT
/* karena load and karena unload, through libkmod. */
#include <err.h>
#include <errno.h>
#include <libkmod.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "cli/command.h"
#include "cli/device.h"

static struct kmod_ctx *open_context(void)
{
	struct kmod_ctx *context = kmod_new(NULL, NULL);

	if (!context)
		errx(EXIT_FAILURE, "cannot start libkmod");
	/* Its messages would repeat ours. */
	kmod_set_log_priority(context, 0);
	return context;
}

static struct kmod_module *module_by_name(struct kmod_ctx *context)
{
	struct kmod_module *module;
	int error = -kmod_module_new_from_name(context, MODULE_NAME, &module);

	if (error)
		errx(EXIT_FAILURE, "cannot look the module up: %s", strerror(error));
	return module;
}

static struct kmod_module *module_by_path(struct kmod_ctx *context, const char *path)
{
	struct kmod_module *module;
	int error = -kmod_module_new_from_path(context, path, &module);

	if (error)
		errx(EXIT_FAILURE, "%s: %s", path, strerror(error));
	if (strcmp(kmod_module_get_name(module), MODULE_NAME) != 0)
		errx(EXIT_FAILURE, "%s is not " MODULE_NAME ".ko", path);
	return module;
}

static void check_installed(const struct kmod_module *module)
{
	struct utsname system;

	if (!kmod_module_get_path(module) && !uname(&system))
		errx(EXIT_FAILURE,
		     "the module is not installed for Linux %s; name its file: karena load FILE",
		     system.release);
}

static const char *explain(int error)
{
	switch (error) {
	case EPERM:
		return "that takes root, and a kernel that is not locked down";
	case EINVAL:
	case ENOEXEC:
		return "the file is damaged or was built for another kernel (see dmesg)";
	case ENOKEY:
	case EKEYREJECTED:
		return "this kernel takes only modules signed with a key that it trusts";
	case EAGAIN:
	case EBUSY:
		return "it is in use (`karena stats` lists the processes)";
	default:
		return strerror(error);
	}
}

static int load_main(int argc, char **argv)
{
	struct kmod_module *module;
	struct kmod_ctx *context;
	const char *path;
	int error = EEXIST;

	take_no_options(argc, argv);
	path = optional_operand(argc, argv);
	context = open_context();
	module = path ? module_by_path(context, path) : module_by_name(context);
	if (kmod_module_get_initstate(module) != KMOD_MODULE_LIVE) {
		check_installed(module);
		error = -kmod_module_insert_module(module, 0, kmod_module_get_options(module));
	}
	if (error == EEXIST)
		warnx("the module is already loaded");
	else if (error)
		errx(EXIT_FAILURE, "cannot load the module: %s", explain(error));
	kmod_module_unref(module);
	kmod_unref(context);
	return EXIT_SUCCESS;
}

static int unload_main(int argc, char **argv)
{
	struct kmod_module *module;
	struct kmod_ctx *context;
	int error;

	take_no_options(argc, argv);
	take_no_operands(argc, argv);
	context = open_context();
	module = module_by_name(context);
	error = -kmod_module_remove_module(module, 0);
	if (error == ENOENT)
		warnx("the module is not loaded");
	else if (error)
		errx(EXIT_FAILURE, "cannot unload the module: %s", explain(error));
	kmod_module_unref(module);
	kmod_unref(context);
	return EXIT_SUCCESS;
}

const struct command load_command = {
	.name = "load",
	.arguments = "[FILE]",
	.summary = "Load the kernel module",
	.details = "FILE is a karena.ko built for this kernel; the default is the installed one.\n"
		   "Programs that are already running stay on the mmap backend.\n",
	.main = load_main,
};

const struct command unload_command = {
	.name = "unload",
	.arguments = "",
	.summary = "Unload the kernel module",
	.details = "The kernel refuses while any process uses it.\n",
	.main = unload_main,
};
