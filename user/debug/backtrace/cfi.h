/* SPDX-License-Identifier: MIT */
/*
 * Interprets the call frame information in a loaded module's .eh_frame. It makes no system call,
 * takes no lock, allocates nothing and needs no library, so it can first be used inside malloc() in
 * any process.
 */
#ifndef KARENA_DEBUG_BACKTRACE_CFI_H
#define KARENA_DEBUG_BACKTRACE_CFI_H

#include "base/util.h"

/* @pc is a return address; @sp and @fp are the register values after that return. */
struct frame {
	uintptr_t pc, sp, fp;
};

/* What an offset is added to. The CFA, or canonical frame address, is the caller's sp. */
enum cfi_base {
	CFI_NONE,
	CFI_SP,
	CFI_FP,
	CFI_CFA
};

/* How to compute the caller's registers from a frame's sp and fp. */
union cfi_rule {
	struct {
		int64_t cfa_offset : 24;
		int64_t return_offset : 16; /* of the word that holds the return address */
		int64_t fp_offset : 16; /* of the word that holds the caller's fp */
		u64 cfa_base : 2; /* CFI_NONE: the caller is unknown */
		u64 return_base : 2;
		u64 fp_base : 2; /* CFI_NONE: fp is unchanged */
		u64 is_cfa_indirect : 1; /* the CFA is the word at that address */
		u64 is_signal_frame : 1; /* the "return address" is the interrupted instruction */
	};
	u64 bits;
};

/*
 * The rule at the instruction @pc, in the module whose PT_GNU_EH_FRAME segment is at @header, which
 * may be NULL. It is all zero if there is none, or if it needs a register other than sp and fp.
 */
union cfi_rule cfi_find_rule(const void *header, uintptr_t pc);

#endif /* KARENA_DEBUG_BACKTRACE_CFI_H */
