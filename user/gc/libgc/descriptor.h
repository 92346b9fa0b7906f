/* SPDX-License-Identifier: MIT */
/* libgc's mark descriptors, which say where the pointers of a block of a custom kind are. */
#ifndef KARENA_GC_LIBGC_DESCRIPTOR_H
#define KARENA_GC_LIBGC_DESCRIPTOR_H

#include "gc/libgc/variables.h"

#define DESCRIPTOR_TAG_BITS 2
#define PROCEDURE_INDEX_BITS 6
#define PROCEDURE_COUNT (1 << PROCEDURE_INDEX_BITS)
/* Of a descriptor that is at a fixed offset in the structure that a block's first word points to.
 */
#define INDIRECT_BIAS 16

enum descriptor_tag {
	TAG_LENGTH,
	TAG_BITMAP, /* the highest bit is for the first word */
	TAG_PROCEDURE,
	TAG_PER_OBJECT,
};

/* libgc passes its mark stack's pointer and limit; both are the worker here. */
typedef struct worker *mark_procedure(uintptr_t *block, struct worker *worker, struct worker *limit,
				      uintptr_t environment);

struct custom_kind {
	uintptr_t descriptor;
	bool adds_size; /* to @descriptor */
	bool is_defined;
	/* If not NULL, it replaces @descriptor. */
	void (*scan)(struct worker *worker, uintptr_t *block, size_t word_count);
};

/* An entry is written before the first block that needs it is allocated. */
extern HIDDEN struct custom_kind custom_kinds[COLLECTED_KINDS];
extern HIDDEN mark_procedure *mark_procedures[PROCEDURE_COUNT];

static inline uintptr_t make_procedure_descriptor(uintptr_t index, uintptr_t environment)
{
	return (environment << PROCEDURE_INDEX_BITS | index) << DESCRIPTOR_TAG_BITS | TAG_PROCEDURE;
}

/* Scans what @descriptor selects of the @word_count words at @block. */
void descriptor_scan(struct worker *worker, uintptr_t *block, size_t word_count,
		     uintptr_t descriptor);

custom_scan_fn descriptor_scan_block;

#endif /* KARENA_GC_LIBGC_DESCRIPTOR_H */
