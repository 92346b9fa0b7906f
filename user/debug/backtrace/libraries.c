// SPDX-License-Identifier: MIT
#include "debug/backtrace/libraries.h"

#include <errno.h>
#include <unistd.h>

#include "base/options.h"
#include "debug/backtrace/symbolizer.h"
#include "debug/runtime/loader.h"
#include "debug/runtime/modes.h"
#include "mark/world.h"

bool are_libraries_initialized;

/* libc sets program_invocation_name and environ when it initializes. */
void libraries_load_slow(void)
{
	if (!*program_invocation_name && !environ)
		return;
	/* A profiler that was started at run time must not load a library inside malloc(). */
	if (!options.profile &&
	    !mode_is_on(~(u32)(PROFILER_MODES | MODE_PERTURB | MODE_VALGRIND | MODE_EVER_ENABLED)))
		return;
	if (exchange(&are_libraries_initialized, true))
		return;
	if (mode_is_on(MODE_LEAKS))
		world_init();
	if (loader_init())
		symbolizer_load();
}
