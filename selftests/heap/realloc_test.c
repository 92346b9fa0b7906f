// SPDX-License-Identifier: MIT
/* Growth by small steps copies an amortized constant number of bytes, in bounded memory. */
#include "heap/heaps.h"

#define STEP_BYTES 48L
#define STEP_COUNT 1200
#define MAX_BUFFERS 5
#define FILLER_LIFETIME_STEPS 8
/* The bound is 5 for each byte of the last size, and the first steps round up. */
#define MAX_COPY_FACTOR 6
#define FIXED_BYTES (4 * MIB)

struct pattern {
	int buffer_count; /* that grow in turn */
	long filler_bytes; /* allocated after each step, or 0 */
	bool frees_fillers; /* each FILLER_LIFETIME_STEPS later */
	bool oscillates; /* every third step shrinks */
};

struct buffer {
	char *start;
	long bytes, copied_bytes;
};

static void resize_buffer(struct karena_heap *heap, struct buffer *buffer, long bytes, int fill)
{
	char *start = karena_heap_realloc(heap, buffer->start, bytes);

	CHECK(start);
	if (start != buffer->start)
		buffer->copied_bytes += buffer->bytes;
	if (bytes > buffer->bytes)
		memset(start + buffer->bytes, fill, bytes - buffer->bytes);
	buffer->start = start;
	buffer->bytes = bytes;
}

static void check_growth(struct karena_heap_config config, struct pattern pattern)
{
	struct karena_heap *heap = created(karena_heap_create(&config));
	struct buffer buffers[MAX_BUFFERS] = {};
	void *fillers[FILLER_LIFETIME_STEPS] = {};
	long live_bytes = 0;

	for (int step = 0; step < STEP_COUNT; step++) {
		long change = pattern.oscillates && step % 3 == 2 ? -STEP_BYTES : STEP_BYTES;
		void **filler = &fillers[step % FILLER_LIFETIME_STEPS], *oldest = *filler;

		for (int i = 0; i < pattern.buffer_count; i++)
			resize_buffer(heap, &buffers[i], buffers[i].bytes + change, i);
		if (pattern.filler_bytes)
			*filler = touch(karena_heap_alloc(heap, pattern.filler_bytes), 1);
		live_bytes += pattern.buffer_count * change + pattern.filler_bytes;
		if (pattern.frees_fillers && oldest) {
			karena_heap_free(heap, oldest);
			live_bytes -= pattern.filler_bytes;
		}
	}
	for (int i = 0; i < pattern.buffer_count; i++) {
		long bytes = buffers[i].bytes;

		CHECK(is_filled(buffers[i].start, i, bytes));
		CHECK_OP(buffers[i].copied_bytes, <=, MAX_COPY_FACTOR * bytes);
		CHECK_OP(karena_heap_usable_size(heap, buffers[i].start), <, bytes + bytes / 2);
	}
	/* The last block and all that it left behind, if none of them were reused. */
	CHECK_OP(usage_of(heap).peak_footprint_bytes, <, 7 * live_bytes + 16 * KIB);
	CHECK_WHOLE(heap);
	karena_heap_destroy(heap);
}

static void check_every_policy(struct karena_heap_config config)
{
	static const struct pattern patterns[] = {
		{ .buffer_count = 1, .filler_bytes = 600 },
		{ .buffer_count = 1, .filler_bytes = 16, .frees_fillers = true },
		{ .buffer_count = 1, .filler_bytes = 100, .oscillates = true },
		{ .buffer_count = MAX_BUFFERS },
		{ .buffer_count = MAX_BUFFERS, .filler_bytes = 40, .oscillates = true },
	};

	for_each_policy(policy) {
		config.policy = policy;
		for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
			check_growth(config, patterns[i]);
	}
}

TEST(growing_heap)
{
	check_every_policy((struct karena_heap_config){});
}

TEST(deferred_and_shared_heap)
{
	check_every_policy(
		(struct karena_heap_config){ .flags = KARENA_HEAP_DEFERRED | KARENA_HEAP_SHARED });
}

TEST(fixed_heap)
{
	static char memory[FIXED_BYTES];

	check_every_policy(
		(struct karena_heap_config){ .memory = memory, .limit_bytes = sizeof(memory) });
}

/* A block of @bytes that cannot grow in place. */
static char *alloc_enclosed(struct karena_heap *heap, size_t bytes)
{
	char *block = karena_heap_alloc(heap, bytes);

	CHECK(block && karena_heap_alloc(heap, 1));
	return block;
}

TEST(headroom_does_not_cause_failure)
{
	struct karena_heap *heap = create_heap(.limit_bytes = 210 * KIB);

	EXPECT_NE(NULL, karena_heap_realloc(heap, alloc_enclosed(heap, 100 * KIB), 101 * KIB));
	CHECK_WHOLE(heap);
}

TEST(a_large_step_gets_no_headroom)
{
	struct karena_heap *heap = create_heap(0);
	char *block = karena_heap_realloc(heap, alloc_enclosed(heap, 10000), 15000);

	EXPECT_LT(karena_heap_usable_size(heap, block), 15000 + 64);
}

TEST(shrinking_returns_the_rest)
{
	struct karena_heap *heap = create_heap(0);
	char *plain = alloc_enclosed(heap, 10000);
	char *grown = karena_heap_realloc(heap, alloc_enclosed(heap, 10000), 10100);

	EXPECT_EQ(plain, (char *)karena_heap_realloc(heap, plain, 9900));
	EXPECT_LT(karena_heap_usable_size(heap, plain), 9900 + 64);
	EXPECT_EQ(grown, (char *)karena_heap_realloc(heap, grown, 9000));
	EXPECT_LT(karena_heap_usable_size(heap, grown), 9000 + 64);
}

TEST_HARNESS_MAIN
