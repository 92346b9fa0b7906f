/* SPDX-License-Identifier: MIT */
/* The tree of a flame graph: stacks merged by function, pruned to their largest calls. */
#ifndef KARENA_CLI_REPORT_CALL_TREE_H
#define KARENA_CLI_REPORT_CALL_TREE_H

#include "cli/report/sampling_error.h"

#define MAX_TREE_NODES 40000
#define MAX_NODE_FRAMES 4

enum tree_direction {
	TREE_TOP_DOWN, /* the children of a node are its callees */
	TREE_BOTTOM_UP,
	TREE_DIRECTION_COUNT
};

struct call_node {
	u32 parent; /* 1 + its index, or 0 for the implicit root */
	u32 frame_count; /* at least 1 */
	u32 frames[MAX_NODE_FRAMES]; /* distinct lines of one function, in stack_table.frames */
	struct totals totals; /* exact, and inclusive of pruned descendants */
};

struct call_tree {
	enum tree_direction direction;
	bool is_complete; /* no node with a value was pruned */
	ARRAY_OF(struct call_node) nodes; /* parents first */
};

/* Keeps the MAX_TREE_NODES nodes that have the largest share of any of @profile's values. */
struct call_tree call_tree_build(const struct stack_table *table, const struct profile *profile,
				 enum tree_direction direction);

/* Adds the samples of @base to the totals of the nodes on their stacks. It adds no node. */
void call_tree_add_base(struct call_tree *tree, const struct stack_table *table,
			const struct profile *base);

#endif /* KARENA_CLI_REPORT_CALL_TREE_H */
