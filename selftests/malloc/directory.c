// SPDX-License-Identifier: MIT
#include "malloc/directory.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/check.h"

struct invocation {
	const char *directory, *name, *options;
};

static void exec_in_directory(void *argument)
{
	const struct invocation *invocation = argument;

	CHECK(!chdir(invocation->directory));
	exec_scenario(invocation->name, invocation->options);
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
	return remove(path);
}

void run_scenario_in_directory(struct outcome *outcome, const char *name, const char *options)
{
	char directory[] = "/tmp/karena-scenario-XXXXXX";
	struct invocation invocation = { directory, name, options };

	CHECK(mkdtemp(directory));
	run_function(outcome, exec_in_directory, &invocation);
	CHECK(!nftw(directory, remove_entry, 1, FTW_DEPTH | FTW_PHYS));
}
