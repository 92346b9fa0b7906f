// SPDX-License-Identifier: MIT
#include "debug/control.h"

#include "base/options.h"
#include "base/report.h"
#include "core/init.h"
#include "debug/backtrace/libraries.h"
#include "debug/check/check.h"
#include "debug/fork.h"
#include "debug/profile/samples.h"
#include "debug/trace/trace.h"

static void update_modes(u32 enabled, u32 disabled)
{
	heap_init();
	debug_register_atfork();
	lock_acquire(&modes_lock);
	options.frames = clamp_size(options.frames, 1, BACKTRACE_MAX_DEPTH);
	stack_cache_invalidate();
	modes_update_locked(enabled, disabled);
	lock_release(&modes_lock);
}

void debug_enable_modes(u32 modes)
{
	update_modes(modes, 0);
}

void debug_disable_modes(u32 modes)
{
	update_modes(0, modes);
}

void debug_set_perturb(u8 byte)
{
	bool was_in_runtime = debug_enter();

	check_set_perturb(byte);
	if (byte)
		debug_enable_modes(MODE_PERTURB);
	else if (mode_is_on(MODE_PERTURB))
		debug_disable_modes(MODE_PERTURB);
	debug_leave(was_in_runtime);
}

void debug_start_profiler(void)
{
	if (samples_init())
		debug_enable_modes(MODE_PROFILE);
	else
		report("cannot profile: out of memory");
}

void debug_start_trace(const char *path)
{
	if (trace_open(path))
		debug_enable_modes(MODE_TRACE);
}

void debug_start_mtrace(const char *path)
{
	if (options.trace)
		return;
	debug_start_trace(path);
	/* After MODE_TRACE is on, so that dlopen() uses the internal heap and is not traced. */
	if (mode_is_on(MODE_TRACE))
		libraries_load();
}

void debug_stop_mtrace(void)
{
	if (options.trace || !mode_is_on(MODE_TRACE))
		return;
	debug_disable_modes(MODE_TRACE);
	trace_close();
}
