// SPDX-License-Identifier: MIT
#include "debug/check/report.h"

#include <stdlib.h>

#include "base/report.h"
#include "debug/backtrace/print.h"
#include "debug/backtrace/symbolizer.h"
#include "debug/runtime/context.h"
#include "debug/runtime/output.h"

/* The backtrace of the faulty call is captured only once, so it can be deep. */
#define ERROR_BACKTRACE_DEPTH 32

struct error_policy error_policy;

struct error_report {
	const struct misuse *misuse;
	backtrace_id backtrace;
};

static const char kind_names[][16] = {
	[MISUSE_DOUBLE_FREE] = "double free",
	[MISUSE_INVALID_FREE] = "invalid free",
	[MISUSE_MISMATCHED_FREE] = "mismatched free",
	[MISUSE_OVERFLOW] = "overflow",
	[MISUSE_UNDERFLOW] = "underflow",
	[MISUSE_USE_AFTER_FREE] = "use after free",
	[MISUSE_WILD_POINTER] = "wild pointer",
};

static const char family_names[][8] = { "malloc", "new", "new[]", "" };

static void print_section(int fd, const char *title, const char *detail, backtrace_id id)
{
	if (id == NO_BACKTRACE)
		return;
	report_to(fd, "  %s%s:", title, detail);
	print_backtrace(fd, id);
}

static void print_report(void *argument)
{
	const struct error_report *error = argument;
	const struct misuse *misuse = error->misuse;
	struct block_record record = misuse->record;
	int fd = output_get_log_fd();

	if (misuse->block)
		report_to(fd, "%s: %s at offset %td of a block of %zu bytes at %p",
			  kind_names[misuse->kind], misuse->description,
			  misuse->address - misuse->block, (size_t)record.bytes, misuse->block);
	else
		report_to(fd, "%s: %s %#lx", kind_names[misuse->kind], misuse->description,
			  (uintptr_t)misuse->address);
	print_section(fd, misuse->is_deferred ? "noticed" : "here", "", error->backtrace);
	print_section(fd, "freed", "", record.freed);
	print_section(fd, "allocated by ", family_names[record.family], record.allocated);
}

void misuse_print(const struct misuse *misuse, const struct call_site *call)
{
	symbolizer_run(print_report,
		       &(struct error_report){
			       misuse, call ? capture_backtrace(call, ERROR_BACKTRACE_DEPTH) :
					      NO_BACKTRACE });
}

enum mcheck_status misuse_to_mcheck_status(enum misuse_kind kind)
{
	if (kind == MISUSE_NONE)
		return MCHECK_OK;
	if (kind == MISUSE_DOUBLE_FREE || kind == MISUSE_USE_AFTER_FREE)
		return MCHECK_FREE;
	return kind == MISUSE_OVERFLOW ? MCHECK_TAIL : MCHECK_HEAD;
}

/* The program's mcheck() and SIGABRT handlers run with in_debug_runtime cleared. */
void misuse_handle(const struct misuse *misuse, const struct call_site *call)
{
	struct lock *outer_lock = outer_lock_release();

	if (!error_policy.handler && !(error_policy.disabled_actions & ERROR_ACTION_PRINT))
		misuse_print(misuse, call);
	debug_leave(false);
	if (error_policy.handler)
		error_policy.handler(misuse_to_mcheck_status(misuse->kind));
	else if (!(error_policy.disabled_actions & ERROR_ACTION_ABORT))
		abort();
	debug_enter();
	if (outer_lock)
		outer_lock_acquire(outer_lock);
}
