// SPDX-License-Identifier: MIT
/*
 * The process may be running. Its tables never move, so one that cannot be read is corrupt. Arenas
 * and caches come and go, so one that cannot be read is left out.
 */
#include "cli/heap_reader.h"

#include <errno.h>
#include <unistd.h>

/* Of states and caches, read for any process; then as much again as it holds. */
#define BASE_BUDGET_BYTES (16 * MIB)
#define STATES_BATCH_PAGES 16384

struct reader {
	const struct process *process;
	struct process_status status;
	size_t budget_bytes;
	u64 *values; /* METRIC_FREE has the pages that are not absent, until the end */
	struct class_table *classes;
};

/* One heap. The sums are modulo 2^64. */
struct class_sums {
	u32 count;
	u64 class_bytes[KARENA_MAX_CLASSES];
	struct karena_usage usage[KARENA_MAX_CLASSES];
	u64 cached_bytes[KARENA_MAX_CLASSES];
	u64 other_cached_bytes;
};

/* Its terms are read one after another, so a sum may fall a little below zero. */
static u64 clamp_sum(u64 sum, u64 limit)
{
	return (int64_t)sum < 0 ? 0 : min_size(sum, limit);
}

static bool spend_budget(struct reader *reader, size_t bytes)
{
	reader->budget_bytes = sub_sat(reader->budget_bytes, bytes);
	return reader->budget_bytes;
}

static void count_states(struct reader *reader, u64 address, u64 pages)
{
	size_t held_count = 0, idle_count = 0;
	u8 states[STATES_BATCH_PAGES];

	for (size_t count; pages; pages -= count, address += count) {
		count = min_size(pages, sizeof(states));
		if (!spend_budget(reader, count) ||
		    !process_read(reader->process, address, states, count))
			break;
		for (size_t page = 0; page < count; page++) {
			held_count += states[page] != KARENA_PAGE_ABSENT;
			idle_count += (states[page] & (KARENA_PAGE_USED | KARENA_PAGE_IDLE)) ==
				      KARENA_PAGE_IDLE;
		}
	}
	reader->values[METRIC_FREE] += held_count * getpagesize();
	reader->values[METRIC_RELEASABLE] += idle_count * getpagesize();
}

static bool read_arenas(struct reader *reader, const struct karena_root *root)
{
	static struct karena_arena arenas[KARENA_MAX_ARENAS];

	if (root->arena_count > KARENA_MAX_ARENAS ||
	    !process_read(reader->process, root->arenas, arenas,
			  root->arena_count * sizeof(*arenas)))
		return false;
	for (const struct karena_arena *arena = arenas; arena < arenas + root->arena_count;
	     arena++) {
		u64 pages = min_size(arena->pages, reader->status.mapped_bytes / getpagesize());

		if (!arena->start || !pages)
			continue;
		reader->values[METRIC_ARENAS]++;
		reader->values[METRIC_MAPPED] += pages * getpagesize();
		if (arena->flags & KARENA_ARENA_METADATA)
			continue;
		if (arena->states)
			count_states(reader, arena->states, pages);
		else
			reader->values[METRIC_FREE] += pages * getpagesize();
	}
	return true;
}

static bool sum_shards(const struct process *process, const struct karena_root *root,
		       struct class_sums *sums)
{
	struct karena_usage usage[KARENA_MAX_CLASSES];

	if (root->class_count > KARENA_MAX_CLASSES || root->ledger_count > KARENA_MAX_LEDGERS ||
	    !process_read(process, root->class_bytes, sums->class_bytes,
			  root->class_count * sizeof(u64)))
		return false;
	sums->count = root->class_count;
	for (u32 i = 0; i < root->ledger_count; i++) {
		if (!root->ledgers[i])
			continue;
		if (!process_read(process, root->ledgers[i], usage, sums->count * sizeof(*usage)))
			return false;
		for (u32 index = 0; index < sums->count; index++) {
			sums->usage[index].live_bytes += usage[index].live_bytes;
			sums->usage[index].held_bytes += usage[index].held_bytes;
		}
	}
	return true;
}

static void sum_stacks(const struct process *process, const struct karena_cache *cache,
		       struct class_sums *sums)
{
	u64 tops[2 * KARENA_MAX_CLASSES];
	const u64 *bottoms = tops + cache->stack_count;

	if (!cache->stacks ||
	    !process_read(process, cache->stacks, tops, 2 * cache->stack_count * sizeof(u64)))
		return;
	for (size_t index = 0; index < cache->stack_count; index++) {
		u64 slots = (tops[index] - bottoms[index]) / KARENA_CACHE_SLOT_BYTES;

		if (slots <= KARENA_MAX_CACHE_SLOTS)
			sums->cached_bytes[index] += slots * sums->class_bytes[index];
	}
}

/* A real cache takes more memory than it costs of the budget, so only a cycle uses that up. */
static bool sum_caches(struct reader *reader, u64 address, struct class_sums *sums)
{
	for (struct karena_cache cache; address; address = cache.next) {
		if (!spend_budget(reader, 4 * KIB))
			return false;
		if (!process_read(reader->process, address, &cache, sizeof(cache)) ||
		    cache.cookie != (address ^ KARENA_CACHE_COOKIE) ||
		    cache.stack_count >= sums->count)
			break;
		sum_stacks(reader->process, &cache, sums);
		sums->cached_bytes[cache.stack_count] += cache.large_bytes;
		sums->other_cached_bytes += cache.small_bytes;
	}
	return true;
}

static void add_class(struct class_table *table, struct size_class class)
{
	struct size_class *row = table->at;

	while (row < table->at + table->count && row->class_bytes != class.class_bytes)
		row++;
	if ((!class.live_bytes && !class.held_bytes) || row == table->at + ARRAY_SIZE(table->at))
		return;
	table->count += row == table->at + table->count;
	row->class_bytes = class.class_bytes;
	row->live_bytes += class.live_bytes;
	row->held_bytes += class.held_bytes;
}

static void add_sums(struct reader *reader, const struct class_sums *sums)
{
	u64 taken_bytes = 0, cached_bytes = sums->other_cached_bytes;
	u64 limit = reader->status.writable_bytes;

	for (u32 index = 0; index < sums->count; index++) {
		const struct karena_usage *usage = &sums->usage[index];
		struct size_class class = {
			.class_bytes = sums->class_bytes[index],
			.live_bytes =
				clamp_sum(usage->live_bytes - sums->cached_bytes[index], limit),
			.held_bytes = clamp_sum(usage->held_bytes, limit),
		};

		taken_bytes += usage->live_bytes;
		cached_bytes += sums->cached_bytes[index];
		if (reader->classes)
			add_class(reader->classes, class);
	}
	reader->values[METRIC_CACHED] += clamp_sum(cached_bytes, limit);
	reader->values[METRIC_LIVE] += clamp_sum(taken_bytes - cached_bytes, limit);
}

static bool read_heap(struct reader *reader, const struct inspect_block *heap)
{
	struct class_sums sums = {};
	struct karena_root root;

	reader->budget_bytes =
		BASE_BUDGET_BYTES + reader->status.anonymous_bytes + reader->status.swapped_bytes;
	if (!process_read(reader->process, heap->control_block, &root, sizeof(root)) ||
	    !sum_shards(reader->process, &root, &sums) || !sum_caches(reader, root.caches, &sums) ||
	    !read_arenas(reader, &root))
		return false;
	add_sums(reader, &sums);
	reader->values[METRIC_RELEASED] += min_size(root.released_bytes, MIB * GIB);
	return true;
}

/* Pages that the program never wrote are free by their states, but are not resident. */
static void split_free_bytes(u64 *values, const struct process_status *status)
{
	u64 free_bytes = clamp_sum(values[METRIC_FREE] - values[METRIC_LIVE],
				   status->anonymous_bytes + status->swapped_bytes);

	values[METRIC_FREE] = free_bytes;
	values[METRIC_CACHED] = min_size(values[METRIC_CACHED], free_bytes);
	free_bytes -= values[METRIC_CACHED];
	values[METRIC_RELEASABLE] = min_size(values[METRIC_RELEASABLE], free_bytes);
	values[METRIC_PINNED] = free_bytes - values[METRIC_RELEASABLE];
}

int read_heaps(const struct process *process, u64 values[METRIC_COUNT], struct class_table *classes)
{
	struct reader reader = { .process = process, .values = values, .classes = classes };
	u8 byte;

	if (!process_read_status(process, &reader.status))
		return ESRCH;
	for (const struct inspect_block *heap = process->heaps;
	     heap < process->heaps + process->heap_count; heap++)
		/* After an exit or an exec, nothing can be read. */
		if (!read_heap(&reader, heap))
			return process_read(process, heap->self, &byte, 1) ? EBADMSG : ESRCH;
	values[METRIC_MAPPED] = min_size(values[METRIC_MAPPED], reader.status.mapped_bytes);
	values[METRIC_LIVE] = min_size(values[METRIC_LIVE], reader.status.writable_bytes);
	values[METRIC_RESIDENT] = reader.status.anonymous_bytes;
	values[METRIC_PEAK] = reader.status.peak_anonymous_bytes;
	split_free_bytes(values, &reader.status);
	return 0;
}
