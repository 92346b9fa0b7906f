/* SPDX-License-Identifier: MIT */
/*
 * The stacks of all the files in a report. A stack is a list of locations, innermost first, and
 * a location is a list of frames: more than one where calls were inlined. Stacks take most of a
 * report's memory, so they stay encoded as varints and are read through iterators.
 */
#ifndef KARENA_CLI_REPORT_STACK_TABLE_H
#define KARENA_CLI_REPORT_STACK_TABLE_H

#include "cli/report/varint.h"

#define MAX_STACK_DEPTH 4096
/* The index of "" in stack_table.strings. */
#define NO_STRING 0

struct frame {
	u32 function; /* index in stack_table.functions; in .symbols while its file is read */
	u32 file; /* index in stack_table.strings */
	u32 line; /* 0 if unknown */
	u32 address; /* like "libc.so.6+0x27189", in stack_table.strings; only without a file */
};

struct location {
	u32 first_frame; /* the innermost */
	u32 frame_count;
};

struct stack {
	u32 begin, end; /* offsets in stack_table.encoded */
	u16 skipped; /* innermost frames that iterators omit */
	u16 depth; /* the other frames; at least 1 */
};

struct stack_table {
	struct strings symbols; /* as the file that is being read has them */
	struct strings functions; /* the names for display */
	struct strings strings;
	ARRAY_OF(struct frame) frames;
	ARRAY_OF(struct location) locations;
	varint_array encoded; /* indexes in @locations */
	struct stack unknown_stack; /* replaces an empty one */
};

struct stack_iterator {
	const u8 *position;
	u32 frame;
	u16 left_in_location;
	u16 left_in_stack;
};

void stack_table_init(struct stack_table *table);
void stack_table_free(struct stack_table *table);

/* Adds a stack of 1 to MAX_STACK_DEPTH @frames, innermost first. */
struct stack stack_table_add(struct stack_table *table, const struct frame *frames, size_t depth);

/* Appends the encoding of @stack to @encoded, the successor of @table's, and updates @stack. */
void stack_move(const struct stack_table *table, struct stack *stack, varint_array *encoded);

/* Returns "FILE:LINE", the address or "", for the caller to free. */
char *frame_format_location(const struct stack_table *table, const struct frame *frame);

static inline const char *strings_get(const struct strings *strings, u32 index)
{
	return strings->list.at[index].text;
}

/* Returns null after the outermost frame. */
static inline const struct frame *stack_next_caller(const struct stack_table *table,
						    struct stack_iterator *iterator)
{
	if (!iterator->left_in_stack)
		return NULL;
	if (!iterator->left_in_location) {
		struct location location = table->locations.at[varint_read(&iterator->position)];

		iterator->frame = location.first_frame;
		iterator->left_in_location = location.frame_count;
	}
	iterator->left_in_stack--;
	iterator->left_in_location--;
	return &table->frames.at[iterator->frame++];
}

/* Returns null after the innermost frame. */
static inline const struct frame *stack_next_callee(const struct stack_table *table,
						    struct stack_iterator *iterator)
{
	if (!iterator->left_in_stack)
		return NULL;
	if (!iterator->left_in_location) {
		struct location location =
			table->locations.at[varint_read_backward(&iterator->position)];

		iterator->frame = location.first_frame + location.frame_count;
		iterator->left_in_location = location.frame_count;
	}
	iterator->left_in_stack--;
	iterator->left_in_location--;
	return &table->frames.at[--iterator->frame];
}

/* Starts at the innermost frame, for stack_next_caller(). */
static inline struct stack_iterator stack_iterate_callers(const struct stack_table *table,
							  const struct stack *stack)
{
	struct stack_iterator iterator = { .position = table->encoded.at + stack->begin,
					   .left_in_stack = stack->skipped + stack->depth };

	while (iterator.left_in_stack > stack->depth)
		stack_next_caller(table, &iterator);
	return iterator;
}

/* Starts at the outermost frame, for stack_next_callee(). */
static inline struct stack_iterator stack_iterate_callees(const struct stack_table *table,
							  const struct stack *stack)
{
	return (struct stack_iterator){ .position = table->encoded.at + stack->end,
					.left_in_stack = stack->depth };
}

#endif /* KARENA_CLI_REPORT_STACK_TABLE_H */
