// SPDX-License-Identifier: MIT
/* Each misuse of a heap ends in one line and an abort, under every policy. */
#include "heap/heaps.h"

#define BLOCKS 6
#define BYTES 104 /* all that such a block holds */

struct scene {
	struct karena_heap *heap;
	char *blocks[BLOCKS];
};

static struct scene set_scene(int policy, unsigned int flags)
{
	struct scene scene = { .heap = create_heap(.policy = policy, .flags = flags) };

	for (int i = 0; i < BLOCKS; i++)
		scene.blocks[i] = memset(karena_heap_alloc(scene.heap, BYTES), 0, BYTES);
	return scene;
}

/* MISUSE(name, message) { ... } is a test whose body must abort. */
#define MISUSE(name, message)                                                                \
	static void name##_body(struct karena_heap *heap, char **blocks);                    \
	static void name##_child(void *scene)                                                \
	{                                                                                    \
		name##_body(((struct scene *)scene)->heap, ((struct scene *)scene)->blocks); \
	}                                                                                    \
	TEST(name)                                                                           \
	{                                                                                    \
		check_under_every_policy(name##_child, "karena: " message);                  \
	}                                                                                    \
	static void name##_body(__attribute__((unused)) struct karena_heap *heap,            \
				__attribute__((unused)) char **blocks)

static void check_under_every_policy(void (*misuse)(void *), const char *message)
{
	for_each_policy(policy) {
		for (int deferred = 0; deferred <= 1; deferred++) {
			struct scene scene = set_scene(policy, deferred * KARENA_HEAP_DEFERRED);

			check_aborts(misuse, &scene, message);
		}
	}
}

MISUSE(double_free, "double free")
{
	karena_heap_free(heap, blocks[1]);
	karena_heap_free(heap, blocks[1]);
}

MISUSE(double_free_after_merging, "double free")
{
	karena_heap_free(heap, blocks[1]);
	karena_heap_free(heap, blocks[2]);
	free(blocks[2]);
}

MISUSE(double_free_of_the_last, "double free")
{
	karena_heap_free(heap, blocks[BLOCKS - 1]);
	karena_heap_realloc(heap, blocks[BLOCKS - 1], 1);
}

MISUSE(free_after_reset, "double free")
{
	karena_heap_reset(heap);
	karena_heap_free(heap, blocks[0]);
}

MISUSE(free_after_destroy, "invalid free")
{
	karena_heap_destroy(heap);
	free(blocks[0]);
}

MISUSE(interior_with_a_forged_tag, "invalid free")
{
	((size_t *)blocks[1])[3] = 80;
	karena_heap_free(heap, blocks[1] + 32);
}

MISUSE(misaligned, "invalid free")
{
	opaque(realloc(opaque(blocks[1] + 1), 10));
}

MISUSE(of_another_heap, "invalid free")
{
	karena_heap_free(create_heap(0), blocks[1]);
}

MISUSE(of_malloc, "invalid free")
{
	karena_heap_free(heap, malloc(BYTES));
}

MISUSE(unmapped, "invalid free")
{
	karena_heap_free(heap, (void *)4096);
}

MISUSE(overflow_into_a_live_tag, "corrupted tag")
{
	memset(blocks[1], 'x', BYTES + 8);
	karena_heap_free(heap, blocks[2]);
}

MISUSE(tag_that_swallows_the_next_block, "corrupted tag")
{
	*(size_t *)(blocks[1] + BYTES) *= 2;
	karena_heap_free(heap, blocks[2]);
}

static void free_with_enlarged_size(void *argument)
{
	struct scene *scene = argument;

	((size_t *)scene->blocks[0])[-1] += scene->blocks[2] - scene->blocks[1];
	karena_heap_free(scene->heap, scene->blocks[0]);
}

/* Every bit position in a word of the bitmap, with sizes on both sides of 1 KiB. */
TEST(enlarged_tag_at_any_offset)
{
	for (size_t step = 0; step < 64; step++) {
		struct scene scene = { .heap = create_heap(0) };

		karena_heap_alloc(scene.heap, 24 + 16 * step);
		for (int i = 0; i < 3; i++)
			scene.blocks[i] = karena_heap_alloc(scene.heap, i ? 24 : 24 + 32 * step);
		check_aborts(free_with_enlarged_size, &scene, "karena: corrupted tag");
	}
}

MISUSE(overflow_of_the_last_block, "corrupted tag")
{
	blocks[BLOCKS - 1][BYTES] = 'a';
	karena_heap_free(heap, blocks[BLOCKS - 1]);
}

struct stray {
	struct scene scene;
	uint64_t *word, value;
};

static void write_and_go_on(void *argument)
{
	struct stray *stray = argument;
	struct karena_heap *heap = stray->scene.heap;

	*stray->word = stray->value;
	CHECK(karena_heap_check(heap));
	karena_heap_free(heap, stray->scene.blocks[2]);
	for (int i = 0; i < BLOCKS; i++)
		karena_heap_alloc(heap, BYTES);
}

/* The tag, both links and the closing size of a free block, with likely stray values. */
TEST(stray_write_to_a_free_block)
{
	static const int words[] = { -1, 0, 1, BYTES / 8 - 1 };

	for_each_policy(policy) {
		struct stray stray = { .scene = set_scene(policy, 0) };

		karena_heap_free(stray.scene.heap, stray.scene.blocks[1]);
		karena_heap_free(stray.scene.heap, stray.scene.blocks[3]);
		for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
			uint64_t *word = (uint64_t *)stray.scene.blocks[1] + words[i];
			const uint64_t values[] = { 0, *word + 16, (uintptr_t)&stray };

			for (size_t j = 0; j < ARRAY_SIZE(values); j++) {
				stray.word = word;
				stray.value = values[j];
				check_aborts(write_and_go_on, &stray, "karena: corrupted");
			}
		}
	}
}

TEST_HARNESS_MAIN
