/* SPDX-License-Identifier: MIT */
/* Reports a heap error and applies the error policy. Every error of check/ passes through here. */
#ifndef KARENA_DEBUG_CHECK_REPORT_H
#define KARENA_DEBUG_CHECK_REPORT_H

#include <mcheck.h>

#include "debug/backtrace/capture.h"
#include "debug/check/misuse.h"

/* The bits of MALLOC_CHECK_. */
enum error_action {
	ERROR_ACTION_PRINT = 1,
	ERROR_ACTION_ABORT = 2,
};

struct error_policy {
	u32 disabled_actions; /* a mask of enum error_action */
	void (*handler)(enum mcheck_status status); /* from mcheck(); replaces both actions */
};

extern HIDDEN struct error_policy error_policy;

/*
 * These require in_debug_runtime, and that the caller holds no lock but the outer lock. @call is
 * NULL at exit. misuse_handle() applies error_policy, and so may abort.
 */
void misuse_print(const struct misuse *misuse, const struct call_site *call);
COLD void misuse_handle(const struct misuse *misuse, const struct call_site *call);

enum mcheck_status misuse_to_mcheck_status(enum misuse_kind kind);

#endif /* KARENA_DEBUG_CHECK_REPORT_H */
