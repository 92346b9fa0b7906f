/* SPDX-License-Identifier: MIT */
/*
 * Loads that fail instead of crashing. Any page of a block or a root can be unreadable: because of
 * mprotect, a guard region, a protection key, munmap or a truncated file.
 *
 * Each load has an entry in an exception table, as in the kernel, so one that succeeds costs
 * nothing more. They work between nofault_enable() and nofault_disable(), in threads that leave
 * NOFAULT_SIGNALS unblocked. Every other fault goes to the program's handler.
 */
#ifndef KARENA_MARK_NOFAULT_H
#define KARENA_MARK_NOFAULT_H

#include "mark/signals.h"

#define NOFAULT_SIGNALS (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS))

#if defined(__x86_64__)
#define NOFAULT_LOAD "movq %1, %0"
#define NOFAULT_VECTOR_LOAD "movdqu %1, %0"
#define VECTOR_OUTPUT "=x"
#elif defined(__aarch64__)
#define NOFAULT_LOAD "ldr %0, %1"
#define NOFAULT_VECTOR_LOAD "ldr %q0, %1"
#define VECTOR_OUTPUT "=w"
#else
#error "the collector supports x86-64 and arm64"
#endif

/* @instruction, with an entry in the exception table that leads to the label "fault". */
#define WITH_FIXUP(instruction)                \
	"1: " instruction "\n"                 \
	".pushsection karena_fixups, \"aR\"\n" \
	".balign 4\n"                          \
	".long 1b - ., %l[fault] - .\n"        \
	".popsection"

typedef const char *word;
/* Two words, each as its low and its high half. */
typedef s32 word_pair __attribute__((vector_size(2 * sizeof(word)), aligned(sizeof(word))));

/* The caller holds the world lock. Repeating either call does nothing. */
void nofault_enable(void);
void nofault_disable(void);

/* Returns false, and leaves *@value unchanged, if the word at @address cannot be read. */
FAST_PATH bool load_nofault(const void *address, word *value)
{
	word result;

	__asm__ volatile goto(WITH_FIXUP(NOFAULT_LOAD)
			      : "=r"(result)
			      : "m"(*(const word *)address)
			      :
			      : fault);
	*value = result;
	return true;
fault:
#ifndef __clang__
	__attribute__((cold));
#endif
	return false;
}

/* Returns false, and leaves *@value unchanged, if either word at @address cannot be read. */
FAST_PATH bool load_pair_nofault(const void *address, word_pair *value)
{
	word_pair result;

	__asm__ volatile goto(WITH_FIXUP(NOFAULT_VECTOR_LOAD)
			      : VECTOR_OUTPUT(result)
			      : "m"(*(const word_pair *)address)
			      :
			      : fault);
	*value = result;
	return true;
fault:
	return false;
}

/* @bytes is a multiple of the word size. */
bool copy_nofault(void *destination, const void *source, size_t bytes);

/* A singly linked list that a running thread may be changing. */
struct foreign_list {
	const void *head; /* the address of the pointer to the first node */
	const void *end; /* the pointer in the last node */
	size_t next_offset;
};

/*
 * Visits the nodes until two successive passes agree, so @visit may get a node twice, or one that
 * has been freed. Returns false if they never do.
 */
bool foreign_list_for_each(struct foreign_list list, void (*visit)(const char *node, void *context),
			   void *context);

#endif /* KARENA_MARK_NOFAULT_H */
