// SPDX-License-Identifier: MIT
/* Loads that follow pointers between their blocks, so that placement counts as well as speed. */
#include "load.h"

#define REFILL_WALKS 3

/* A node is this header and a payload: sizes start at 32 bytes. */
struct node {
	struct node *next; /* in a tree, the right child */
	struct node *left;
	uint64_t key;
};

static struct node *node_new(const struct load *load, uint64_t *seed)
{
	size_t bytes = random_size(seed, load->sizes);
	struct node *node = xmalloc(bytes);

	block_write(node, bytes, load->stride, *seed);
	*node = (struct node){ .key = random_next(seed) };
	return node;
}

/* NOLINTBEGIN(misc-no-recursion): the depth is the logarithm of the size. */
static struct node *tree_build(const struct load *load, size_t count, uint64_t *seed)
{
	struct node *node = node_new(load, seed);
	size_t left = count / 2, right = count - left - 1;

	if (left)
		node->left = tree_build(load, left, seed);
	if (right)
		node->next = tree_build(load, right, seed);
	return node;
}

static uint64_t tree_sum(const struct node *node)
{
	return node ? node->key + tree_sum(node->left) + tree_sum(node->next) : 0;
}

static void tree_free(struct node *node)
{
	if (node->left)
		tree_free(node->left);
	if (node->next)
		tree_free(node->next);
	xfree(node);
}
/* NOLINTEND(misc-no-recursion) */

/* A parser's syntax tree: built, walked and torn down. */
uint64_t load_tree(const struct load *load, uint64_t seed)
{
	uint64_t sum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		struct node *root = tree_build(load, load->count, &seed);

		sum += tree_sum(root);
		tree_free(root);
	}
	return sum;
}

static struct node *list_build(const struct load *load, size_t count, uint64_t *seed)
{
	struct node *head = NULL, **tail = &head;

	while (count--) {
		*tail = node_new(load, seed);
		tail = &(*tail)->next;
	}
	return head;
}

static uint64_t list_sum(const struct node *node)
{
	uint64_t sum = 0;

	for (; node; node = node->next)
		sum += node->key;
	return sum;
}

/* Frees the nodes whose key has the lowest bit set: a random half. */
static void list_filter(struct node **link)
{
	while (*link) {
		struct node *node = *link;

		if (node->key & 1) {
			*link = node->next;
			xfree(node);
		} else {
			link = &node->next;
		}
	}
}

static void list_free(struct node *node)
{
	while (node) {
		struct node *next = node->next;

		xfree(node);
		node = next;
	}
}

/* A query's rows: collected, filtered, read and dropped. */
uint64_t load_list(const struct load *load, uint64_t seed)
{
	uint64_t sum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		struct node *head = list_build(load, load->count, &seed);

		list_filter(&head);
		sum += list_sum(head);
		list_free(head);
	}
	return sum;
}

/* A heap that has aged: half of its blocks die in random order, then a list is built and used. */
uint64_t load_refill(const struct load *load, uint64_t seed)
{
	void **blocks = blocks_new(load, &seed);
	size_t alive = load->count;
	uint64_t sum = 0;

	while (alive > load->count / 2) {
		void **slot = &blocks[random_below(&seed, alive)];

		sum += block_delete(*slot);
		*slot = blocks[--alive];
	}
	for (size_t step = 0; step < load->steps; step++) {
		struct node *head = list_build(load, load->count - alive, &seed);

		for (size_t walk = 0; walk < REFILL_WALKS; walk++) {
			sum += list_sum(head);
			/* Or the compiler walks once and multiplies. */
			__asm__ volatile("" ::: "memory");
		}
		list_free(head);
	}
	return sum + blocks_delete(blocks, alive);
}

struct entry {
	struct entry *next;
	uint64_t key;
	void *value;
};

static uint64_t entry_remove(struct entry **link)
{
	struct entry *entry = *link;
	uint64_t sum = block_delete(entry->value);

	*link = entry->next;
	xfree(entry);
	return sum;
}

/* A chained hash table of sessions: a key that is absent is added, one that is present removed. */
uint64_t load_table(const struct load *load, uint64_t seed)
{
	struct entry **buckets = xcalloc(load->count, sizeof(struct entry *));
	uint64_t sum = 0;

	for (size_t step = 0; step < load->steps; step++) {
		uint64_t key = random_below(&seed, 2 * load->count), hash = key;
		struct entry **link = &buckets[random_below(&hash, load->count)];

		while (*link && (*link)->key != key)
			link = &(*link)->next;
		if (*link) {
			sum += entry_remove(link);
		} else {
			*link = xmalloc(sizeof(**link));
			**link = (struct entry){ .key = key, .value = block_new(load, &seed) };
		}
	}
	for (size_t i = 0; i < load->count; i++)
		while (buckets[i])
			sum += entry_remove(&buckets[i]);
	xfree(buckets);
	return sum;
}
