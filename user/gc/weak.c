// SPDX-License-Identifier: MIT
/*
 * A table maps each link to its block. Only karena_gc_free() needs the reverse, so that index is
 * built on its first use after a collection. Removing a link leaves the index alone: each use
 * checks it against the table.
 */
#include "gc/weak.h"

#include "core/shard.h"
#include "gc/init.h"
#include "mark/table.h"

/* The index is dropped when it has this many entries more than twice the links. */
#define INDEX_SLACK_COUNT 64

struct index_node {
	void **link;
	struct index_node *next;
};

static struct table links[LINK_STRENGTHS];

static struct {
	struct table heads; /* from each block to its first node */
	size_t node_count;
	bool is_complete; /* it has every short link */
} reverse_index;

static void free_nodes(struct index_node *node)
{
	for (struct index_node *next; node; node = next) {
		next = node->next;
		meta_free(shards, node);
		reverse_index.node_count--;
	}
}

static void drop_index(void)
{
	table_for_each(entry, &reverse_index.heads)
		free_nodes(entry->value);
	table_clear(&reverse_index.heads);
	reverse_index.is_complete = false;
}

static void add_to_index(void **link, const void *block)
{
	struct index_node *node;

	if (!reverse_index.is_complete)
		return;
	if (reverse_index.node_count > 2UL * links[LINK_SHORT].count + INDEX_SLACK_COUNT ||
	    !(node = meta_alloc(shards, sizeof(*node))))
		return drop_index();
	*node = (struct index_node){ link, table_get(&reverse_index.heads, block) };
	if (table_put(&reverse_index.heads, block, node)) {
		reverse_index.node_count++;
		return;
	}
	meta_free(shards, node);
	drop_index();
}

/* Returns false without memory. */
static bool build_index(void)
{
	if (reverse_index.is_complete)
		return true;
	reverse_index.is_complete = true;
	table_for_each(entry, &links[LINK_SHORT])
		add_to_index((void **)entry->key, entry->value);
	return reverse_index.is_complete;
}

static void clear_link(struct table *table, struct table_entry *entry)
{
	store_relaxed((void **)entry->key, NULL);
	table_remove(table, entry);
}

void weak_clear_block_locked(void *block)
{
	struct table *table = &links[LINK_SHORT];
	struct index_node *first;

	/* The block may itself be a weak reference. */
	table_take(table, block);
	if (!build_index()) {
		table_for_each(entry, table)
			if (entry->value == block)
				clear_link(table, entry);
		return;
	}
	first = table_take(&reverse_index.heads, block);
	for (const struct index_node *node = first; node; node = node->next) {
		struct table_entry *entry = table_find(table, node->link);

		if (entry && entry->value == block)
			clear_link(table, entry);
	}
	free_nodes(first);
}

void weak_clear_unreached(enum link_strength strength)
{
	table_for_each(entry, &links[strength])
		if (!gc_is_reached(entry->value))
			clear_link(&links[strength], entry);
}

void weak_remove_in_garbage(void)
{
	/* Successive links are mostly in one block. */
	struct block block = {};

	for (struct table *table = links; table < links + LINK_STRENGTHS; table++) {
		table_for_each(entry, table) {
			if ((uintptr_t)entry->key - (uintptr_t)block.start >= block.bytes &&
			    !collected_block_find(entry->key, &block))
				block.bytes = 0;
			else if (block.mark && *block.mark != gc.black)
				table_remove(table, entry);
		}
	}
}

void weak_shrink_locked(void)
{
	drop_index();
	table_shrink(&links[LINK_SHORT]);
	table_shrink(&links[LINK_LONG]);
}

size_t weak_get_count(void)
{
	return (size_t)load_relaxed(&links[LINK_SHORT].count) +
	       load_relaxed(&links[LINK_LONG].count);
}

static bool is_valid_link(void **link)
{
	return link && !((uintptr_t)link % sizeof(*link));
}

static int add_link_locked(enum link_strength strength, void **link, const void *address)
{
	struct table_entry *entry = table_find(&links[strength], link);
	struct block block;

	if (!is_valid_link(link) || !gc_find_locked(address, &block))
		return EINVAL;
	if (entry)
		entry->value = block.start;
	else if (!table_add(&links[strength], link, block.start))
		return ENOMEM;
	/* The table may have twice the capacity that it needs. */
	gc.record_bytes += entry ? 0 : 2 * TABLE_ENTRY_BYTES;
	if (strength == LINK_SHORT)
		add_to_index(link, block.start);
	return entry ? EEXIST : 0;
}

int weak_add(enum link_strength strength, void **link, const void *address)
{
	int error;

	gc_lock();
	error = add_link_locked(strength, link, address);
	gc_unlock();
	return error;
}

static int move_link_locked(enum link_strength strength, void **link, void **new_link)
{
	struct table *table = &links[strength];
	struct table_entry *entry = table_find(table, link);
	void *block;

	if (!entry)
		return ENOENT;
	if (link == new_link)
		return 0;
	if (table_find(table, new_link))
		return EEXIST;
	block = entry->value;
	/* That leaves room, so adding cannot fail. */
	table_remove(table, entry);
	table_add(table, new_link, block);
	if (strength == LINK_SHORT)
		add_to_index(new_link, block);
	return 0;
}

int weak_move(enum link_strength strength, void **link, void **new_link)
{
	int error;

	if (!is_valid_link(new_link))
		return EINVAL;
	gc_lock();
	error = move_link_locked(strength, link, new_link);
	gc_unlock();
	return error;
}

int weak_remove(enum link_strength strength, void **link)
{
	bool is_found;

	gc_lock();
	is_found = table_take(&links[strength], link);
	gc.record_bytes = sub_sat(gc.record_bytes, is_found ? 2 * TABLE_ENTRY_BYTES : 0);
	gc_unlock();
	return is_found ? 0 : ENOENT;
}

EXPORT int karena_gc_add_link(void **link, const void *address)
{
	int error = weak_add(LINK_SHORT, link, address);

	return error == EEXIST ? 1 : gc_return_status(error);
}

EXPORT int karena_gc_remove_link(void **link)
{
	return gc_return_status(weak_remove(LINK_SHORT, link));
}
