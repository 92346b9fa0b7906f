// SPDX-License-Identifier: MIT
/*
 * libgc_runtime CASE: the calls of libgc that language runtimes use. Each case prints "passed" on
 * libgc and on karena. Without an argument, it lists the cases.
 */
#define GC_THREADS
#include <gc/gc.h>
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>
#include <gc/javaxfc.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/check.h"
#include "lib/memory.h"

#define COUNT 400
/* Stale pointers may keep the rest. */
#define MOST (COUNT * 3 / 4)
#define BLOCK_BYTES 48
#define MAGIC 0x5a

static void **volatile kept;
static int finalized_count, notified_count;

static void collect_and_overwrite(void)
{
	GC_gcollect();
	for (int i = 0; i < 30000; i++)
		memset(GC_MALLOC(BLOCK_BYTES), 0xee, BLOCK_BYTES);
	GC_gcollect();
}

static void *alloc_filled(void)
{
	return memset(GC_MALLOC(BLOCK_BYTES), MAGIC, BLOCK_BYTES);
}

/* Each of COUNT words, @stride apart, gets a block and is cleared if that dies. */
static __attribute__((noinline)) void fill_words(void **words, size_t stride)
{
	for (size_t i = 0; i < COUNT * stride; i += stride)
		CHECK(!GC_general_register_disappearing_link(&words[i], words[i] = alloc_filled()));
}

static int count_intact(void **words, size_t stride)
{
	int count = 0;

	for (size_t i = 0; i < COUNT * stride; i += stride)
		count += words[i] && is_filled(words[i], MAGIC, BLOCK_BYTES);
	return count;
}

static void check_word_pairs(void **strong, void **weak, size_t stride)
{
	fill_words(strong, stride);
	fill_words(weak, stride);
	collect_and_overwrite();
	CHECK_OP(count_intact(strong, stride), ==, COUNT);
	CHECK_OP(COUNT - count_intact(weak, stride), >, MOST);
}

static void check_overlapping_roots(void)
{
	void **words = map_table(2 * COUNT * sizeof(void *));

	GC_add_roots(words, words + COUNT);
	GC_add_roots(words, words + 1);
	check_word_pairs(words, words + COUNT, 1);
}

static void check_typed_array(void)
{
	kept = GC_calloc_explicitly_typed(COUNT, 3 * sizeof(void *),
					  GC_make_descriptor(&(GC_word){ 0b100 }, 3));
	check_word_pairs(kept + 2, kept + 1, 3);
}

static void check_long_bitmap(void)
{
	GC_word bits[2 * COUNT / GC_WORDSZ + 1] = {};

	for (int i = 1; i < 2 * COUNT; i += 2)
		GC_set_bit(bits, i);
	kept = GC_malloc_explicitly_typed(2 * COUNT * sizeof(void *),
					  GC_make_descriptor(bits, 2 * COUNT));
	check_word_pairs(kept + 1, kept, 2);
}

/* The block's second word points to memory that is not scanned otherwise. */
static struct GC_ms_entry *mark_external_words(GC_word *block, struct GC_ms_entry *top,
					       struct GC_ms_entry *limit, GC_word environment)
{
	for (GC_word i = 0; block[1] && i < environment; i++)
		top = GC_MARK_AND_PUSH(((void **)block[1])[i], top, limit, NULL);
	return top;
}

static void check_mark_procedure(void)
{
	int kind = (int)GC_new_kind(GC_new_free_list(),
				    GC_MAKE_PROC(GC_new_proc(mark_external_words), COUNT), 0, 1);

	kept = GC_generic_malloc((COUNT + 2) * sizeof(void *), kind);
	kept[1] = map_table(COUNT * sizeof(void *));
	CHECK_OP(GC_get_kind_and_size(kept, NULL), ==, kind);
	check_word_pairs(kept[1], kept + 2, 1);
}

static GC_push_other_roots_proc previous_push;
static void **pushed_words, **marked_block;

static void push_words(void)
{
	GC_push_all(pushed_words, pushed_words + COUNT / 2);
	GC_push_all_eager(pushed_words + COUNT / 2, pushed_words + COUNT);
	GC_set_mark_bit(GC_REVEAL_POINTER(marked_block));
	previous_push();
}

static void check_root_callback(void)
{
	void **block = GC_MALLOC_ATOMIC(COUNT * sizeof(void *));

	pushed_words = map_table(COUNT * sizeof(void *));
	marked_block = (void **)GC_HIDE_POINTER(block);
	previous_push = GC_get_push_other_roots();
	GC_set_push_other_roots(push_words);
	check_word_pairs(pushed_words, block, 1);
}

static void check_no_static_roots(void)
{
	static void *in_data[COUNT];
	void **added = map_table(COUNT * sizeof(void *));

	GC_add_roots(added, added + COUNT);
	check_word_pairs(added, in_data, 1);
}

/* With no interior pointers a block has no padding, and its last word is scanned. */
static void check_unpadded_lists(void)
{
	void **cells[COUNT], *free_list = NULL;

	CHECK_OP(GC_size(GC_MALLOC(16)), ==, 16);
	for (int i = 0; i < COUNT; i++) {
		if (!free_list)
			GC_generic_malloc_many(16, GC_I_NORMAL, &free_list);
		cells[i] = free_list;
		free_list = GC_NEXT(free_list);
		CHECK(!cells[i][1] && GC_size(cells[i]) == 16);
		cells[i][0] = NULL;
		cells[i][1] = alloc_filled();
	}
	collect_and_overwrite();
	for (int i = 0; i < COUNT; i++)
		CHECK(is_filled(cells[i][1], MAGIC, BLOCK_BYTES));
	CHECK(GC_malloc_many(32) && GC_malloc_many(MIB));
}

static void check_aligned_blocks(void)
{
	for (size_t align = 32; align <= 4096; align *= 2) {
		char *block = memset(GC_memalign(align, 100), MAGIC, 100);

		CHECK((uintptr_t)block % align == 0 && GC_size(block) >= 100);
		GC_FREE(GC_base(block) == block ? GC_REALLOC(block, 5000) : GC_base(block));
	}
}

static void count_finalized(void *, void *)
{
	finalized_count++;
}

static void count_notified(void)
{
	notified_count++;
}

static __attribute__((noinline)) void make_finalizable(void **short_links, void **long_links)
{
	for (int i = 0; i < COUNT; i++) {
		void *block = short_links[i] = long_links[i] = alloc_filled();

		GC_register_finalizer(block, count_finalized, NULL, NULL, NULL);
		CHECK(!GC_general_register_disappearing_link(&short_links[i], block));
		CHECK(!GC_register_long_link(&long_links[i], block));
	}
}

static void check_notifier_and_links(void)
{
	void **short_links = map_table(MIB), **long_links = short_links + COUNT;

	GC_set_finalize_on_demand(1);
	GC_set_finalizer_notifier(count_notified);
	make_finalizable(short_links, long_links);
	collect_and_overwrite();
	CHECK(notified_count && !finalized_count);
	CHECK_OP(COUNT - count_intact(short_links, 1), >, MOST);
	CHECK_OP(count_intact(long_links, 1), ==, COUNT);
	CHECK_OP(GC_move_long_link(long_links, long_links + 1), ==, GC_DUPLICATE);
	CHECK_OP(GC_move_long_link(long_links + COUNT, long_links), ==, GC_NOT_FOUND);
	CHECK_OP(GC_invoke_finalizers(), >, MOST);
	collect_and_overwrite();
	CHECK_OP(COUNT - count_intact(long_links, 1), >, MOST);
	GC_finalize_all();
	CHECK_OP(finalized_count, ==, COUNT);
}

static void check_target_is_intact(void *block, void *)
{
	CHECK(!**(long **)block);
}

static void invalidate(void *block, void *)
{
	*(long *)block = 1;
	finalized_count++;
}

static void check_unreachable_finalizers(void)
{
	for (int i = 0; i < COUNT; i++) {
		void **owner = GC_MALLOC(sizeof(void *));

		*owner = GC_MALLOC(sizeof(long));
		GC_register_finalizer_unreachable(*owner, invalidate, NULL, NULL, NULL);
		GC_register_finalizer_no_order(owner, check_target_is_intact, NULL, NULL, NULL);
	}
	collect_and_overwrite();
	collect_and_overwrite();
	CHECK_OP(finalized_count, >, MOST);
}

static void check_heap_limit(void)
{
	int count = 0;

	GC_set_warn_proc(GC_ignore_warn_proc);
	GC_set_max_heap_size(16 * MIB);
	kept = GC_MALLOC(64 * sizeof(void *));
	while (count < 64 && (kept[count] = GC_MALLOC_ATOMIC(MIB)))
		count++;
	CHECK(count >= 4 && count <= 16 && !GC_expand_hp(64 * MIB));
}

static void check_expanded_heap(void)
{
	GC_word collection_count = GC_get_gc_no();

	CHECK(GC_expand_hp(64 * MIB) && GC_get_heap_size() >= 64 * MIB);
	for (int i = 0; i < 100000; i++)
		alloc_filled();
	CHECK_OP(GC_get_gc_no(), ==, collection_count);
}

static int event_counts[GC_EVENT_THREAD_UNSUSPENDED + 1];

static void count_event(GC_EventType event)
{
	event_counts[event]++;
}

static void read_statistics(void)
{
	notified_count += GC_get_total_bytes() > 0 && GC_get_heap_size() > 0;
}

static void check_callbacks(void)
{
	alloc_filled();
	GC_set_on_collection_event(count_event);
	GC_set_start_callback(read_statistics);
	GC_gcollect();
	CHECK_OP(notified_count, ==, 1);
	for (int event = GC_EVENT_START; event <= GC_EVENT_POST_START_WORLD; event++)
		CHECK_OP(event_counts[event], ==, 1);
}

static void check_debug_calls(void)
{
	char *text = GC_debug_realloc(GC_debug_strdup("text", GC_EXTRAS), 100, GC_EXTRAS);

	GC_debug_free(GC_debug_malloc_uncollectable(10, GC_EXTRAS));
	for (int i = 0; i < COUNT; i++)
		GC_debug_register_finalizer(GC_debug_malloc(10, GC_EXTRAS), count_finalized, NULL,
					    NULL, NULL);
	collect_and_overwrite();
	CHECK(!strcmp(text, "text") && finalized_count > MOST);
	CHECK(GC_USR_PTR_FROM_BASE(GC_base(text)) == text);
}

static atomic_long progress;
static atomic_bool is_finished;
static int pipe_fds[2];

static void *collect_while_active(void *)
{
	GC_gcollect();
	return NULL;
}

static void *poll_pipe(void *)
{
	GC_call_with_gc_active(collect_while_active, NULL);
	progress = 1;
	CHECK_OP(poll(&(struct pollfd){ .fd = pipe_fds[0], .events = POLLIN }, 1, -1), ==, 1);
	return NULL;
}

static void *hold_across_blocking_call(void *)
{
	void *block = alloc_filled();

	GC_do_blocking(poll_pipe, NULL);
	CHECK(is_filled(block, MAGIC, BLOCK_BYTES));
	return NULL;
}

static pthread_t start_and_wait_for_progress(void *(*function)(void *))
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, function, NULL));
	while (!progress)
		sched_yield();
	return thread;
}

static void check_blocking_call(void)
{
	pthread_t thread;

	CHECK(!pipe(pipe_fds));
	thread = start_and_wait_for_progress(hold_across_blocking_call);
	for (int i = 0; i < 5; i++)
		collect_and_overwrite();
	CHECK(write(pipe_fds[1], "", 1) == 1 && !pthread_join(thread, NULL));
}

static void *hold_while_counting(void *)
{
	void *block = alloc_filled();

	while (!is_finished)
		progress++;
	CHECK(is_filled(block, MAGIC, BLOCK_BYTES));
	return NULL;
}

static void check_suspended_thread(void)
{
	pthread_t thread = start_and_wait_for_progress(hold_while_counting);
	long count;

	GC_suspend_thread(thread);
	count = progress;
	collect_and_overwrite();
	CHECK(GC_is_thread_suspended(thread) && progress == count);
	is_finished = true;
	GC_resume_thread(thread);
	CHECK(!GC_is_thread_suspended(thread) && !pthread_join(thread, NULL));
}

#define CASE(name) { #name, check_##name }

int main(int argc, char **argv)
{
	const struct {
		const char *name;
		void (*check)(void);
	} cases[] = { CASE(overlapping_roots),	CASE(typed_array),
		      CASE(long_bitmap),	CASE(mark_procedure),
		      CASE(root_callback),	CASE(no_static_roots),
		      CASE(unpadded_lists),	CASE(aligned_blocks),
		      CASE(notifier_and_links), CASE(unreachable_finalizers),
		      CASE(heap_limit),		CASE(expanded_heap),
		      CASE(callbacks),		CASE(debug_calls),
		      CASE(blocking_call),	CASE(suspended_thread) };

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		if (argc < 2)
			puts(cases[i].name);
		if (argc < 2 || strcmp(argv[1], cases[i].name) != 0)
			continue;
		GC_set_all_interior_pointers(cases[i].check != check_unpadded_lists);
		GC_set_no_dls(cases[i].check == check_no_static_roots);
		GC_INIT();
		cases[i].check();
		puts("passed");
	}
	return 0;
}
