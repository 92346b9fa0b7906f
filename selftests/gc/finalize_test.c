// SPDX-License-Identifier: MIT
/* Finalizers and weak references. */
#include <setjmp.h>

#include "gc/probes.h"
#include "lib/harness.h"

struct node {
	struct node *next, *self;
	char name;
};

static char finalized[16];
static enum karena_gc_order order;
static void *volatile kept;

static void note(void *block, void *data)
{
	const struct node *node = block;

	CHECK(!node->next || node->next->name);
	CHECK(!data || is_filled(data, PROBE_BYTE, 8));
	finalized[strlen(finalized)] = node->name;
}

static void set(void *block, void (*function)(void *, void *), void *data)
{
	const struct karena_gc_finalizer finalizer = { function, data, order };

	CHECK_OP(karena_gc_set_finalizer(block, &finalizer, NULL), ==, 0);
}

static struct node *make_node(char name, struct node *next)
{
	struct node *node = karena_gc_alloc(sizeof(*node));

	*node = (struct node){ .next = next, .name = name };
	set(node, note, NULL);
	return node;
}

/* Finalizers run in the collecting thread, whose stack must not keep their blocks. */
static const char *after_collection(void)
{
	apart(collect);
	return finalized;
}

static void make_with_data(void)
{
	kept = watch(1, make_node('a', NULL));
	set(kept, note, watched_block(0, 8));
}

TEST(a_finalizer_runs_once_with_its_data)
{
	apart(make_with_data);
	EXPECT_STREQ("", after_collection());
	EXPECT_TRUE(is_intact(0));
	kept = NULL;
	EXPECT_STREQ("a", after_collection());
	EXPECT_FALSE(is_alive(1));
	EXPECT_STREQ("a", after_collection());
	EXPECT_FALSE(is_alive(0));
}

static void make_cycle(void)
{
	struct node *node = make_node('a', NULL);

	node->next = make_node('a', node);
}

TEST(an_unordered_cycle_is_finalized_whole)
{
	apart(make_cycle);
	EXPECT_STREQ("aa", after_collection());
}

static void make_chain(void)
{
	make_node('a', make_node('b', make_node('c', NULL)));
}

TEST(ordered_finalizers_go_from_the_outside_in)
{
	order = KARENA_GC_ORDERED;
	apart(make_chain);
	apart(make_cycle);
	EXPECT_STREQ("a", after_collection());
	EXPECT_STREQ("ab", after_collection());
	EXPECT_STREQ("abc", after_collection());
	EXPECT_STREQ("abc", after_collection());
}

static void make_unordered_owner(void)
{
	struct node *owned;

	order = KARENA_GC_ORDERED_AFTER_UNORDERED;
	owned = make_node('b', NULL);
	order = KARENA_GC_UNORDERED;
	make_node('a', owned);
}

TEST(a_finalizer_can_wait_for_an_unordered_one)
{
	apart(make_unordered_owner);
	EXPECT_STREQ("a", after_collection());
	EXPECT_STREQ("ab", after_collection());
}

static void make_self_pointing(void)
{
	struct node *node = make_node('a', make_node('b', NULL));

	node->self = node;
}

TEST(pointers_to_itself_can_be_ignored)
{
	order = KARENA_GC_ORDERED_IGNORING_SELF;
	apart(make_self_pointing);
	EXPECT_STREQ("a", after_collection());
	EXPECT_STREQ("ab", after_collection());
}

TEST(deferred_finalizers_keep_their_blocks)
{
	karena_gc_defer_finalizers(true);
	apart(make_chain);
	for (int i = 0; i < 3; i++)
		EXPECT_STREQ("", after_collection());
	EXPECT_EQ(3, gc_stats().due_finalizers);
	EXPECT_EQ(3, karena_gc_run_finalizers());
	EXPECT_EQ(3, strlen(finalized));
	EXPECT_EQ(0, gc_stats().due_finalizers);
}

static void revive(void *block, void *data)
{
	(void)data;
	/* The block is safe while its finalizer collects. */
	collect();
	kept = block;
}

static void make_reviving(void)
{
	set(watched_block(0, 100), revive, NULL);
}

TEST(a_finalizer_may_collect_and_revive)
{
	apart(make_reviving);
	after_collection();
	after_collection();
	EXPECT_FALSE(is_alive(0));
	ASSERT_NE(NULL, karena_gc_base(kept));
	EXPECT_TRUE(is_filled(kept, PROBE_BYTE, 100));
}

static void remove_and_free(void)
{
	struct karena_gc_finalizer old;
	struct node *node = make_node('a', NULL);

	CHECK(!karena_gc_set_finalizer(node, NULL, &old) && old.function == note);
	CHECK(!karena_gc_set_finalizer(node, NULL, &old) && !old.function);
	karena_gc_free(make_node('b', NULL));
}

TEST(removing_or_freeing_drops_a_finalizer)
{
	apart(remove_and_free);
	EXPECT_STREQ("", after_collection());
}

static size_t counted;

static void count(void *block, void *data)
{
	(void)block;
	(void)data;
	/* Enough that finalizers themselves bring collections on. */
	CHECK(karena_gc_alloc(200));
	counted++;
}

static void make_many(void)
{
	for (int i = 0; i < 300000; i++) {
		void *block = karena_gc_alloc(16);

		set(block, count, NULL);
		CHECK(karena_gc_weak_new(block));
	}
}

TEST(finalizers_run_as_the_program_allocates)
{
	apart(make_many);
	EXPECT_GT(counted, 250000);
	after_collection();
	EXPECT_EQ(300000, counted);
	EXPECT_LT(peak_rss_bytes(), 32 * MIB);
}

static jmp_buf escape;

/* It keeps its block, or a stale pointer to that could keep a later one. */
static void jump_out(void *block, void *)
{
	*(void **)block = kept;
	kept = block;
	longjmp(escape, 1);
}

static void make_jumping(void)
{
	set(karena_gc_alloc(16), jump_out, NULL);
}

static __attribute__((noinline)) void collect_in_deeper_frame(void)
{
	char padding[KIB] = "";

	collect();
	opaque(padding);
}

static void jump_out_of_finalizer(void)
{
	apart(make_jumping);
	if (!setjmp(escape)) {
		karena_gc_collect();
		CHECK(!"the finalizer has jumped");
	}
}

TEST(finalizers_run_after_a_longjmp_out_of_one)
{
	jump_out_of_finalizer();
	jump_out_of_finalizer();
	apart(make_chain);
	for (int i = 0; i < 4; i++)
		collect_in_deeper_frame();
	EXPECT_EQ(3, strlen(finalized));
}

static struct karena_gc_weak *weak;

static void make_weak(void)
{
	kept = watched_block(0, 100);
	weak = karena_gc_weak_new((char *)kept + 8);
}

static void check_weak(void)
{
	CHECK(karena_gc_weak_get(weak) == (char *)kept + 8);
}

TEST(a_weak_reference_does_not_keep_its_block)
{
	apart(make_weak);
	collect();
	apart(check_weak);
	kept = NULL;
	collect();
	EXPECT_EQ(NULL, karena_gc_weak_get(weak));
}

TEST(freeing_a_block_clears_the_references_to_it)
{
	char *block = karena_gc_alloc(100), *other = karena_gc_alloc(100);
	void **links = map_table(KIB);

	for (int i = 0; i < 5; i++)
		ASSERT_EQ(0, karena_gc_add_link(&links[i], links[i] = block));
	ASSERT_EQ(0, karena_gc_remove_link(&links[4]));
	ASSERT_EQ(1, karena_gc_add_link(&links[2], links[2] = other));
	karena_gc_free(block);
	EXPECT_TRUE(!links[0] && !links[1] && links[2] == other && !links[3] && links[4] == block);
	EXPECT_NE(NULL, karena_gc_realloc(other, MIB));
	EXPECT_EQ(NULL, links[2]);
}

static void drop_weak_references(void)
{
	kept = karena_gc_alloc(100);
	for (int i = 0; i < 1000; i++)
		if (karena_gc_weak_new(kept) && i % 2)
			karena_gc_free(karena_gc_weak_new(kept));
}

TEST(a_dead_weak_reference_is_never_written)
{
	static char *reused[5000];

	apart(drop_weak_references);
	collect();
	for (int i = 0; i < 5000; i++)
		reused[i] = memset(karena_gc_alloc_noscan(8), 1, 8);
	kept = NULL;
	collect();
	for (int i = 0; i < 5000; i++)
		ASSERT_TRUE(is_filled(reused[i], 1, 8));
}

/* Tables of links die without being unregistered. */
TEST(dropped_links_leave_no_records)
{
	for (int round = 0; round < 40; round++) {
		void **links = karena_gc_alloc_noscan(50000 * sizeof(void *));

		for (int i = 0; i < 50000; i++)
			ASSERT_EQ(0, karena_gc_add_link(&links[i], karena_gc_alloc_noscan(12)) < 0);
	}
	EXPECT_LT(peak_rss_bytes(), 32 * MIB);
}

TEST(freeing_clears_the_links_that_were_added_since_an_earlier_free)
{
	void **links = map_table(KIB);
	char *block = karena_gc_alloc(100);

	ASSERT_EQ(0, karena_gc_add_link(&links[0], links[0] = block));
	karena_gc_free(karena_gc_alloc(100));
	for (int i = 0; i < 1000; i++) {
		ASSERT_EQ(0, karena_gc_add_link(&links[1], links[1] = block));
		ASSERT_EQ(0, karena_gc_remove_link(&links[1]));
		if (i % 300 == 0)
			karena_gc_free(karena_gc_alloc(100));
	}
	ASSERT_EQ(0, karena_gc_add_link(&links[2], links[2] = block));
	karena_gc_free(block);
	EXPECT_TRUE(!links[0] && links[1] == block && !links[2]);
}

TEST(bad_arguments_are_refused)
{
	const struct karena_gc_finalizer good = { note, NULL, 0 }, bad = { note, NULL, 4 };
	char *block = karena_gc_alloc(100);
	void *link = block;

	EXPECT_TRUE(karena_gc_set_finalizer(block + 8, &good, NULL) == -1 && errno == EINVAL);
	EXPECT_TRUE(karena_gc_set_finalizer(&link, &good, NULL) == -1 && errno == EINVAL);
	EXPECT_TRUE(karena_gc_set_finalizer(block, &bad, NULL) == -1 && errno == EINVAL);
	EXPECT_TRUE(!karena_gc_weak_new(&link) && errno == EINVAL);
	EXPECT_TRUE(karena_gc_add_link(NULL, block) == -1 && errno == EINVAL);
	EXPECT_TRUE(karena_gc_remove_link(&link) == -1 && errno == ENOENT);
	EXPECT_EQ(0, karena_gc_add_link(&link, block));
	EXPECT_EQ(1, karena_gc_add_link(&link, block));
	EXPECT_EQ(0, karena_gc_remove_link(&link));
}

TEST_HARNESS_MAIN
