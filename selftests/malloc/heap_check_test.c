// SPDX-License-Identifier: MIT
/*
 * The heap checker of the debug build: each case corrupts one field of a valid heap, and expects
 * an abort that names the broken condition. It links the core, and leaves malloc() to glibc.
 */
#include "lib/harness.h"

/* base/util.h has its own. */
#undef ARRAY_SIZE
#undef KIB
#undef MIB
#undef GIB

#include "core/alloc.h"
#include "core/check.h"
#include "core/medium.h"
#include "core/tlsf_inline.h"

#define SMALL_BYTES 48
#define LARGE_BYTES (200 * KIB)

/* Live blocks, and what describes them. */
static char *small_block, *large_block;
static struct slab *slab;
static struct arena *arena;

static void corrupt_and_check_heap(void *corrupt)
{
	small_block = block_alloc(SMALL_BYTES);
	large_block = block_alloc(opaque_size(LARGE_BYTES));
	slab = entry_get_slab(pagemap_lookup(small_block));
	arena = pagemap_lookup(large_block)->pool->arena;
	(*(void (**)())corrupt)();
#if KARENA_DEBUG
	karena_debug_check_heap();
#endif
}

static void run_checker(struct outcome *child, void (*corrupt)())
{
	run_function(child, corrupt_and_check_heap, (void *)&corrupt);
}

static void corrupt_nothing()
{
}

TEST(a_valid_heap_passes)
{
	struct outcome child;

	run_checker(&child, corrupt_nothing);
	EXPECT_SUCCESS(&child);
	EXPECT_STREQ("", child.err);
}

/* The body corrupts the heap. @condition is part of the expected line. */
#define TEST_CORRUPTION(name, condition)                                      \
	static void corrupt_##name();                                         \
	TEST(name)                                                            \
	{                                                                     \
		struct outcome child;                                         \
                                                                              \
		if (!KARENA_DEBUG)                                            \
			SKIP(return, "only the debug build has the checker"); \
		run_checker(&child, corrupt_##name);                          \
		EXPECT_EQ(SIGABRT, child.signal);                             \
		EXPECT_CONTAINS(child.err, "heap check failed at 0x");        \
		EXPECT_CONTAINS(child.err, condition);                        \
	}                                                                     \
	static void corrupt_##name()

static u8 *get_page_state(const char *address)
{
	return &arena->states[arena_page_index(arena, address)];
}

/* The out-of-band tag of the span of large_block. */
static struct tlsf_block *get_span_tag()
{
	struct tlsf_pool *pool = pagemap_lookup(large_block)->pool;

	return tlsf_block_of(pool->start + (large_block - arena->start) / SPAN_TAG_SCALE);
}

TEST_CORRUPTION(free_bit_of_a_live_slot, "slab->states[slot] == SLOT_FREE")
{
	size_t slot = (small_block - slab->span.start) / SMALL_BYTES;

	slab->free[slot / WORD_SLOTS] |= 1ULL << slot % WORD_SLOTS;
	slab->free_words |= 1ULL << slot / WORD_SLOTS;
}

TEST_CORRUPTION(summary_of_the_free_bits, "slab->free_words")
{
	slab->free_words ^= 1;
}

TEST_CORRUPTION(free_slot_count, "slab->free_slots ==")
{
	slab->free_slots++;
}

static struct mixed_table *make_mixed_table()
{
	return slab_get_mixed_table(entry_get_slab(pagemap_lookup(block_alloc(20 * KIB))));
}

TEST_CORRUPTION(length_of_a_gap, "block == slab->span.start + offset")
{
	make_mixed_table()->gaps[0].lines++;
}

TEST_CORRUPTION(link_of_a_gap, "gaps[head].prev == prev")
{
	make_mixed_table()->gaps[FIRST_GAP_HEAD + 1].prev = 0;
}

TEST_CORRUPTION(mask_of_the_gap_bins, "shard->gap_mask")
{
	shards->gap_mask ^= 2;
}

TEST_CORRUPTION(idle_state_of_a_live_page, "counts.used == chunk->used_pages")
{
	*get_page_state(large_block) = KARENA_PAGE_IDLE;
}

/* Every counter agrees with the states, so only the block can show the error. */
TEST_CORRUPTION(live_page_marked_idle, "pages_are_used(pool->arena, start, end)")
{
	char *page = ptr_align_up(large_block, page_bytes);

	shard_lock(shards);
	pages_mark_idle_locked(arena, page, page + page_bytes);
	shard_unlock(shards);
}

TEST_CORRUPTION(invalid_page_state, "is_valid_state")
{
	*get_page_state(large_block) = KARENA_PAGE_USED | KARENA_PAGE_LAZY;
}

TEST_CORRUPTION(used_page_count_of_an_arena, "arena->used_pages == arena_used_pages")
{
	arena->used_pages++;
}

TEST_CORRUPTION(dirty_page_count_of_a_group, "group->counts.dirty == dirty_pages")
{
	arena->group->counts.dirty++;
}

TEST_CORRUPTION(live_bytes_of_a_class, "shard->stats[cls].live_bytes ==")
{
	shards->stats[slab->cls].live_bytes += SMALL_BYTES;
}

TEST_CORRUPTION(capacity_of_a_thread_cache, "tcache->capacity_bytes == capacity_bytes")
{
	thread_tcache->capacity_bytes++;
}

TEST_CORRUPTION(flag_in_a_tlsf_tag, "TLSF_TAG_PREV_FREE")
{
	get_span_tag()->tag ^= TLSF_TAG_PREV_FREE;
}

TEST_CORRUPTION(size_in_a_tlsf_tag, "tlsf_block_bytes(block) >= TLSF_MIN_BYTES")
{
	get_span_tag()->tag += 1024 * MIB;
}

TEST_CORRUPTION(page_map_entry_of_a_slab, "entry->inverse ==")
{
	pagemap_lookup(small_block)->inverse++;
}

TEST_CORRUPTION(page_map_entry_of_a_large_block, "end <= start + bytes")
{
	pagemap_lookup(large_block)->bytes *= 2;
}

TEST_HARNESS_MAIN
