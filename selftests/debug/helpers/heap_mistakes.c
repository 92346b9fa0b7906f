// SPDX-License-Identifier: MIT
/* Misuses an explicit heap, or uses all of its calls correctly. The second argument is its kind. */
#include <karena/heap.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"
#include "lib/rng.h"

#define LIMIT_BYTES (1 << 20)
#define SLOT_COUNT 64
#define STEP_COUNT 3000

static struct karena_heap_config config;
static struct karena_heap *heap;

static NOINLINE char *allocate_block(size_t bytes)
{
	return hide_pointer(karena_heap_alloc(heap, bytes));
}

static NOINLINE void free_block(void *block)
{
	karena_heap_free(heap, block);
}

static void overflow(void)
{
	char *block = allocate_block(32);

	block[32] = 0;
	free_block(block);
}

static void underflow_never_freed(void)
{
	allocate_block(32)[-1] = 0;
}

static void read_past_end(void)
{
	for (int i = 0; i < 10000; i++)
		(void)((volatile char *)allocate_block(32))[32];
}

static void double_free(void)
{
	char *block = allocate_block(24);

	free_block(block);
	free(block);
}

static void interior_free(void)
{
	free_block(allocate_block(40) + 16);
}

static void free_to_other_heap(void)
{
	karena_heap_free(karena_heap_create(NULL), allocate_block(40));
}

static void use_after_free(void)
{
	char *block = allocate_block(24);

	free_block(block);
	block[5] = 1;
	karena_heap_destroy(heap);
}

static void use_after_reset(void)
{
	char *block = allocate_block(24);

	karena_heap_reset(heap);
	allocate_block(24);
	block[5] = 1;
	karena_heap_destroy(heap);
}

struct slot {
	char *block;
	size_t bytes;
};

static void verify_slot(const struct slot *slot)
{
	for (size_t i = 0; i < slot->bytes; i += 1 + i / 8)
		CHECK(slot->block[i] == (char)slot->bytes);
	CHECK(karena_heap_usable_size(heap, slot->block) >= slot->bytes);
	CHECK(karena_heap_block_of(heap, slot->block + slot->bytes / 2) == slot->block);
}

static char *allocate_randomly(struct rng *rng, size_t bytes)
{
	size_t align = 16UL << rng_below(rng, 9);
	char *block;

	if (rng_below(rng, 2)) {
		block = karena_heap_aligned_alloc(heap, align, bytes);
		CHECK(block && !((uintptr_t)block % align));
	} else {
		block = karena_heap_calloc(heap, 1, bytes);
		CHECK(block && (!bytes || (!block[0] && !block[bytes - 1])));
	}
	return block;
}

static void replace_slot(struct rng *rng, struct slot *slot)
{
	size_t bytes = rng_below(rng, rng_below(rng, 8) ? 300 : 12000);
	bool uses_libc = !config.memory && bytes && rng_below(rng, 2);

	if (slot->block)
		verify_slot(slot);
	if (slot->block && rng_below(rng, 2)) {
		slot->block = uses_libc ? realloc(slot->block, bytes) :
					  karena_heap_realloc(heap, slot->block, bytes);
		CHECK(slot->block && (!bytes || !slot->bytes || *slot->block == (char)slot->bytes));
	} else {
		(uses_libc ? free : free_block)(slot->block);
		slot->block = allocate_randomly(rng, bytes);
	}
	CHECK(!uses_libc || malloc_usable_size(slot->block) >= bytes);
	slot->bytes = bytes;
	memset(slot->block, (char)bytes, bytes);
}

static int count_known_block(const struct karena_block *block, void *context)
{
	struct slot *slots = context;

	for (size_t i = 0; block->is_live && i < SLOT_COUNT; i++)
		if (slots[i].block == block->start) {
			slots[i].block = NULL;
			return 0;
		}
	return block->is_live;
}

static void run_model(void)
{
	struct slot slots[SLOT_COUNT] = {};
	struct karena_heap_usage usage;
	struct rng rng = { 1 };

	for (int step = 0; step < STEP_COUNT; step++)
		replace_slot(&rng, &slots[step % SLOT_COUNT]);
	karena_heap_get_usage(heap, &usage);
	CHECK(usage.live_blocks == SLOT_COUNT && !karena_heap_check(heap));
	CHECK(!karena_heap_walk(heap, count_known_block, slots));
	karena_heap_reset(heap);
	karena_heap_get_usage(heap, &usage);
	CHECK(!usage.live_blocks);
}

/* The quarantine must not exhaust the heap, and shrinking must succeed in a full one. */
static void fill_to_limit(void)
{
	char *block = allocate_block(LIMIT_BYTES / 2);

	block = karena_heap_realloc(heap, block, LIMIT_BYTES / 2 + 4096);
	CHECK(block);
	free_block(block);
	block = allocate_block(LIMIT_BYTES / 4 * 3);
	CHECK(block && !allocate_block(LIMIT_BYTES / 2));
	while (allocate_block(1000))
		;
	CHECK(karena_heap_realloc(heap, block, 2000));
	karena_heap_reset(heap);
}

static void use_correctly(void)
{
	struct iovec buffers[KARENA_HEAP_MAX_BUFFERS];

	run_model();
	if (config.limit_bytes) {
		fill_to_limit();
		CHECK(karena_heap_pin(heap, buffers) > 0);
		CHECK(karena_heap_buffer_index(heap, allocate_block(100)) >= 0);
		CHECK(!karena_heap_unpin(heap));
	}
	/* A heap in the caller's memory needs no destroy. */
	if (config.memory) {
		heap = karena_heap_create(&config);
		run_model();
		free(config.memory);
	} else {
		karena_heap_destroy(heap);
	}
}

static void *churn_heap(void *)
{
	for (int step = 0; step < STEP_COUNT; step++)
		free(allocate_block(step));
	return NULL;
}

static void fork_among_threads(void)
{
	pthread_t threads[2];
	int status;

	for (size_t i = 0; i < 2; i++)
		CHECK(!pthread_create(&threads[i], NULL, churn_heap, NULL));
	for (int i = 0; i < 5; i++) {
		if (!fork()) {
			free_block(allocate_block(1));
			exit(EXIT_SUCCESS);
		}
		CHECK(wait(&status) > 0 && !status);
	}
	for (size_t i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}

static NOINLINE void allocate_retained(void)
{
	allocate_block(3 << 20);
}

/* Of 10 MiB, 3 stay live. */
static void allocate_for_profile(void)
{
	allocate_block(1 << 20);
	karena_heap_reset(heap);
	free(karena_heap_realloc(heap, allocate_block(2 << 20), 4 << 20));
	allocate_retained();
}

int main(int argc, char **argv)
{
	static const struct helper_case cases[] = {
		CASE(overflow),		  CASE(underflow_never_freed), CASE(read_past_end),
		CASE(double_free),	  CASE(interior_free),	       CASE(free_to_other_heap),
		CASE(use_after_free),	  CASE(use_after_reset),       CASE(use_correctly),
		CASE(fork_among_threads), CASE(allocate_for_profile),  {},
	};
	const char *kind = argc > 2 ? argv[2] : "";

	if (!strcmp(kind, "limited") || !strcmp(kind, "fixed"))
		config.limit_bytes = LIMIT_BYTES;
	if (!strcmp(kind, "fixed"))
		config.memory = malloc(LIMIT_BYTES);
	if (!strcmp(kind, "shared"))
		config.flags = KARENA_HEAP_SHARED;
	heap = karena_heap_create(&config);
	CHECK(heap);
	return run_case(cases, argv[1]);
}
