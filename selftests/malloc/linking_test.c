// SPDX-License-Identifier: MIT
/* Other ways into a program than the dynamic linker's: -static and dlopen. */
#include <karena/karena.h>
#include <limits.h>

#include "lib/harness.h"

TEST(static_program_runs_on_the_same_backend)
{
	const char *argv[] = { build_path("selftests/malloc/helpers/static"), NULL };
	struct outcome child;

	run_program(&child, argv, NULL);
	EXPECT_SUCCESS(&child);
	EXPECT_STREQ(karena_backend(), child.out);
}

TEST(dlopen_and_dlclose_with_threads_running_and_little_static_tls)
{
	/* These leave the least spare static TLS that glibc can be set to. */
	const char *env[] = { "GLIBC_TUNABLES=glibc.rtld.nns=1:glibc.rtld.optional_static_tls=0",
			      NULL };
	char library[PATH_MAX];
	const char *argv[] = { NULL, library, NULL };
	struct outcome child;

	snprintf(library, sizeof(library), "%s", build_path("libkarena.so"));
	argv[0] = build_path("selftests/malloc/helpers/plugin_host");
	run_program(&child, argv, env);
	EXPECT_SUCCESS(&child);
}

TEST_HARNESS_MAIN
