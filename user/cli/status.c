// SPDX-License-Identifier: MIT
/* karena status. The library itself is asked for its backend, so the two cannot disagree. */
#include <dlfcn.h>
#include <err.h>
#include <karena/karena.h>
#include <linux/karena.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/device.h"
#include "cli/library.h"
#include "cli/text.h"

enum backend {
	BACKEND_NONE,
	/* As exit statuses, apart from any that a failing library might use. */
	BACKEND_DEVICE = 80,
	BACKEND_MMAP,
};

static enum backend ask_library(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	typeof(karena_backend) *backend = library ? dlsym(library, "karena_backend") : NULL;

	if (!backend) {
		warnx("%s", dlerror());
		return BACKEND_NONE;
	}
	return strcmp(backend(), "device") == 0 ? BACKEND_DEVICE : BACKEND_MMAP;
}

/* In a child, because with backend=device and no module the library ends the process. */
static enum backend probe_backend(const char *path)
{
	pid_t pid = fork_child();
	int status;

	if (!pid) {
		prctl(PR_SET_DUMPABLE, 0);
		_exit(ask_library(path));
	}
	if (waitpid(pid, &status, 0) < 0)
		err(EXIT_FAILURE, "cannot start the library");
	status = WIFEXITED(status) ? WEXITSTATUS(status) : BACKEND_NONE;
	return status == BACKEND_DEVICE || status == BACKEND_MMAP ? status : BACKEND_NONE;
}

static void print_line(const char *key, const char *value)
{
	printf("%-9s", key);
	print_visible(stdout, value);
	putchar('\n');
}

static const char *reason(enum backend backend, const struct device *device)
{
	if (backend == BACKEND_DEVICE)
		return "the module is loaded and " KARENA_DEVICE " is usable";
	if (device->problem)
		return device->problem;
	if (backend == BACKEND_NONE)
		return "the library did not start";
	if (getenv(OPTIONS_VARIABLE))
		return "the module is loaded, but " OPTIONS_VARIABLE " chooses mmap";
	return "the module is loaded, but the library could not attach to it";
}

static const char *reclaimer(enum backend backend, const struct device *device)
{
	if (backend == BACKEND_MMAP)
		return "by the library";
	if (!device->reclaims)
		return "by the library: " NO_RECLAIM;
	return "by the module, even while a program sleeps";
}

static int status_main(int argc, char **argv)
{
	const char *options = getenv(OPTIONS_VARIABLE);
	struct device device;
	enum backend backend;
	char *library;

	take_no_options(argc, argv);
	take_no_operands(argc, argv);
	library = library_find();
	backend = probe_backend(library);
	device = device_open();

	if (backend == BACKEND_NONE)
		print_line("backend", "none: programs would fail to start");
	else
		print_line("backend", backend == BACKEND_DEVICE ? "device" : "mmap");
	print_line("reason", reason(backend, &device));
	if (backend != BACKEND_NONE)
		print_line("reclaim", reclaimer(backend, &device));
	print_line("library", library);
	if (options)
		print_line("options", options);

	device_close(&device);
	free(library);
	return backend == BACKEND_NONE ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command status_command = {
	.name = "status",
	.arguments = "",
	.summary = "Say which backend a program would get, and why",
	.details =
		"It heeds " OPTIONS_VARIABLE ", and exits with 1 if a program could not start.\n",
	.main = status_main,
};
