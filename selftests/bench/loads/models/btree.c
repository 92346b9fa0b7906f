// SPDX-License-Identifier: MIT
/*
 * The copy-on-write B+ tree of a storage engine, over load->count keys. A write replaces each node
 * from the root to the leaf with a copy of exactly the size that it needs. Replaced nodes and rows
 * are freed in order, once RETIRED_CAPACITY later ones exist, as when old snapshots expire.
 */
#include "models.h"

constexpr size_t MAX_ENTRY_COUNT = 32;
constexpr size_t RETIRED_CAPACITY = 4096;
constexpr size_t DELETE_PERIOD = 4;

struct entry {
	uint64_t key; /* in an inner node, the lowest key of the child; ignored at index 0 */
	void *child; /* in a leaf, the row */
};

struct node {
	uint32_t height, count;
	struct entry entries[];
};

struct tree {
	struct node *root;
	void *retired[RETIRED_CAPACITY];
	size_t retired_count;
	uint64_t checksum;
};

static void retire_block(struct tree *tree, void *block)
{
	void **slot = &tree->retired[tree->retired_count++ % RETIRED_CAPACITY];

	xfree(*slot);
	*slot = block;
}

static struct node *allocate_node(size_t height, size_t count)
{
	struct node *node = xmalloc(sizeof(*node) + count * sizeof(struct entry));

	node->height = height;
	node->count = count;
	return node;
}

/* Returns a copy of @node in which @added replace the @removed_count entries from @index. */
static struct node *splice_node(const struct node *node, size_t index, size_t removed_count,
				const struct entry *added, size_t added_count)
{
	size_t tail_count = node->count - index - removed_count;
	struct node *copy = allocate_node(node->height, index + added_count + tail_count);

	memcpy(copy->entries, node->entries, index * sizeof(*added));
	memcpy(copy->entries + index, added, added_count * sizeof(*added));
	memcpy(copy->entries + index + added_count, node->entries + index + removed_count,
	       tail_count * sizeof(*added));
	return copy;
}

/* Sets the children of @parts to @node, or to its halves if it is overfull. Returns how many. */
static size_t split_node(struct node *node, struct entry parts[2])
{
	size_t half = node->count / 2;

	parts[0].child = node;
	if (node->count <= MAX_ENTRY_COUNT)
		return 1;
	parts[0].child = splice_node(node, half, node->count - half, parts, 0);
	parts[1] = (struct entry){ node->entries[half].key, splice_node(node, 0, half, parts, 0) };
	xfree(node);
	return 2;
}

/* Returns the number of entries of @node, from index @first, whose keys are at most @key. */
static size_t count_lower_keys(const struct node *node, size_t first, uint64_t key)
{
	size_t count = 0;

	for (size_t i = first; i < node->count; i++)
		count += node->entries[i].key <= key;
	return count;
}

/* Returns the successor of @node that has @row at @key. A null @row deletes the key. */
static struct node *write_row(struct tree *tree, struct node *node, uint64_t key, void *row)
{
	size_t index = count_lower_keys(node, node->height > 0, key);
	struct entry parts[2] = { { key, row } };
	struct node *copy;

	if (node->height) {
		parts[0] = node->entries[index];
		copy = write_row(tree, parts[0].child, key, row);
		copy = splice_node(node, index, 1, parts, split_node(copy, parts));
	} else if (index && node->entries[index - 1].key == key) {
		tree->checksum += block_read(node->entries[index - 1].child);
		retire_block(tree, node->entries[index - 1].child);
		copy = splice_node(node, index - 1, 1, parts, row != nullptr);
	} else {
		copy = splice_node(node, index, 0, parts, row != nullptr);
	}
	retire_block(tree, node);
	return copy;
}

static void update_tree(struct tree *tree, uint64_t key, void *row)
{
	struct entry parts[2] = {};

	tree->root = write_row(tree, tree->root, key, row);
	if (tree->root->count > MAX_ENTRY_COUNT) {
		struct node *root = allocate_node(tree->root->height + 1, 2);

		split_node(tree->root, parts);
		memcpy(root->entries, parts, sizeof(parts));
		tree->root = root;
	}
}

static uint64_t delete_subtree(struct node *node)
{
	uint64_t checksum = 0;

	for (size_t i = 0; i < node->count; i++)
		checksum += node->height ? delete_subtree(node->entries[i].child) :
					   block_delete(node->entries[i].child);
	xfree(node);
	return checksum;
}

uint64_t load_btree(const struct load *load, uint64_t seed)
{
	struct tree tree = { .root = allocate_node(0, 0) };

	for (size_t step = 0; step < load->steps; step++) {
		void *row = random_below(&seed, DELETE_PERIOD) ? block_new(load, &seed) : nullptr;

		update_tree(&tree, random_skewed_index(&seed, load->count), row);
	}
	for (size_t i = 0; i < RETIRED_CAPACITY; i++)
		xfree(tree.retired[i]);
	return tree.checksum + delete_subtree(tree.root);
}
