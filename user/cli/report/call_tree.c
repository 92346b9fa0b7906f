// SPDX-License-Identifier: MIT
/*
 * The complete tree can have a node for every frame of every stack, so it is never built. A node
 * is a range in an array of stack cursors. Visiting it advances those cursors by one frame and
 * partitions them by function, which gives its children. A priority queue holds the nodes that
 * have not been visited. Their ranges are disjoint, so memory is linear in the samples.
 */
#include "cli/report/call_tree.h"

#include <stdlib.h>
#include <string.h>

#include "cli/text.h"

struct cursor {
	struct stack_iterator iterator;
	const struct sample *sample;
	const struct frame *frame;
};

struct candidate {
	float share;
	u32 parent;
	u32 begin, end; /* in builder.cursors */
};

struct builder {
	const struct stack_table *table;
	const struct counters *total;
	enum tree_direction direction;
	struct cursor *cursors, *scratch;
	u32 *offsets; /* by function; zero between calls of add_children() */
	ARRAY_OF(u32) functions; /* those with an offset */
	ARRAY_OF(struct candidate) queue; /* a binary heap */
};

static struct stack_iterator iterate_stack(const struct stack_table *table,
					   const struct stack *stack, enum tree_direction direction)
{
	return direction == TREE_TOP_DOWN ? stack_iterate_callees(table, stack) :
					    stack_iterate_callers(table, stack);
}

static const struct frame *get_next_frame(const struct stack_table *table,
					  struct stack_iterator *iterator,
					  enum tree_direction direction)
{
	return direction == TREE_TOP_DOWN ? stack_next_callee(table, iterator) :
					    stack_next_caller(table, iterator);
}

/* Equal shares are visited breadth first, so that pruning cuts all of them at a like depth. */
static bool has_priority(struct candidate a, struct candidate b)
{
	return a.share != b.share ? a.share > b.share : a.parent < b.parent;
}

static void push_candidate(struct builder *builder, struct candidate candidate)
{
	size_t hole = builder->queue.count;
	struct candidate *heap = array_add(&builder->queue) - hole;

	for (; hole && has_priority(candidate, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
		heap[hole] = heap[(hole - 1) / 2];
	heap[hole] = candidate;
}

static struct candidate pop_candidate(struct builder *builder)
{
	struct candidate *heap = builder->queue.at;
	size_t count = --builder->queue.count, hole = 0;
	struct candidate first = heap[0], last = heap[count];

	for (size_t child; (child = 2 * hole + 1) < count; hole = child) {
		child += child + 1 < count && has_priority(heap[child + 1], heap[child]);
		if (!has_priority(heap[child], last))
			break;
		heap[hole] = heap[child];
	}
	heap[hole] = last;
	return first;
}

static struct totals sum_range(const struct builder *builder, u32 begin, u32 end)
{
	struct totals totals = { 0 };

	for (u32 i = begin; i < end; i++)
		totals_add_sample(&totals, builder->cursors[i].sample);
	return totals;
}

static void add_candidate(struct builder *builder, u32 parent, u32 begin, u32 end)
{
	const struct counters *total = builder->total;
	struct counters sum = sum_range(builder, begin, end).current;
	struct candidate candidate = { .parent = parent, .begin = begin, .end = end };

	for (size_t metric = 0; metric < SITE_METRIC_COUNT; metric++)
		for (size_t unit = 0; unit < UNIT_COUNT; unit++) {
			float share = (float)sum.values[metric][unit] /
				      (float)max_size(total->values[metric][unit], 1);

			if (share > candidate.share)
				candidate.share = share;
		}
	if (candidate.share > 0)
		push_candidate(builder, candidate);
}

/* Copies the cursors that have another frame to @scratch, and counts them by function. */
static size_t advance_cursors(struct builder *builder, u32 begin, u32 end)
{
	size_t count = 0;

	for (u32 i = begin; i < end; i++) {
		struct cursor cursor = builder->cursors[i];

		cursor.frame = get_next_frame(builder->table, &cursor.iterator, builder->direction);
		if (!cursor.frame)
			continue;
		builder->scratch[count++] = cursor;
		if (!builder->offsets[cursor.frame->function]++)
			*array_add(&builder->functions) = cursor.frame->function;
	}
	return count;
}

/* A counting sort of the range by function. */
static void add_children(struct builder *builder, u32 parent, u32 begin, u32 end)
{
	size_t count = advance_cursors(builder, begin, end);
	u32 *offsets = builder->offsets, offset = begin;

	for (size_t i = 0; i < builder->functions.count; i++) {
		u32 function = builder->functions.at[i], cursor_count = offsets[function];

		offsets[function] = offset;
		offset += cursor_count;
	}
	for (size_t i = 0; i < count; i++)
		builder->cursors[offsets[builder->scratch[i].frame->function]++] =
			builder->scratch[i];
	for (size_t i = 0; i < builder->functions.count; i++) {
		u32 function = builder->functions.at[i];

		add_candidate(builder, parent, begin, offsets[function]);
		begin = offsets[function];
		offsets[function] = 0;
	}
	builder->functions.count = 0;
}

static void add_distinct_frame(struct call_node *node, const struct stack_table *table,
			       const struct frame *frame)
{
	for (size_t i = 0; i < node->frame_count; i++)
		if (!memcmp(&table->frames.at[node->frames[i]], frame, sizeof(*frame)))
			return;
	node->frames[node->frame_count++] = frame - table->frames.at;
}

static struct call_node create_node(const struct builder *builder, struct candidate candidate)
{
	struct call_node node = { .parent = candidate.parent,
				  .totals = sum_range(builder, candidate.begin, candidate.end) };

	for (u32 i = candidate.begin; i < candidate.end && node.frame_count < MAX_NODE_FRAMES; i++)
		add_distinct_frame(&node, builder->table, builder->cursors[i].frame);
	return node;
}

struct call_tree call_tree_build(const struct stack_table *table, const struct profile *profile,
				 enum tree_direction direction)
{
	size_t sample_count = profile->samples.count;
	struct call_tree tree = { .direction = direction };
	struct builder builder = {
		.table = table,
		.total = &profile->total,
		.direction = direction,
		.cursors = allocated(calloc(sample_count + 1, sizeof(struct cursor))),
		.scratch = allocated(calloc(sample_count + 1, sizeof(struct cursor))),
		.offsets = allocated(calloc(table->functions.list.count, sizeof(u32))),
	};

	for (size_t i = 0; i < sample_count; i++) {
		const struct sample *sample = &profile->samples.at[i];

		builder.cursors[i].sample = sample;
		builder.cursors[i].iterator = iterate_stack(table, &sample->stack, direction);
	}
	add_children(&builder, 0, 0, sample_count);
	while (tree.nodes.count < MAX_TREE_NODES && builder.queue.count) {
		struct candidate candidate = pop_candidate(&builder);

		*array_add(&tree.nodes) = create_node(&builder, candidate);
		add_children(&builder, tree.nodes.count, candidate.begin, candidate.end);
	}
	tree.is_complete = !builder.queue.count;
	free(builder.cursors);
	free(builder.scratch);
	free(builder.offsets);
	free(builder.functions.at);
	free(builder.queue.at);
	return tree;
}

void call_tree_add_base(struct call_tree *tree, const struct stack_table *table,
			const struct profile *base)
{
	struct map children = { 0 }; /* from a parent and a function to 1 + the child's index */

	for (size_t i = 0; i < tree->nodes.count; i++) {
		const struct call_node *node = &tree->nodes.at[i];
		u32 function = table->frames.at[node->frames[0]].function;

		map_set(&children, map_pair(node->parent, function), i + 1);
	}
	for (size_t i = 0; i < base->samples.count; i++) {
		const struct sample *sample = &base->samples.at[i];
		struct stack_iterator iterator =
			iterate_stack(table, &sample->stack, tree->direction);
		const struct frame *frame;
		u32 number = 0;

		while ((frame = get_next_frame(table, &iterator, tree->direction)) &&
		       (number = map_get(&children, map_pair(number, frame->function))))
			totals_add_sample(&tree->nodes.at[number - 1].totals, sample);
	}
	map_free(&children);
}
