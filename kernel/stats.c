// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Reads the statistics of a process from its control blocks, on demand.
 *
 * Each value that the process supplies is clamped to the kernel's own counters, and the work is
 * bounded by the process's memory. If mmap_lock stays unavailable, the previous values are used.
 */
#include <linux/nospec.h>
#include <linux/sched/signal.h>

#include "karena.h"

#define CLIENT_TIMEOUT_MS 100
#define SNAPSHOT_TIMEOUT_MS 1000 /* over all clients since karena_snapshot_init() */
/* Pages of states, or caches, read for any process; then one for each page that it holds. */
#define BASE_BUDGET_PAGES 4096
#define MAX_OWN_RELEASED_BYTES BIT_ULL(50)

struct reader {
	struct karena_remote_mm remote;
	bool is_locked;
	struct karena_snapshot *snapshot;
	unsigned long deadline;
	unsigned long budget_pages;
	struct karena_heap_stats stats;
	u64 held_pages; /* not absent, in arenas of blocks */
};

/* Polls, because an rwsem has no acquisition with a timeout. */
static int lock_reader(struct reader *reader)
{
	int err;

	while ((err = karena_remote_lock(&reader->remote)) == -EBUSY) {
		if (time_after(jiffies, reader->deadline) || !reader->snapshot->timeout_jiffies)
			break;
		reader->snapshot->timeout_jiffies--;
		if (schedule_timeout_killable(1))
			break;
	}
	reader->is_locked = !err;
	return err;
}

/* Drops mmap_lock if a writer is waiting for it. */
static int yield_lock(struct reader *reader)
{
	if (fatal_signal_pending(current))
		return -EINTR;
	if (!mmap_lock_is_contended(reader->remote.mm) && !need_resched())
		return 0;
	karena_remote_unlock(&reader->remote);
	cond_resched();
	return lock_reader(reader);
}

static size_t count_held_pages(const struct karena_remote_mm *remote, u64 states, size_t count)
{
	struct karena_pin pin;
	size_t i, held = 0;

	if (karena_remote_pin(remote, states, 0, &pin))
		return 0;
	for (i = 0; i < count; i++)
		held += ((u8 *)pin.data)[i] != KARENA_PAGE_ABSENT;
	karena_remote_unpin(&pin);
	return held;
}

static int read_states(struct reader *reader, u64 states, u64 pages)
{
	int err = 0;

	for (; pages && reader->budget_pages && !err; reader->budget_pages--) {
		size_t count = min_t(u64, pages, PAGE_SIZE - offset_in_page(states));

		reader->held_pages += count_held_pages(&reader->remote, states, count);
		states += count;
		pages -= count;
		err = yield_lock(reader);
	}
	return err;
}

static int read_arena(struct reader *reader, const struct karena_arena *arena)
{
	if (!arena->pages)
		return 0;
	reader->stats.arenas++;
	reader->stats.mapped_bytes += arena->pages << PAGE_SHIFT;
	if (arena->flags & KARENA_ARENA_METADATA)
		return 0;
	if (arena->states)
		return read_states(reader, arena->states, arena->pages);
	reader->held_pages += arena->pages;
	return 0;
}

static int read_arenas(struct reader *reader, const struct karena_header *header)
{
	u32 i, count = min_t(u32, header->arena_count, KARENA_MAX_ARENAS);
	struct karena_arena arena;
	int err = 0;

	for (i = 0; i < count && !err; i++) {
		if (karena_remote_read_arena(&reader->remote, header->arenas, i, &arena))
			break;
		err = read_arena(reader, &arena) ?: yield_lock(reader);
	}
	return err;
}

/* The shards are read one after another, so a sum may fall a little below zero. */
static u64 clamp_sum(u64 sum, u64 limit)
{
	return (s64)sum < 0 ? 0 : min(sum, limit);
}

/* Classes of one size share a row, over all clients. */
static void add_class(struct karena_snapshot *snapshot, u64 class_bytes,
		      const struct karena_usage *usage, u64 limit)
{
	struct karena_class *row = snapshot->classes, *end = row + snapshot->class_count;
	u64 live = clamp_sum(usage->live_bytes, limit), held = clamp_sum(usage->held_bytes, limit);

	if (!live && !held)
		return;
	while (row < end && row->class_bytes != class_bytes)
		row++;
	if (row == end) {
		if (snapshot->class_count == ARRAY_SIZE(snapshot->classes))
			return;
		snapshot->class_count++;
		*row = (struct karena_class){ .class_bytes = class_bytes };
	}
	row->usage.live_bytes = min(row->usage.live_bytes + live, limit);
	row->usage.held_bytes = min(row->usage.held_bytes + held, limit);
}

/* Reads no pointer past @shard_count: an older library's control block has room for fewer. */
static void sum_shards(struct reader *reader, u64 table, u32 shard_count, u32 classes)
{
	struct karena_snapshot *snapshot = reader->snapshot;
	size_t bytes = classes * sizeof(*snapshot->shard_stats);
	u32 i, index;
	u64 address;

	memset(snapshot->sum, 0, sizeof(snapshot->sum));
	for (i = 0; i < min_t(u32, shard_count, KARENA_MAX_LEDGERS); i++) {
		if (karena_remote_read(&reader->remote, table + i * sizeof(u64), &address,
				       sizeof(u64)) ||
		    karena_remote_read(&reader->remote, address, snapshot->shard_stats, bytes))
			continue;
		for (index = 0; index < classes; index++) {
			snapshot->sum[index].live_bytes += snapshot->shard_stats[index].live_bytes;
			snapshot->sum[index].held_bytes += snapshot->shard_stats[index].held_bytes;
		}
	}
}

static void subtract_stacks(struct reader *reader, u64 stacks, u32 count)
{
	struct karena_snapshot *snapshot = reader->snapshot;
	const u64 *tops = snapshot->stacks, *bottoms = tops + count;
	u32 index;

	if (karena_remote_read(&reader->remote, stacks, snapshot->stacks, 2 * count * sizeof(u64)))
		return;
	for (index = 0; index < count; index++) {
		u64 slots = (tops[index] - bottoms[index]) / KARENA_CACHE_SLOT_BYTES;

		if (slots <= KARENA_MAX_CACHE_SLOTS)
			snapshot->sum[index].live_bytes -= slots * snapshot->class_bytes[index];
	}
}

/* Adds to *@small_bytes what cannot be subtracted from one class. */
static int subtract_caches(struct reader *reader, u64 head, u32 classes, u64 *small_bytes)
{
	struct karena_cache cache;
	u64 address;
	int err = 0;

	if (karena_remote_read(&reader->remote, head, &address, sizeof(address)))
		return 0;
	for (; address && reader->budget_pages && !err; reader->budget_pages--) {
		if (karena_remote_read(&reader->remote, address, &cache, sizeof(cache)) ||
		    cache.cookie != (address ^ KARENA_CACHE_COOKIE) || cache.stack_count >= classes)
			break;
		if (cache.stacks)
			subtract_stacks(reader, cache.stacks, cache.stack_count);
		reader->snapshot->sum[array_index_nospec(cache.stack_count, classes)].live_bytes -=
			cache.large_bytes;
		*small_bytes += cache.small_bytes;
		address = cache.next;
		err = yield_lock(reader);
	}
	return err;
}

/* No block can lie outside the process's writable memory. */
static u64 get_live_limit(const struct mm_struct *mm)
{
	return (u64)(READ_ONCE(mm->data_vm) + atomic64_read(&mm->pinned_vm)) << PAGE_SHIFT;
}

static int read_classes(struct reader *reader, const struct karena_header *header, u64 root)
{
	const struct karena_remote_mm *remote = &reader->remote;
	struct karena_snapshot *snapshot = reader->snapshot;
	u32 index, classes = min_t(u32, header->class_count, KARENA_MAX_CLASSES);
	u64 live = 0, small_bytes = 0, limit = get_live_limit(remote->mm);
	int err;

	if (karena_remote_read(remote, header->class_bytes, snapshot->class_bytes,
			       classes * sizeof(u64)))
		return 0;
	sum_shards(reader, root + offsetof(struct karena_root, ledgers), header->ledger_count,
		   classes);
	err = subtract_caches(reader, root + offsetof(struct karena_root, caches), classes,
			      &small_bytes);
	if (err)
		return err;
	for (index = 0; index < classes; index++) {
		live += snapshot->sum[index].live_bytes;
		add_class(snapshot, min_t(u64, snapshot->class_bytes[index], remote->mm->task_size),
			  &snapshot->sum[index], limit);
	}
	reader->stats.live_bytes = clamp_sum(live - small_bytes, limit);
	return 0;
}

static int read_client(struct reader *reader, struct karena_client *client)
{
	struct karena_heap_stats *stats = &reader->stats;
	struct karena_header header;
	int err = karena_client_read_header(client, &reader->remote, &header);

	if (err)
		return err == -EFAULT ? 0 : err;
	err = read_classes(reader, &header, client->control_block) ?: read_arenas(reader, &header);
	stats->free_bytes =
		clamp_sum((reader->held_pages << PAGE_SHIFT) - stats->live_bytes, U64_MAX);
	stats->released_bytes = min(header.released_bytes, MAX_OWN_RELEASED_BYTES);
	return err;
}

static void add_client(struct karena_snapshot *snapshot, struct karena_client *client)
{
	struct karena_heap_stats *sum = &snapshot->stats;
	struct reader reader = {
		.remote = { client->mm, KARENA_WAIT_PAGES },
		.snapshot = snapshot,
		.deadline = jiffies + msecs_to_jiffies(CLIENT_TIMEOUT_MS),
		.budget_pages = BASE_BUDGET_PAGES + karena_count_anonymous_pages(client->mm),
	};
	int err = lock_reader(&reader) ?: read_client(&reader, client);

	if (reader.is_locked)
		karena_remote_unlock(&reader.remote);
	spin_lock(&client->lock);
	if (err)
		reader.stats = client->last_stats;
	else
		client->last_stats = reader.stats;
	spin_unlock(&client->lock);

	sum->arenas += reader.stats.arenas;
	sum->mapped_bytes = size_add(sum->mapped_bytes, reader.stats.mapped_bytes);
	sum->live_bytes += reader.stats.live_bytes;
	sum->free_bytes = size_add(sum->free_bytes, reader.stats.free_bytes);
	sum->released_bytes += reader.stats.released_bytes;
	sum->released_bytes += atomic64_read(&client->released_pages) << PAGE_SHIFT;
	sum->peak_bytes =
		max_t(u64, sum->peak_bytes, karena_client_sample_peak(client) << PAGE_SHIFT);
}

void karena_snapshot_init(struct karena_snapshot *snapshot)
{
	snapshot->timeout_jiffies = msecs_to_jiffies(SNAPSHOT_TIMEOUT_MS);
}

/* @clients is not empty. */
void karena_snapshot_read(struct karena_snapshot *snapshot, const struct karena_clients *clients)
{
	struct karena_heap_stats *stats = &snapshot->stats;
	struct mm_struct *mm = clients->client[0]->mm;
	unsigned int i;

	*stats = (struct karena_heap_stats){};
	snapshot->class_count = 0;
	for (i = 0; i < clients->count; i++)
		add_client(snapshot, clients->client[i]);

	stats->mapped_bytes =
		min_t(u64, stats->mapped_bytes, READ_ONCE(mm->total_vm) << PAGE_SHIFT);
	stats->live_bytes = min(stats->live_bytes, get_live_limit(mm));
	stats->free_bytes =
		min_t(u64, stats->free_bytes, karena_count_anonymous_pages(mm) << PAGE_SHIFT);
	stats->resident_bytes = compat_count_mm_pages(mm, MM_ANONPAGES) << PAGE_SHIFT;
	stats->peak_bytes = max(stats->peak_bytes, stats->resident_bytes);
}
