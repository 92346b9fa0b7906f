/* SPDX-License-Identifier: MIT */
/*
 * Steps from a frame to its caller's by a union cfi_rule, so no frame pointers are needed. It makes
 * no system call and takes no lock. Stack reads are bounded, in case an unwind table is wrong.
 */
#ifndef KARENA_DEBUG_BACKTRACE_UNWIND_H
#define KARENA_DEBUG_BACKTRACE_UNWIND_H

#include "core/pagemap.h"
#include "debug/backtrace/cfi.h"

/* A larger frame indicates a corrupt stack. */
#define MAX_FRAME_BYTES (64 * MIB)

/* Threads write entries with no lock. One that is torn has the key of no return address. */
struct rule_cache_entry {
	u64 key_xor_rule;
	u64 rule;
};

/* @key identifies a return address and its module. Returns false if @entry has another key. */
FAST_PATH bool rule_cache_load(const struct rule_cache_entry *entry, u64 key, union cfi_rule *rule)
{
	rule->bits = load_relaxed(&entry->rule);
	return likely((load_relaxed(&entry->key_xor_rule) ^ rule->bits) == key);
}

FAST_PATH void rule_cache_store(struct rule_cache_entry *entry, u64 key, union cfi_rule rule)
{
	store_relaxed(&entry->rule, rule.bits);
	store_relaxed(&entry->key_xor_rule, key ^ rule.bits);
}

/* Returns an address that the stack of @sp does not extend past. */
uintptr_t unwind_get_stack_limit(uintptr_t sp);

/* Returns false unless @address is between the sp of @frame and @limit. */
FAST_PATH bool unwind_read_stack(const struct frame *frame, uintptr_t limit, uintptr_t address,
				 uintptr_t *word)
{
	if (unlikely(address - frame->sp > MAX_FRAME_BYTES) || unlikely(address >= limit))
		return false;
	*word = *(const uintptr_t *)address;
	return true;
}

FAST_PATH uintptr_t unwind_get_base(const struct frame *frame, uintptr_t cfa, enum cfi_base base)
{
	return likely(base == CFI_CFA) ? cfa : base == CFI_SP ? frame->sp : frame->fp;
}

/*
 * Replaces @frame with its caller's. Returns false if there is none. *@limit is from
 * unwind_get_stack_limit(), and is updated at a signal frame, where the stack may change.
 */
FAST_PATH bool unwind_step(struct frame *frame, uintptr_t *limit, union cfi_rule rule)
{
	struct frame caller = { .sp = (rule.cfa_base == CFI_SP ? frame->sp : frame->fp) +
				      rule.cfa_offset,
				.fp = frame->fp };

	if (!rule.cfa_base ||
	    (unlikely(rule.is_cfa_indirect) &&
	     !unwind_read_stack(frame, *limit, caller.sp, &caller.sp)) ||
	    !unwind_read_stack(frame, *limit,
			       unwind_get_base(frame, caller.sp, rule.return_base) +
				       rule.return_offset,
			       &caller.pc))
		return false;
	/* In an interrupted epilogue, the saved fp is below sp and has already been restored. */
	if (rule.fp_base)
		unwind_read_stack(frame, *limit,
				  unwind_get_base(frame, caller.sp, rule.fp_base) + rule.fp_offset,
				  &caller.fp);
	/* Pointer authentication uses the upper bits. */
	caller.pc &= low_bits(ADDRESS_BITS);
	if (unlikely(rule.is_signal_frame)) {
		caller.pc++;
		*limit = unwind_get_stack_limit(caller.sp);
	}
	*frame = caller;
	return caller.pc;
}

#endif /* KARENA_DEBUG_BACKTRACE_UNWIND_H */
