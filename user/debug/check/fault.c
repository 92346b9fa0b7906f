// SPDX-License-Identifier: MIT
#include "debug/check/fault.h"

#include "debug/backtrace/libraries.h"
#include "debug/check/guard.h"
#include "debug/check/report.h"
#include "debug/finding/finding.h"
#include "debug/runtime/context.h"
#include "debug/runtime/fault_handler.h"
#include "debug/runtime/modes.h"

/* The low bits are ignored, because the program may have added an offset to the pointer. */
#define OFFSET_BITS 24

struct fault {
	struct frame frame;
	const char *access;
	uintptr_t address;
	const uintptr_t *candidates; /* values that the faulting address may derive from */
	size_t candidate_count;
};

#if defined(__x86_64__)
#define PAGE_FAULT_WRITE 2

/* For a non-canonical address the CPU reports no fault address, so all registers are candidates. */
static struct fault decode_fault(const siginfo_t *info, const mcontext_t *machine)
{
	const uintptr_t *registers = (const uintptr_t *)machine->gregs;

	return (struct fault){ { registers[REG_RIP] + 1, registers[REG_RSP], registers[REG_RBP] },
			       registers[REG_ERR] & PAGE_FAULT_WRITE ? "write" : "read",
			       (uintptr_t)info->si_addr,
			       registers,
			       info->si_code == SI_KERNEL ? REG_RIP : 0 };
}
#elif defined(__aarch64__)
static struct fault decode_fault(const siginfo_t *info, const mcontext_t *machine)
{
	return (struct fault){ { machine->pc + 1, machine->sp, machine->regs[29] },
			       "access",
			       (uintptr_t)info->si_addr,
			       (const uintptr_t *)&machine->fault_address,
			       1 };
}
#endif

/* Excludes the top byte, which some CPUs ignore. */
static bool matches_pattern(uintptr_t address, u8 byte)
{
	return !((address ^ get_pattern_word(byte)) << 8 >> (8 + OFFSET_BITS));
}

static const char *get_pattern_description(uintptr_t address)
{
	if (matches_pattern(address, UNINITIALIZED_BYTE))
		return "it was read from uninitialised memory:";
	if (matches_pattern(address, FREED_BYTE))
		return "it was read from a freed block (use after free):";
	if (matches_pattern(address, REDZONE_BYTE))
		return "it was read from just outside a block:";
	return NULL;
}

/* Returns the candidate that consists of a fill pattern, or 0. */
static uintptr_t find_pattern_pointer(const struct fault *fault)
{
	for (size_t i = 0; i < fault->candidate_count; i++)
		if (get_pattern_description(fault->candidates[i]))
			return fault->candidates[i];
	return 0;
}

static struct misuse diagnose_fault(const struct fault *fault)
{
	uintptr_t pointer = find_pattern_pointer(fault);

	if (guard_contains((const void *)fault->address))
		return guard_diagnose_fault((const char *)fault->address, fault->access);
	if (pointer)
		return (struct misuse){ MISUSE_WILD_POINTER, get_pattern_description(pointer),
					.address = (const char *)pointer };
	return (struct misuse){ MISUSE_WILD_POINTER,
				fault->candidate_count && !fault->address ?
					"an impossible address, reported as" :
					"the program cannot access",
				.address = (const char *)fault->address };
}

/*
 * Runtimes fault on purpose, for null checks, safepoints and stack limits. So if the program has a
 * handler, only a guard page or a fill pattern shows that a fault is an error.
 */
static enum fault_action report_fault(const siginfo_t *info, const ucontext_t *context,
				      bool has_program_handler)
{
	struct fault fault = decode_fault(info, &context->uc_mcontext);
	bool is_guard_fault = guard_contains(info->si_addr);
	bool is_wild_pointer =
		mode_is_on(MODE_CHECK) && (!has_program_handler || find_pattern_pointer(&fault));

	if ((is_guard_fault || is_wild_pointer) && !debug_enter()) {
		struct misuse misuse = diagnose_fault(&fault);

		libraries_load();
		misuse_report(&misuse, &(struct call_site){ fault.frame.pc, fault.frame });
		findings_exit_if_uncollected();
		debug_leave(false);
	}
	return is_guard_fault ? FAULT_FATAL : FAULT_FORWARD;
}

void fault_install_handler(void)
{
	fault_handler_add_filter(SIGSEGV, report_fault);
	fault_handler_add_filter(SIGBUS, report_fault);
}
