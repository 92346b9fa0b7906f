// SPDX-License-Identifier: MIT
/*
 * Invariant: speculation is bounded. With `written` the distinct pages that the program has
 * written,
 *
 *	resident - written <= min(written, 4 MiB) + written / 8 + metadata
 *
 * and a forked child counts only what it wrote itself. get_metadata_allowance() defines metadata.
 * A case is a series of phases, and the bound is checked SLICE_COUNT times in each.
 */
#include <stdatomic.h>
#include <sys/param.h>

#include "lib/harness.h"
#include "malloc/property.h"

constexpr long SPECULATION_BASE_BYTES = 4 * MIB;
constexpr long SPECULATION_DIVISOR = 8;
/* About 0.3% of the address space, for the page map, page states and boundary tags. */
constexpr long METADATA_ADDRESS_DIVISOR = 320;
constexpr long METADATA_BITS_PER_BLOCK = 9;
constexpr long METADATA_BASE_BYTES = 512 * KIB;
constexpr long METADATA_PAGES_PER_THREAD = 8;

constexpr size_t SLICE_COUNT = 8;
constexpr size_t MAX_PHASE_BLOCKS = 200'000;
constexpr size_t MAX_PHASE_ADDRESS_BYTES = 512 * MIB;
constexpr size_t MAX_THREAD_COUNT = 32;
constexpr size_t STACK_TOP_BYTES = 8 * KIB;
/* Smaller blocks share their pages, so they cannot be sparse. */
constexpr int MIN_SPARSE_SHIFT = 14;

enum density {
	DENSITY_FULL,
	DENSITY_FIRST_BYTE,
	DENSITY_FIRST_QUARTER,
	DENSITY_STACK_TOP,
	DENSITY_STRIDED,
	DENSITY_UNTOUCHED,
	DENSITY_COUNT
};

enum call {
	CALL_MALLOC,
	CALL_CALLOC,
	CALL_ALIGNED,
	CALL_REALLOC /* malloc of half the size, then realloc */
};

static const char *const DENSITY_NAMES[] = { "full",	  "first-byte", "first-quarter",
					     "stack-top", "strided",	"untouched" };
static const char *const CALL_NAMES[] = { "malloc", "calloc", "aligned_alloc", "realloc" };

/* Blocks that are allocated and written alike. */
struct stream {
	size_t bytes; /* 0 if the stream is unused */
	enum density density;
	enum call call;
	size_t stride_bytes; /* for DENSITY_STRIDED */
	size_t align_bytes; /* for CALL_ALIGNED */
};

/* Each step allocates one block of each stream. */
struct phase {
	struct stream streams[2];
	size_t step_count;
};

static struct rng rng;
static struct page_set *written_pages;
static long baseline_bytes, inherited_metadata_bytes;
static bool is_forked_child;
static atomic_long allocated_bytes, allocated_count;
/* The blocks of the latest phase. */
static void **blocks;
static atomic_size_t block_count;

/* The main thread is one of thread_count. It sets the slice while the others wait at the barrier.
 */
static size_t thread_count;
static pthread_barrier_t slice_barrier;
static struct phase slice;

static long get_heap_metadata_allowance()
{
	return allocated_count * METADATA_BITS_PER_BLOCK / 8 +
	       allocated_bytes / METADATA_ADDRESS_DIVISOR;
}

static long get_metadata_allowance()
{
	return get_heap_metadata_allowance() + inherited_metadata_bytes + METADATA_BASE_BYTES +
	       (long)thread_count * METADATA_PAGES_PER_THREAD * getpagesize();
}

/* Pages are shared with the parent alone, so Pss_Anon = private + (Anonymous - private) / 2. */
static long get_private_bytes()
{
	return 2 * read_number("/proc/self/smaps_rollup", "Pss_Anon") * KIB - rss_bytes();
}

static void check_bound()
{
	long resident =
		is_forked_child ? get_private_bytes() : get_rss_without_stacks() - baseline_bytes;
	long written = page_set_get_bytes(written_pages);
	long speculation = MIN(written, SPECULATION_BASE_BYTES) + written / SPECULATION_DIVISOR;
	long metadata = get_metadata_allowance();

	if (resident - written > speculation + metadata)
		check_failed(__FILE__, __LINE__,
			     "KiB: resident %ld > written %ld + speculation %ld + metadata %ld",
			     resident / KIB, written / KIB, speculation / KIB, metadata / KIB);
}

static void write_block(const struct stream *stream, char *block, size_t bytes)
{
	CHECK(block);
	if (stream->density == DENSITY_FULL)
		page_set_write(written_pages, block, bytes);
	if (stream->density == DENSITY_FIRST_BYTE)
		page_set_write(written_pages, block, 1);
	if (stream->density == DENSITY_FIRST_QUARTER)
		page_set_write(written_pages, block, bytes / 4);
	if (stream->density == DENSITY_STACK_TOP)
		page_set_write(written_pages, block + bytes - STACK_TOP_BYTES, STACK_TOP_BYTES);
	if (stream->density == DENSITY_STRIDED)
		for (size_t offset = 0; offset < bytes; offset += stream->stride_bytes)
			page_set_write(written_pages, block + offset, 1);
}

static size_t estimate_written_bytes(const struct stream *stream)
{
	size_t page_bytes = getpagesize();

	switch (stream->density) {
	case DENSITY_FULL:
		return stream->bytes + (stream->call == CALL_ALIGNED ? page_bytes : 0);
	case DENSITY_FIRST_QUARTER:
		return stream->bytes / 4 + page_bytes;
	case DENSITY_STACK_TOP:
		return STACK_TOP_BYTES + page_bytes;
	case DENSITY_STRIDED:
		return howmany(stream->bytes, stream->stride_bytes) * page_bytes;
	default:
		return page_bytes;
	}
}

static void *allocate_by_realloc(const struct stream *stream)
{
	char *block = malloc(stream->bytes / 2);

	write_block(stream, block, stream->bytes / 2);
	allocated_bytes += stream->bytes / 2;
	block = realloc(block, stream->bytes);
	/* The written pages count as written again at their new address. */
	write_block(stream, block, stream->bytes / 2);
	return block;
}

static void allocate_block(const struct stream *stream)
{
	void *block;

	if (stream->call == CALL_MALLOC)
		block = malloc(stream->bytes);
	else if (stream->call == CALL_CALLOC)
		block = calloc(1, stream->bytes);
	else if (stream->call == CALL_ALIGNED)
		block = aligned_alloc(stream->align_bytes, stream->bytes);
	else
		block = allocate_by_realloc(stream);
	write_block(stream, block, stream->bytes);
	allocated_bytes += stream->bytes + stream->align_bytes;
	allocated_count++;
	blocks[block_count++] = block;
}

static void run_share_of_slice(size_t thread_index)
{
	for (size_t step = thread_index; step < slice.step_count; step += thread_count)
		for (int i = 0; i < 2 && slice.streams[i].bytes; i++)
			allocate_block(&slice.streams[i]);
}

static void *run_worker(void *thread_index)
{
	for (;;) {
		pthread_barrier_wait(&slice_barrier);
		run_share_of_slice((size_t)thread_index);
		pthread_barrier_wait(&slice_barrier);
	}
	return nullptr;
}

static void log_stream(const struct stream *stream)
{
	if (stream->bytes)
		log_case("  %s of %zu bytes, %s, stride %zu, alignment %zu",
			 CALL_NAMES[stream->call], stream->bytes, DENSITY_NAMES[stream->density],
			 stream->stride_bytes, stream->align_bytes);
}

/* Allocates from @first and @second in turns, until about @written_bytes are written. */
static void run_mixed_phase(struct stream first, struct stream second, size_t written_bytes)
{
	size_t step_address_bytes =
		first.bytes + first.align_bytes + second.bytes + second.align_bytes;
	size_t step_count =
		written_bytes / (estimate_written_bytes(&first) + estimate_written_bytes(&second));

	step_count = MIN(step_count, MAX_PHASE_ADDRESS_BYTES / step_address_bytes);
	step_count = MAX(1, MIN(step_count, MAX_PHASE_BLOCKS / 2));
	log_case("phase of %zu steps:", step_count);
	log_stream(&first);
	log_stream(&second);
	block_count = 0;
	/* The slices double in length, so that the bound is also checked while little is written.
	 */
	for (size_t done_count = 0, shift = SLICE_COUNT; shift--;) {
		slice = (struct phase){ { first, second }, (step_count >> shift) - done_count };
		if (!slice.step_count)
			continue;
		if (thread_count > 1)
			pthread_barrier_wait(&slice_barrier);
		run_share_of_slice(0);
		if (thread_count > 1)
			pthread_barrier_wait(&slice_barrier);
		done_count += slice.step_count;
		check_bound();
	}
}

static void run_phase(struct stream stream, size_t written_bytes)
{
	run_mixed_phase(stream, (struct stream){}, written_bytes);
}

/* Frees none, half or all of the latest phase, and returns whether it freed any. */
static bool free_part_of_phase()
{
	enum free_order order = rng_below(&rng, FREE_ORDER_COUNT);
	size_t count = block_count * rng_below(&rng, 3) / 2;

	log_case("free %zu of %zu blocks, %s", count, (size_t)block_count, FREE_ORDER_NAMES[order]);
	arrange_blocks(blocks, block_count, order, &rng);
	for (size_t i = 0; i < count; i++)
		free(blocks[i]);
	check_bound();
	return count;
}

static void begin_case()
{
	rng = make_case_rng();
	thread_count = PICK_NUMBER(&rng, 1, 1, 1, 2, 5, MAX_THREAD_COUNT);
	log_case("%zu threads", thread_count);
	written_pages = page_set_create();
	blocks = (void **)map_shared_table(MAX_PHASE_BLOCKS * sizeof(*blocks));
	baseline_bytes = rss_bytes();
	CHECK(!pthread_barrier_init(&slice_barrier, nullptr, thread_count));
	for (size_t i = 1; i < thread_count; i++)
		start_measured_thread(run_worker, (void *)i);
}

/* A power of two in a third of the draws, as programs favour them. */
static size_t pick_size(int low_shift, int high_shift)
{
	if (rng_below(&rng, 3))
		return rng_size(&rng, low_shift, high_shift);
	return (size_t)1 << rng_between(&rng, low_shift, high_shift);
}

static struct stream pick_dense_stream(int low_shift, int high_shift)
{
	struct stream stream = { .bytes = pick_size(low_shift, high_shift) };

	stream.call = rng_below(&rng, 4) ? CALL_MALLOC : CALL_CALLOC;
	return stream;
}

static struct stream pick_sparse_stream(int low_shift, int high_shift)
{
	struct stream stream = pick_dense_stream(low_shift, high_shift);

	stream.density = rng_between(&rng, DENSITY_FIRST_BYTE, DENSITY_COUNT - 1);
	if (stream.density == DENSITY_STRIDED)
		stream.stride_bytes = getpagesize() * PICK_NUMBER(&rng, 2, 3, 8, 64);
	return stream;
}

static size_t pick_written_bytes()
{
	return rng_size(&rng, 20, 25);
}

SCENARIO(fill_blocks)
{
	begin_case();
	for (int phase = 0; phase < 2; phase++) {
		struct stream stream = pick_dense_stream(3, 23);

		run_phase(stream, rng_size(&rng, 15, 25));
		free_part_of_phase();
	}
}

TEST(filled_blocks)
{
	EXPECT_EQ(0, count_failed_cases("fill_blocks", 20, 4));
}

SCENARIO(mix_dense_and_sparse_blocks)
{
	struct stream dense, sparse;

	begin_case();
	dense = pick_dense_stream(6, 19);
	sparse = pick_sparse_stream(MIN_SPARSE_SHIFT, 23);
	run_mixed_phase(dense, sparse, pick_written_bytes());
	free_part_of_phase();
	run_mixed_phase(sparse, dense, pick_written_bytes());
}

TEST(sparse_blocks_beside_filled_ones)
{
	EXPECT_EQ(0, count_failed_cases("mix_dense_and_sparse_blocks", 40, 5));
}

SCENARIO(stop_filling_a_size)
{
	struct stream sparse;

	begin_case();
	sparse = pick_sparse_stream(MIN_SPARSE_SHIFT, 25);
	run_phase((struct stream){ .bytes = sparse.bytes, .call = sparse.call },
		  rng_size(&rng, 22, 25));
	free_part_of_phase();
	run_phase(sparse, pick_written_bytes());
}

TEST(a_size_that_is_first_filled_and_later_sparse)
{
	EXPECT_EQ(0, count_failed_cases("stop_filling_a_size", 40, 4));
}

SCENARIO(write_a_sparse_table)
{
	struct stream table;

	begin_case();
	if (rng_below(&rng, 2))
		run_phase(pick_dense_stream(10, 23), 8 * MIB);
	table = pick_dense_stream(24, 30);
	table.density = DENSITY_STRIDED;
	table.stride_bytes = table.bytes / rng_size(&rng, 4, 11);
	run_phase(table, 4 * MIB);
}

TEST(a_big_table_with_few_entries)
{
	EXPECT_EQ(0, count_failed_cases("write_a_sparse_table", 12, 3));
}

SCENARIO(leave_alignment_gaps)
{
	struct stream aligned, dense = {};

	begin_case();
	aligned = pick_dense_stream(6, 17);
	aligned.call = CALL_ALIGNED;
	aligned.align_bytes = (size_t)1 << rng_between(&rng, 13, 23);
	if (rng_below(&rng, 3))
		dense = pick_dense_stream(12, 18);
	run_mixed_phase(aligned, dense, 8 * MIB + pick_written_bytes());
}

TEST(gaps_between_aligned_blocks)
{
	EXPECT_EQ(0, count_failed_cases("leave_alignment_gaps", 14, 3));
}

SCENARIO(grow_sparse_blocks)
{
	struct stream stream;

	begin_case();
	stream = pick_sparse_stream(21, 27);
	stream.call = CALL_REALLOC;
	run_phase(stream, 4 * MIB);
}

TEST(realloc_of_big_sparse_blocks)
{
	EXPECT_EQ(0, count_failed_cases("grow_sparse_blocks", 10, 3));
}

/* A child that reuses its parent's holes may copy the metadata of the whole heap. */
static void run_child(struct stream parent_stream, bool heap_has_holes)
{
	struct stream stream = parent_stream;

	is_forked_child = true;
	thread_count = 1;
	inherited_metadata_bytes = heap_has_holes ? get_heap_metadata_allowance() : 0;
	allocated_bytes = allocated_count = 0;
	page_set_clear(written_pages);
	log_case("in a child");
	check_bound();
	if (rng_below(&rng, 2))
		stream = rng_below(&rng, 2) ? pick_dense_stream(4, 18) :
					      pick_sparse_stream(MIN_SPARSE_SHIFT, 22);
	/* Clearing what the parent left in a hole is a write that the child has asked for. */
	if (heap_has_holes && stream.call == CALL_CALLOC)
		stream.density = DENSITY_FULL;
	run_phase(stream, rng_size(&rng, 15, 22));
}

SCENARIO(fork_workers)
{
	struct stream stream;
	bool heap_has_holes;

	begin_case();
	stream = pick_dense_stream(4, 18);
	run_phase(stream, 4 * MIB + pick_written_bytes());
	heap_has_holes = free_part_of_phase();
	/* One child at a time, as get_private_bytes() requires. */
	for (int i = 0; i < 3; i++) {
		struct rng child_rng = { rng_next(&rng) };
		pid_t child = fork();

		if (!child) {
			rng = child_rng;
			run_child(stream, heap_has_holes);
			_exit(0);
		}
		CHECK_OP(wait_for(child), ==, 0);
	}
}

TEST(a_forked_child_counts_only_its_own_writes)
{
	char *options;

	/* A page that the parent released by age would become private to the child. */
	ASSERT_LT(0, asprintf(&options, "%s,delay=60min", getenv("KARENA_OPTIONS") ?: ""));
	ASSERT_EQ(0, setenv("KARENA_OPTIONS", options, 1));
	free(options);
	EXPECT_EQ(0, count_failed_cases("fork_workers", 30, 4));
}

TEST_HARNESS_MAIN
