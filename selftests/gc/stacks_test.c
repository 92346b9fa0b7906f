// SPDX-License-Identifier: MIT
/* Coroutines: on an array within a thread's stack, and on stacks that are registered. */
#include <sys/resource.h>
#include <ucontext.h>

#include "gc/probes.h"
#include "lib/harness.h"

#define STACK_BYTES (256 * KIB)

/* Not roots, so that a saved register keeps nothing alive. */
static ucontext_t *caller, *coroutine;
static struct karena_gc_stack *registered;

static void prepare_coroutine(void *stack, void (*function)(void))
{
	caller = map_table(sizeof(*caller));
	coroutine = map_table(sizeof(*coroutine));
	CHECK(!getcontext(coroutine));
	coroutine->uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_BYTES };
	coroutine->uc_link = caller;
	makecontext(coroutine, function, 0);
}

static void resume_coroutine(void *)
{
	CHECK(!swapcontext(caller, coroutine));
}

static void suspend_coroutine(void *)
{
	CHECK(!swapcontext(coroutine, caller));
}

static void collect_here_and_in_thread(void)
{
	collect();
	apart(collect);
}

static __attribute__((noinline)) void hold_across_coroutine(void)
{
	void *word;

	plant(0, &word);
	resume_coroutine(NULL);
	CHECK(is_intact(0));
	opaque(&word);
}

static void run_on_array(void)
{
	char stack[STACK_BYTES];

	prepare_coroutine(stack, collect_here_and_in_thread);
	hold_across_coroutine();
	opaque(stack);
}

TEST(frames_below_an_array_given_to_makecontext)
{
	run_on_array();
	apart(run_on_array);
}

/* Without the return address that makecontext() stored, as with any other switching code. */
static void collect_without_return_address(void)
{
	char *top = (char *)coroutine->uc_stack.ss_sp + STACK_BYTES;
	void *return_address = __builtin_return_address(0);

	for (void *volatile *word = __builtin_frame_address(0); (char *)word < top; word++)
		if (*word == return_address)
			*word = NULL;
	collect_here_and_in_thread();
	suspend_coroutine(NULL);
}

static void run_on_registered_array(void)
{
	char stack[STACK_BYTES];

	CHECK((registered = karena_gc_add_stack(stack, sizeof(stack))));
	prepare_coroutine(stack, collect_without_return_address);
	hold_across_coroutine();
	karena_gc_remove_stack(registered);
}

TEST(frames_below_a_registered_array)
{
	run_on_registered_array();
	apart(run_on_registered_array);
}

static void hold_while_suspended(void)
{
	void *word;

	plant(0, &word);
	suspend_coroutine(NULL);
	opaque(&word);
}

TEST(a_suspended_coroutine_is_scanned_while_its_stack_is_registered)
{
	void *stack = map_table(STACK_BYTES);

	ASSERT_NE(NULL, registered = karena_gc_add_stack(stack, STACK_BYTES));
	prepare_coroutine(stack, hold_while_suspended);
	resume_coroutine(NULL);
	collect();
	EXPECT_TRUE(is_intact(0));
	karena_gc_remove_stack(registered);
	collect();
	EXPECT_FALSE(is_alive(0));
}

static void hold_across_switch(void)
{
	void *word;

	plant(1, &word);
	collect();
	CHECK(is_intact(0) && is_intact(1) && !is_alive(2) && !is_alive(3));
	plant(3, coroutine->uc_stack.ss_sp);
	CHECK(!karena_gc_switch_stack(registered, suspend_coroutine, NULL));
	opaque(&word);
}

/* Leaves probe 2 far below the stack pointer. */
static __attribute__((noinline)) void plant_in_dead_frame(void)
{
	void *words[STACK_BYTES / sizeof(void *)];

	plant(2, words);
}

static void switch_with_live_and_dead_frames(void)
{
	void *word;

	plant(0, &word);
	plant_in_dead_frame();
	plant(3, coroutine->uc_stack.ss_sp);
	CHECK(!karena_gc_switch_stack(NULL, resume_coroutine, NULL));
	collect();
	CHECK(is_intact(0) && is_intact(1) && !is_alive(3));
	CHECK(!karena_gc_switch_stack(NULL, resume_coroutine, NULL));
	karena_gc_remove_stack(registered);
	opaque(&word);
}

/* makecontext() runs in another thread, where a stale copy of its return address does no harm. */
TEST(a_switch_leaves_the_unused_part_of_both_stacks_out)
{
	void *stack = map_table(STACK_BYTES);

	ASSERT_NE(NULL, registered = karena_gc_add_stack(stack, STACK_BYTES));
	prepare_coroutine(stack, hold_across_switch);
	apart(switch_with_live_and_dead_frames);
}

static void register_block_as_stack(void)
{
	registered = karena_gc_add_stack(watched_block(0, STACK_BYTES), STACK_BYTES);
}

TEST(a_registered_block_stays_alive)
{
	apart(register_block_as_stack);
	collect();
	EXPECT_TRUE(is_intact(0));
}

SCENARIO(coroutine_without_proc)
{
	prepare_coroutine(map_table(STACK_BYTES), collect_here_and_in_thread);
	CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 0 }));
	hold_across_coroutine();
}

TEST(a_coroutine_needs_no_proc)
{
	EXPECT_SCENARIO(coroutine_without_proc, NULL);
}

TEST(bad_arguments_are_refused)
{
	void *stack = map_table(STACK_BYTES);

	EXPECT_TRUE(!karena_gc_add_stack(NULL, KIB) && errno == EINVAL);
	EXPECT_TRUE(!karena_gc_add_stack(stack, 0) && errno == EINVAL);
	EXPECT_TRUE(!karena_gc_add_stack(stack, SIZE_MAX) && errno == EINVAL);
	ASSERT_NE(NULL, registered = karena_gc_add_stack(stack, STACK_BYTES));
	EXPECT_TRUE(karena_gc_switch_stack(registered, resume_coroutine, NULL) && errno == EINVAL);
	EXPECT_TRUE(karena_gc_switch_stack(NULL, NULL, NULL) && errno == EINVAL);
	karena_gc_remove_stack(registered);
	karena_gc_remove_stack(NULL);
}

TEST_HARNESS_MAIN
