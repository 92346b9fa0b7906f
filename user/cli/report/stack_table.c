// SPDX-License-Identifier: MIT
/* Creates and frees the table of stacks. */
#include "cli/report/stack_table.h"

#include <stdlib.h>
#include <string.h>

#include "cli/text.h"

#define UNKNOWN_FUNCTION "(no stack)"

void stack_table_init(struct stack_table *table)
{
	struct frame frame = { 0 };

	*table = (struct stack_table){ 0 };
	strings_add(&table->strings, "", 0);
	frame.function = strings_add(&table->symbols, UNKNOWN_FUNCTION, strlen(UNKNOWN_FUNCTION));
	/* A sentinel: varint_read_backward() needs a number before the first stack. */
	varint_append(&table->encoded, 0);
	table->unknown_stack = stack_table_add(table, &frame, 1);
}

void stack_table_free(struct stack_table *table)
{
	strings_free(&table->symbols);
	strings_free(&table->functions);
	strings_free(&table->strings);
	free(table->frames.at);
	free(table->locations.at);
	free(table->encoded.at);
}

struct stack stack_table_add(struct stack_table *table, const struct frame *frames, size_t depth)
{
	struct stack stack = { .begin = table->encoded.count, .depth = depth };

	varint_append(&table->encoded, table->locations.count);
	stack.end = table->encoded.count;
	*array_add(&table->locations) = (struct location){ table->frames.count, depth };
	for (size_t i = 0; i < depth; i++)
		*array_add(&table->frames) = frames[i];
	return stack;
}

void stack_move(const struct stack_table *table, struct stack *stack, varint_array *encoded)
{
	size_t begin = encoded->count;

	for (u32 offset = stack->begin; offset < stack->end; offset++)
		*array_add(encoded) = table->encoded.at[offset];
	stack->begin = begin;
	stack->end = encoded->count;
}

char *frame_format_location(const struct stack_table *table, const struct frame *frame)
{
	const char *file = strings_get(&table->strings, frame->file);

	if (!*file)
		return format_text("%s", strings_get(&table->strings, frame->address));
	return frame->line ? format_text("%s:%u", file, frame->line) : format_text("%s", file);
}
