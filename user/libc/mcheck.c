// SPDX-License-Identifier: MIT
/* glibc's <mcheck.h>, on the checker. Unlike glibc's, it can start after the first malloc. */
#include <mcheck.h>

#include "base/options.h"
#include "debug/backtrace/libraries.h"
#include "debug/check/check.h"
#include "debug/check/report.h"
#include "debug/control.h"
#include "debug/entry.h"

static int start_checking(void (*handler)(enum mcheck_status), u32 modes)
{
	bool was_in_runtime = debug_enter();

	error_policy.handler = handler;
	/* glibc's mcheck does not distinguish malloc, new and new[]. */
	if (!options.check && options.guard != 1)
		options.mismatch = false;
	debug_enable_modes(modes);
	libraries_load();
	debug_leave(was_in_runtime);
	return 0;
}

EXPORT int mcheck(void (*abortfunc)(enum mcheck_status))
{
	return start_checking(abortfunc, MODE_CHECK);
}

EXPORT int mcheck_pedantic(void (*abortfunc)(enum mcheck_status))
{
	return start_checking(abortfunc, MODE_CHECK | MODE_PEDANTIC);
}

EXPORT void mcheck_check_all(void)
{
	struct call_site call = CALL_SITE(CALLER);

	if (!mode_is_on(MODE_CHECK) || debug_enter())
		return;
	check_all_blocks(&call);
	debug_leave(false);
}

EXPORT enum mcheck_status mprobe(void *ptr)
{
	struct call_site call = CALL_SITE(CALLER);
	enum misuse_kind kind;

	if (!mode_is_on(MODE_CHECK) || debug_enter())
		return MCHECK_DISABLED;
	kind = check_block(ptr, &call);
	debug_leave(false);
	return misuse_to_mcheck_status(kind);
}
