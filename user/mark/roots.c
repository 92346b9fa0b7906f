// SPDX-License-Identifier: MIT
#include "mark/roots.h"

#include "arena/device.h"
#include "core/pagemap.h"
#include "core/shard.h"
#include "mark/mark.h"
#include "mark/objects.h"
#include "mark/stacks.h"
#include "mark/table.h"

/* The allocator's variables that hold addresses of blocks; see exclude_own_tables(). */
#define OWN_TABLE_COUNT 6

struct walk {
	range_fn *visit;
	segment_filter_fn *filter;
	bool skips_relro;
};

struct lock roots_lock;
static struct table added_ranges; /* from start to end */
static struct segment excluded[OWN_TABLE_COUNT + ROOTS_MAX_EXCLUDED] SPARSE;
static size_t excluded_count = OWN_TABLE_COUNT;

bool roots_add(const void *start, const void *end)
{
	bool is_added;

	lock_acquire(&roots_lock);
	is_added = table_put(&added_ranges, start, end);
	lock_release(&roots_lock);
	return is_added;
}

bool roots_extend(const void *start, const void *end)
{
	bool is_added;

	lock_acquire(&roots_lock);
	is_added = (uintptr_t)table_get(&added_ranges, start) >= (uintptr_t)end ||
		   table_put(&added_ranges, start, end);
	lock_release(&roots_lock);
	return is_added;
}

bool roots_remove(const void *start)
{
	bool is_found;

	lock_acquire(&roots_lock);
	is_found = table_take(&added_ranges, start);
	table_shrink(&added_ranges);
	lock_release(&roots_lock);
	return is_found;
}

void roots_remove_within(const void *start, const void *end)
{
	lock_acquire(&roots_lock);
	table_for_each(entry, &added_ranges)
		if (entry->key >= start && entry->value <= end)
			table_remove(&added_ranges, entry);
	table_shrink(&added_ranges);
	lock_release(&roots_lock);
}

bool roots_exclude(const void *start, const void *end)
{
	bool has_room;

	lock_acquire(&roots_lock);
	has_room = excluded_count < ARRAY_SIZE(excluded);
	if (has_room)
		excluded[excluded_count++] = (struct segment){ start, end };
	lock_release(&roots_lock);
	return has_room;
}

void roots_exclude_collector_table(const void *start, const void *end)
{
	excluded[OWN_TABLE_COUNT - 1] = (struct segment){ start, end };
}

void roots_clear_exclusions(void)
{
	lock_acquire(&roots_lock);
	excluded_count = OWN_TABLE_COUNT;
	lock_release(&roots_lock);
}

static struct segment make_segment(const void *start, const void *end)
{
	return (struct segment){ start, end };
}

static void exclude_own_tables(void)
{
	const struct karena_arena *arenas =
		(const struct karena_arena *)(uintptr_t)control_block.arenas;
	const void *start, *end;

	excluded[0] = make_segment(&pagemap, &pagemap + 1);
	excluded[1] = make_segment(shards, shards + MAX_SHARDS);
	excluded[2] = make_segment(arenas, arenas + KARENA_MAX_ARENAS);
	excluded[3] = make_segment(&arenas_home, &arenas_home + 1);
	mark_own_memory(&start, &end);
	excluded[4] = make_segment(start, end);
}

/* Returns the lowest excluded range that overlaps @data, or an empty one at its end. */
static struct segment find_first_hole(struct segment data)
{
	struct segment first = { data.end, data.end };

	for (const struct segment *hole = excluded; hole < excluded + excluded_count; hole++)
		if (hole->end > data.start && hole->start < first.start)
			first = *hole;
	return first;
}

static bool segment_contains(struct segment segment, const void *address)
{
	return segment.start <= (const char *)address && (const char *)address < segment.end;
}

static void visit_segment(const struct object *object, struct segment data, const struct walk *walk)
{
	/* Linkers put RELRO at the start of a segment. */
	if (walk->skips_relro && segment_contains(object->relro, data.start))
		data.start = object->relro.end;
	if (data.start >= data.end)
		return;
	/* This library's data has the argument of each thread that is starting. */
	if (walk->filter && !segment_contains(data, &roots_lock) &&
	    !walk->filter(object->name, (void *)data.start, data.end - data.start))
		return;
	while (data.start < data.end) {
		struct segment hole = find_first_hole(data);

		if (hole.start > data.start)
			walk->visit(data.start, hole.start);
		data.start = hole.end;
	}
}

static void visit_object(const struct object *object, void *context)
{
	const struct walk *walk = context;

	for (size_t i = 0; i < object->writable_count; i++)
		visit_segment(object, object->writable[i], walk);
	for (const struct stopped *thread = NULL;
	     object->tls_bytes && (thread = world_next(thread));)
		nptl_visit_dynamic_tls(thread->thread, object->tls_module, object->tls_bytes,
				       walk->visit);
}

static bool visit_roots(struct walk walk)
{
	table_for_each(entry, &added_ranges)
		walk.visit(entry->key, entry->value);
	stacks_visit(walk.visit);
	for (const struct stopped *thread = NULL; (thread = world_next(thread));)
		nptl_visit_thread(thread->thread, walk.visit);
	exclude_own_tables();
	return nptl_visit_descriptors(walk.visit) && objects_for_each(visit_object, &walk);
}

bool roots_visit(range_fn *visit)
{
	return visit_roots((struct walk){ .visit = visit });
}

bool roots_visit_mutable(range_fn *visit, segment_filter_fn *filter)
{
	return visit_roots((struct walk){ .visit = visit, .filter = filter, .skips_relro = true });
}
