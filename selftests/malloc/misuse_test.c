// SPDX-License-Identifier: MIT
/* Each misuse runs in a child, which must abort at the faulty call with one line that names it. */
#include <karena/mallocx.h>
#include <malloc.h>
#include <semaphore.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#define DOUBLE_FREE "karena: double free"
#define INVALID_FREE "karena: invalid free"

FIXTURE_OF_KINDS(kind);

static bool aborted_with(const struct outcome *child, const char *start)
{
	return child->signal == SIGABRT && !strncmp(child->err, start, strlen(start)) &&
	       strchr(child->err, '\n') == child->err + strlen(child->err) - 1;
}

/* A case is a function of a block size. Its child must end with one of two messages. */
#define MISUSE(name, message, other_message)                                                       \
	static void name(size_t bytes);                                                            \
	static void run_##name(void *bytes)                                                        \
	{                                                                                          \
		name(*(size_t *)bytes);                                                            \
	}                                                                                          \
	TEST_F(kind, name)                                                                         \
	{                                                                                          \
		struct outcome child;                                                              \
                                                                                                   \
		run_function(&child, run_##name, (void *)&variant->bytes);                         \
		EXPECT_TRUE(aborted_with(&child, message) || aborted_with(&child, other_message))  \
		TH_LOG("status %d, signal %d, stderr: %s", child.status, child.signal, child.err); \
	}                                                                                          \
	static void name(size_t bytes)

/* Once a block's range has gone back or has merged with others, nothing says that it was one. */
#define FREED_LONG_AGO(name) MISUSE(name, DOUBLE_FREE, INVALID_FREE)
#define FREED_JUST_NOW(name) \
	MISUSE(name, DOUBLE_FREE, variant->bytes == HUGE_BYTES ? INVALID_FREE : DOUBLE_FREE)
#define NEVER_A_BLOCK(name) MISUSE(name, INVALID_FREE, INVALID_FREE)

/* A block between two that stay. */
static char *fenced_block(size_t bytes)
{
	static void *fences[2];
	char *block;

	fences[0] = malloc(bytes);
	block = malloc(bytes);
	fences[1] = malloc(bytes);
	CHECK(fences[0] && block && fences[1]);
	return block;
}

static char *freed_block(size_t bytes)
{
	char *block = fenced_block(bytes);

	free(opaque(block));
	return block;
}

FREED_JUST_NOW(double_free)
{
	free(freed_block(bytes));
}

/* A check that relied on a key inside the freed block would miss this. */
FREED_JUST_NOW(double_free_after_overwriting_the_block)
{
	char *block = freed_block(bytes);

	if (bytes != HUGE_BYTES)
		memset(block, 0, SMALL_BYTES);
	free(block);
}

FREED_JUST_NOW(double_free_sized)
{
	free_sized(freed_block(bytes), bytes);
}

FREED_JUST_NOW(double_sdallocx)
{
	sdallocx(freed_block(bytes), bytes, 0);
}

FREED_JUST_NOW(realloc_to_the_same_size_after_free)
{
	opaque(realloc(freed_block(bytes), bytes));
}

FREED_JUST_NOW(realloc_to_a_larger_size_after_free)
{
	opaque(realloc(freed_block(bytes), 4 * bytes));
}

FREED_LONG_AGO(double_free_after_many_other_frees)
{
	size_t count = bytes == SMALL_BYTES ? 50000 : 2 * HUGE_BYTES / bytes + 3;
	struct blocks blocks = blocks_make(count);

	while (blocks.count < count)
		blocks.items[blocks.count++] = malloc(bytes);
	blocks_free(&blocks);
	free(blocks.items[count / 2]);
}

FREED_LONG_AGO(double_free_after_trim)
{
	char *block = freed_block(bytes);

	malloc_trim(0);
	free(block);
}

FREED_LONG_AGO(double_free_after_everything_is_freed_and_trimmed)
{
	struct blocks blocks = blocks_make(30000);

	blocks_fill(&blocks, bytes, MIB);
	blocks_free(&blocks);
	malloc_trim(0);
	free(blocks.items[MIB / bytes / 2]);
}

/* A second thread that is fully set up beforehand, so that it takes no freed address for itself. */
static struct {
	pthread_t thread;
	sem_t asked, done;
	void *block; /* to free, or null to exit */
} other;

static void *serve_frees(void *unused)
{
	free(malloc(1));
	for (;; free(other.block)) {
		sem_post(&other.done);
		sem_wait(&other.asked);
		if (!other.block)
			return unused;
	}
}

static void start_other_thread(void)
{
	sem_init(&other.asked, 0, 0);
	sem_init(&other.done, 0, 0);
	other.thread = start_thread(serve_frees, NULL);
	sem_wait(&other.done);
}

static void *free_on_other_thread(void *block)
{
	other.block = block;
	sem_post(&other.asked);
	sem_wait(&other.done);
	return block;
}

static void end_other_thread(void)
{
	other.block = NULL;
	sem_post(&other.asked);
	join_thread(other.thread);
}

FREED_JUST_NOW(double_free_here_then_on_another_thread)
{
	start_other_thread();
	free_on_other_thread(freed_block(bytes));
}

FREED_JUST_NOW(double_free_on_another_thread_then_here)
{
	start_other_thread();
	free(free_on_other_thread(fenced_block(bytes)));
}

FREED_JUST_NOW(double_free_twice_on_another_thread)
{
	start_other_thread();
	free_on_other_thread(free_on_other_thread(fenced_block(bytes)));
}

FREED_JUST_NOW(double_free_on_a_thread_now_gone_then_here)
{
	void *block;

	start_other_thread();
	block = free_on_other_thread(fenced_block(bytes));
	end_other_thread();
	free(block);
}

static void *allocate_and_free(void *bytes)
{
	return freed_block(*(size_t *)bytes);
}

FREED_JUST_NOW(double_free_of_a_block_from_a_thread_now_gone)
{
	free(join_thread(start_thread(allocate_and_free, &bytes)));
}

NEVER_A_BLOCK(interior_pointer)
{
	free(fenced_block(bytes) + 16);
}

NEVER_A_BLOCK(misaligned_pointer)
{
	free(fenced_block(bytes) + 1);
}

NEVER_A_BLOCK(pointer_to_the_last_bytes)
{
	free(fenced_block(bytes) + bytes - 16);
}

NEVER_A_BLOCK(interior_pointer_on_another_thread)
{
	start_other_thread();
	free_on_other_thread(fenced_block(bytes) + 16);
}

NEVER_A_BLOCK(realloc_of_an_interior_pointer)
{
	opaque(realloc(fenced_block(bytes) + 16, bytes));
}

/* The bytes before the pointer are a copy of those before a real block, where there are any. */
NEVER_A_BLOCK(interior_pointer_after_a_forged_header)
{
	char *block = fenced_block(bytes);

	if (bytes != HUGE_BYTES)
		memcpy(block, (char *)opaque(block) - 32, 32);
	free(opaque(block + 32));
}

static void reallocate(void *pointer)
{
	opaque(realloc(pointer, 100));
}

TEST(foreign_pointers_are_refused_without_being_read)
{
	static _Alignas(16) char in_data[64];
	_Alignas(16) char on_stack[64];
	char *unreadable = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *const pointers[] = {
		on_stack + 16,
		in_data + 16,
		unreadable,
		unreadable + 4096 + 16,
		(void *)1,
		(void *)16,
		(void *)0xdeadbee0,
		(void *)0x7fffffffffe0,
		(void *)0x4141414141414140,
		(void *)-16L,
	};
	struct outcome child;

	for (size_t i = 0; i < 2 * ARRAY_SIZE(pointers); i++) {
		run_function(&child, i % 2 ? reallocate : free, pointers[i / 2]);
		EXPECT_TRUE(aborted_with(&child, INVALID_FREE))
		TH_LOG("%p: signal %d, stderr: %s", pointers[i / 2], child.signal, child.err);
	}
}

/* A page map that ignored the top bits would take this for the block. */
NEVER_A_BLOCK(block_with_a_high_bit_set)
{
	free(fenced_block(bytes) + ((size_t)1 << 52));
}

#define STRAY_BLOCKS 64

static _Alignas(4096) char target[4 * LARGE_BYTES];

/* Fills freed blocks with pointers to the target, as a use after free could. */
static void write_into_freed_blocks(void *argument)
{
	size_t bytes = *(size_t *)argument;
	void **blocks[STRAY_BLOCKS];

	for (int i = 0; i < STRAY_BLOCKS; i++)
		blocks[i] = malloc(bytes);
	for (int i = 0; i < STRAY_BLOCKS; i += 2)
		free(opaque(blocks[i]));
	for (int i = 0; i < STRAY_BLOCKS; i += 2)
		for (size_t word = 0; word < SMALL_BYTES / sizeof(void *); word++)
			blocks[i][word] = blocks[i][bytes / sizeof(void *) - 1 - word] =
				target + 4096;
	for (int i = 0; i < 4 * STRAY_BLOCKS; i++) {
		char *block = malloc(bytes);

		CHECK((uintptr_t)block - (uintptr_t)target >= sizeof(target));
		CHECK_OP(malloc_usable_size(block), >=, bytes);
		for (int j = 1; j < STRAY_BLOCKS; j += 2)
			CHECK(block != (char *)blocks[j]);
		block[0] = block[bytes - 1] = 1;
	}
	CHECK(is_filled(target, 0, sizeof(target)));
}

TEST(stray_writes_cannot_make_malloc_return_a_wild_pointer)
{
	size_t sizes[] = { SMALL_BYTES, 1024, SMALL_MAX_BYTES, LARGE_BYTES };
	struct outcome child;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		run_function(&child, write_into_freed_blocks, &sizes[i]);
		/* Small blocks hold no links, so there is nothing to damage. */
		EXPECT_TRUE(child.status == 0 ||
			    (sizes[i] > SMALL_MAX_BYTES && aborted_with(&child, "karena: ")))
		TH_LOG("%zu bytes: signal %d, stderr: %s", sizes[i], child.signal, child.err);
	}
}

TEST_HARNESS_MAIN
