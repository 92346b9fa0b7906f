// SPDX-License-Identifier: MIT
/*
 * Runs the debug modes at start-up, at exit and on a dump request.
 *
 * The layers of user/debug, from the lowest. scripts/check-layers.py enforces their order.
 *
 *	runtime/	the mode set, reentrancy, the internal heap, output files
 *	backtrace/	capturing, storing, symbolizing and printing backtraces
 *	check/ leak/ profile/ trace/
 *			the modes, which do not include each other
 *	this directory	the code that combines modes: entry.c dispatches the program's
 *			calls, control.c starts and stops modes, fork.c orders their locks
 */
#include <stdlib.h>

#include "base/memcheck.h"
#include "base/options.h"
#include "base/report.h"
#include "core/fork.h"
#include "debug/check/check.h"
#include "debug/check/fault.h"
#include "debug/check/guard.h"
#include "debug/check/report.h"
#include "debug/control.h"
#include "debug/fork.h"
#include "debug/leak/leak.h"
#include "debug/leak/report.h"
#include "debug/profile/write.h"
#include "debug/request.h"
#include "debug/runtime/output.h"
#include "mark/world.h"

#define LOCK_TIMEOUT_MS 200

/* A program that is linked with -lmcheck sets this to a function that calls mcheck(). */
extern void (*volatile malloc_initialize_hook)(void) __asm__("__malloc_initialize_hook")
	__attribute__((weak, visibility("default")));

static bool are_all_locks_free(void)
{
	return debug_is_unlocked() && heap_is_unlocked();
}

/*
 * For a signal handler. Other threads release their locks before the timeout; the code that the
 * signal interrupted cannot.
 */
static bool wait_until_unlocked(bool (*is_unlocked)(void))
{
	for (int ms = 0; ms < LOCK_TIMEOUT_MS; ms++) {
		if (is_unlocked())
			return true;
		world_sleep_ms(1);
	}
	return false;
}

static bool dump_leaks(int fd)
{
	if (wait_until_unlocked(heap_is_unlocked))
		return leak_check_on_request(fd);
	leak_report_error(fd, LEAK_ERROR_BUSY);
	return false;
}

/* Writes the leak report to @fd and the profile to its file. Returns false on any error. */
static bool dump_reports(int fd)
{
	bool succeeded = true;

	if (mode_is_on(MODE_LEAKS))
		succeeded &= dump_leaks(fd);
	if (mode_is_on(MODE_PROFILE))
		succeeded &= profile_write(fd);
	return succeeded;
}

/* A signal handler may call exit() during an allocator call, with locks held. */
static void run_at_exit(void (*callback)(void), const char *error_prefix)
{
	bool was_in_runtime = debug_enter();

	if (!was_in_runtime || wait_until_unlocked(are_all_locks_free))
		callback();
	else
		report_to(output_get_log_fd(),
			  "%s: a signal handler called exit() during an allocator call",
			  error_prefix);
	debug_leave(was_in_runtime);
}

static void run_final_checks(void)
{
	if (under_memcheck)
		memcheck_mute();
	if (mode_is_on(MODE_CHECK))
		check_all_blocks(NULL);
	if (mode_is_on(MODE_LEAKS))
		leak_check_at_exit();
}

/* Registered before any other exit handler, so that it runs last, after all destructors. */
static void check_at_exit(int status, void *unused)
{
	(void)status, (void)unused;
	run_at_exit(run_final_checks, "cannot check the heap at exit");
}

static void apply_glibc_settings(void)
{
	u32 requested =
		options_get_parameter(&options.malloc_check, 0) % (2UL * ERROR_ACTION_ABORT);
	size_t perturb = options_get_parameter(&options.malloc_perturb, 0);

	if (requested && !options.check && options.guard != 1) {
		error_policy.disabled_actions = ~requested;
		/* glibc's checks do not distinguish malloc, new and new[]. */
		options.mismatch = false;
		debug_enable_modes(MODE_CHECK);
	}
	if (perturb)
		debug_set_perturb((int)perturb);
	if (&malloc_initialize_hook && malloc_initialize_hook)
		malloc_initialize_hook();
}

static bool get_leak_block_info(const void *start, struct leak_block_info *info)
{
	const struct block_record *record = check_get_record(start);

	if (record)
		*info = (struct leak_block_info){ record->bytes, record->allocated,
						  record->is_freed };
	return record;
}

/* Connects leak/ to the blocks of check/. Call it after guard_init(), which sets guard_range. */
static void init_leak_scan(void)
{
	leak_scan_init(&(struct leak_block_source){ .get_info = get_leak_block_info,
						    .find_external = guard_find_block,
						    .walk_external = guard_walk,
						    .external_start = guard_range.start,
						    .external_bytes = guard_range.bytes });
}

static void start_checking(void)
{
	u32 modes = (options.check ? MODE_CHECK : 0) | (options.leaks ? MODE_LEAKS : 0) |
		    (options.guard == 1 ? MODE_GUARD_ALL | MODE_CHECK : 0) |
		    (options.guard > 1 ? MODE_GUARD_SAMPLED : 0);

	if (under_memcheck) {
		/* Unless a checking mode is enabled, memcheck does all the reporting. */
		error_policy.disabled_actions = modes ? 0 : ERROR_ACTION_PRINT | ERROR_ACTION_ABORT;
		debug_enable_modes(MODE_VALGRIND);
	}
	if (!modes)
		return;
	debug_enable_modes(modes);
	if (options.guard)
		guard_init();
	if (modes & MODE_LEAKS)
		init_leak_scan();
	if (modes & (MODE_CHECK | MODE_GUARD_SAMPLED))
		fault_install_handler();
	if (modes & (MODE_CHECK | MODE_LEAKS)) {
		output_save_stderr();
		on_exit(check_at_exit, NULL);
	}
}

/* Runs after the constructor that parses the options, and before libc has initialized. */
__attribute__((constructor(102))) static void init_debug(void)
{
	debug_enter();
	start_checking();
	apply_glibc_settings();
	if (options.profile)
		debug_start_profiler();
	if (options.trace)
		debug_start_trace(options.trace);
	if (mode_is_on(MODE_PROFILE | MODE_LEAKS))
		request_install_handler(dump_reports);
	debug_leave(false);
}

__attribute__((destructor(101))) static void finalize_debug(void)
{
	if (mode_is_on(MODE_PROFILE))
		run_at_exit(profile_write_at_exit, "cannot write the profile");
}
