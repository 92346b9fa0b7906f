// SPDX-License-Identifier: MIT
/* fork never hangs, and neither side sees the other's writes or releases. */
#include <malloc.h>
#include <stdatomic.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define FORKS 30
#define THREADS 3

FIXTURE_OF_KINDS(kind);

static atomic_bool stop;

static void *allocate_until_stopped(void *unused)
{
	for (uint64_t seed = 0; !stop; seed++) {
		exercise(seed, 300);
		if (seed % 8 == 0)
			malloc_trim(0);
	}
	return unused;
}

static void *allocate_briefly(void *unused)
{
	exercise(3, 100);
	return unused;
}

static void allocate_in_handler(void)
{
	free(touch(malloc(SMALL_BYTES), SMALL_BYTES));
	free(malloc(SMALL_MAX_BYTES));
	free(malloc(LARGE_BYTES));
	free(malloc(HUGE_BYTES));
}

static void register_handlers(void)
{
	CHECK(!pthread_atfork(allocate_in_handler, allocate_in_handler, allocate_in_handler));
}

/* These run before the library's constructor, and so inside whatever its own handlers lock. */
__attribute__((section(".preinit_array"),
	       used)) static void (*const early)(void) = register_handlers;

static void fork_and_allocate(int generations)
{
	pid_t pid;

	for (int left = generations; left; left--) {
		pid = fork();
		if (pid) {
			CHECK_OP(wait_for(pid), ==, 0);
			if (left == generations)
				return;
			break;
		}
		join_thread(start_thread(allocate_briefly, NULL));
		exercise(left, 100);
		malloc_trim(0);
	}
	_exit(0);
}

TEST(while_threads_and_handlers_allocate)
{
	pthread_t threads[THREADS];

	register_handlers();
	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(allocate_until_stopped, NULL);
	for (int i = 0; i < FORKS; i++)
		fork_and_allocate(i % 10 ? 1 : 3);
	stop = true;
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
}

static struct blocks marked_blocks(size_t bytes, int mark)
{
	struct blocks blocks = blocks_make(MIB / bytes + 1);

	while (blocks.count < blocks.capacity)
		blocks.items[blocks.count++] = memset(malloc(bytes), mark, bytes);
	return blocks;
}

static bool are_marked(const struct blocks *blocks, size_t bytes, int mark)
{
	for (size_t i = 0; i < blocks->count; i++)
		if (!is_filled(blocks->items[i], mark, bytes))
			return false;
	return true;
}

static void overwrite_and_release(struct blocks *blocks)
{
	for (size_t i = 0; i < blocks->count; i += 2)
		memset(blocks->items[i], 0xee, SMALL_BYTES);
	blocks_free(blocks);
	malloc_trim(0);
}

TEST_F(kind, the_parent_sees_nothing_of_the_child)
{
	struct blocks blocks = marked_blocks(variant->bytes, 0x11);
	pid_t pid = fork();

	if (!pid) {
		overwrite_and_release(&blocks);
		fork_and_allocate(1);
		_exit(0);
	}
	EXPECT_EQ(0, wait_for(pid));
	EXPECT_TRUE(are_marked(&blocks, variant->bytes, 0x11));
}

TEST_F(kind, the_child_sees_nothing_of_the_parent)
{
	struct blocks blocks = marked_blocks(variant->bytes, 0x22);
	int released[2];
	char byte;
	pid_t pid;

	ASSERT_EQ(0, pipe(released));
	pid = fork();
	if (!pid)
		_exit(read(released[0], &byte, 1) == 1 &&
				      are_marked(&blocks, variant->bytes, 0x22) ?
			      0 :
			      1);
	overwrite_and_release(&blocks);
	ASSERT_EQ(1, write(released[1], "", 1));
	EXPECT_EQ(0, wait_for(pid));
}

/* The pages are idle at the fork, so the parent's release must not take them from the child. */
TEST_F(kind, the_child_keeps_pages_that_it_reuses)
{
	struct blocks blocks = marked_blocks(variant->bytes, 0x33);
	int status;
	pid_t pid;

	blocks_free(&blocks);
	pid = fork();
	if (!pid) {
		blocks = marked_blocks(variant->bytes, 0x44);
		raise(SIGSTOP);
		_exit(are_marked(&blocks, variant->bytes, 0x44) ? 0 : 1);
	}
	ASSERT_EQ(pid, waitpid(pid, &status, WUNTRACED));
	malloc_trim(0);
	kill(pid, SIGCONT);
	EXPECT_EQ(0, wait_for(pid));
}

TEST_HARNESS_MAIN
