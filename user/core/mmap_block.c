// SPDX-License-Identifier: MIT
#include "core/mmap_block.h"

#include <sys/mman.h>

#include "arena/decay.h"
#include "arena/device.h"
#include "base/options.h"

struct mmap_stats mmap_stats;

/* The last block above LARGE_MAX_BYTES that was freed. A hint, which threads race to update. */
static size_t last_freed_bytes;
static u32 last_freed_ms;

bool mmap_block_size_recurs(size_t bytes)
{
	size_t freed_bytes = load_relaxed(&last_freed_bytes);

	if (bytes > options.cache_bytes || bytes > 2 * freed_bytes || freed_bytes > 2 * bytes ||
	    decay_read_clock() - load_relaxed(&last_freed_ms) >= options.delay_ms)
		return false;
	decay_expect_reuse(large_round_to_pages(bytes));
	return true;
}

static void record_free(size_t bytes)
{
	if (bytes <= LARGE_MAX_BYTES)
		return;
	store_relaxed(&last_freed_bytes, bytes);
	store_relaxed(&last_freed_ms, decay_read_clock());
}

void mmap_block_reset_attributes(char *start, size_t bytes)
{
	static const int advice[] = { MADV_DOFORK, MADV_KEEPONFORK, MADV_DODUMP, MADV_NOHUGEPAGE };

	record_free(bytes);
	os_protect(start, bytes, PROT_READ | PROT_WRITE);
	for (size_t i = 0; i < ARRAY_SIZE(advice); i++)
		os_advise(start, bytes, advice[i]);
}

void mmap_block_count(int block_count, ptrdiff_t bytes)
{
	struct karena_usage *stats = &shards[0].stats[CLASS_MMAP];

	store_max(&mmap_stats.peak_block_count, counter_add(&mmap_stats.block_count, block_count));
	store_max(&mmap_stats.peak_bytes, counter_add(&stats->live_bytes, bytes));
	counter_add(&stats->held_bytes, bytes);
	if (bytes < 0)
		counter_add(&control_block.released_bytes, -bytes);
}

/* For the untouched part of a block, from @offset on; or for no part, only to probe. */
static void apply_thp_policy(struct shard *shard, char *start, size_t offset, size_t bytes)
{
	struct thp_policy *policy = &shard->pages.thp;
	char *aligned = ptr_align_up(start + offset, HUGE_PAGE_BYTES);

	if (bytes <= LARGE_MAX_BYTES / 2 || !shard_lock_unless_forking(shard))
		return;
	arena_group_probe_locked(&shard->pages);
	if (offset < bytes)
		thp_record(policy, (struct thp_range){ start + offset, bytes - offset, bytes },
			   bytes - offset,
			   thp_allow(policy, aligned, sub_sat(bytes, aligned - start), bytes));
	shard_unlock(shard);
}

static void publish_block(char *start, size_t bytes, u8 state)
{
	pagemap_set_block(&(struct pagemap_entry){ .start = start,
						   .bytes = bytes,
						   .listing = arena_list_plain(start, bytes),
						   .kind = ENTRY_MMAP,
						   .state = state });
}

/* Before the addresses go back to the kernel, which may give them to another thread. */
static void unpublish_block(struct pagemap_entry *block)
{
	arena_delist(block->listing);
	pagemap_clear_block(block);
}

static char *map_block(size_t bytes, size_t align)
{
	char *start = os_map(bytes, align, 0, -1);

	if (!start || pagemap_ensure_leaves(start, bytes))
		return start;
	os_unmap(start, bytes);
	return NULL;
}

void *mmap_block_alloc(struct shard *shard, size_t bytes, size_t align)
{
	char *start;

	bytes = large_round_to_pages(bytes);
	if (!pages_add_plain(bytes))
		return NULL;
	start = map_block(bytes, max_size(align, bytes > LARGE_MAX_BYTES ? HUGE_PAGE_BYTES :
									   PAGEMAP_UNIT_BYTES));
	if (!start) {
		pages_remove_plain(bytes);
		return NULL;
	}
	thp_forbid(start, bytes);
	apply_thp_policy(shard, start, 0, bytes);
	publish_block(start, bytes, shard_get_owner_id(shard));
	mmap_block_count(1, (ptrdiff_t)bytes);
	return start;
}

void mmap_block_free(struct shard *shard, struct pagemap_entry *block)
{
	char *start = block->start;
	size_t bytes = block->bytes;

	/* The last chance to see how the block was used. */
	apply_thp_policy(shard, start, bytes, bytes);
	record_free(bytes);
	unpublish_block(block);
	mmap_block_count(-1, -(ptrdiff_t)bytes);
	os_unmap(start, bytes);
	pages_remove_plain(bytes);
}

/* A move cannot be undone, so the leaves that it may need are mapped first. */
static char *remap_block(char *start, size_t old_bytes, size_t bytes)
{
	struct spare_leaves spare;
	char *moved;

	/* mremap() cannot grow a range whose parts have different advice. */
	thp_forbid(start, old_bytes);
	if (pagemap_ensure_leaves(start, bytes) && os_remap_in_place(start, old_bytes, bytes))
		return start;
	if (!pagemap_reserve_leaves(&spare, bytes))
		return NULL;
	moved = os_remap(start, old_bytes, bytes);
	pagemap_install_leaves(&spare, moved, moved ? bytes : 0);
	return moved;
}

void *mmap_block_resize(struct shard *shard, struct pagemap_entry *block, size_t bytes)
{
	struct pagemap_entry old = *block;
	char *moved;

	bytes = large_round_to_pages(bytes);
	if (bytes == old.bytes)
		return old.start;
	if (!pages_add_plain(sub_sat(bytes, old.bytes)))
		return NULL;
	apply_thp_policy(shard, old.start, old.bytes, old.bytes);
	unpublish_block(block);
	moved = remap_block(old.start, old.bytes, bytes);
	if (!moved) {
		publish_block(old.start, old.bytes, old.state);
		pages_remove_plain(sub_sat(bytes, old.bytes));
		return NULL;
	}
	apply_thp_policy(shard, moved, old.bytes, bytes);
	publish_block(moved, bytes, old.state);
	mmap_block_count(0, (ptrdiff_t)(bytes - old.bytes));
	pages_remove_plain(sub_sat(old.bytes, bytes));
	return moved;
}
