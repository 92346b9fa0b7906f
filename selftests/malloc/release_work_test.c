// SPDX-License-Identifier: MIT
/*
 * Invariant: no call does unbounded release work. One malloc or free of a small block makes at most
 * 128 calls of madvise and munmap, which release at most 8 MiB of resident pages, and yet idle
 * memory is released over many calls. This program interposes the two functions to count them.
 */
#include <karena/karena.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "lib/harness.h"
#include "malloc/property.h"

constexpr long MAX_SYSTEM_CALLS_PER_CALL = 128;
constexpr long MAX_RELEASED_BYTES_PER_CALL = 8 * MIB;
/* A call on a larger block is not checked, as it may release that block's own pages. */
constexpr size_t MAX_CHECKED_BYTES = 32 * KIB;

constexpr size_t MAX_HEAP_BYTES = 200 * MIB;
constexpr size_t MAX_BLOCK_COUNT = 500'000;
constexpr int REQUEST_BLOCK_COUNT = 64;
constexpr int REQUEST_INTERVAL_US = 1000;
/* At least 30 seconds, against a default delay of one. */
constexpr int TIMEOUT_REQUEST_COUNT = 30'000;
/* Thread caches, metadata, and the idle pages that the library may keep. */
constexpr long RETAINED_BYTES = 16 * MIB;

/*
 * The work of the current call. A reclaimer thread's work belongs to no call. Volatile, because
 * glibc declares malloc and free as leaf functions, which cannot change this file's variables.
 */
static thread_local volatile struct {
	long system_call_count, released_bytes;
} call_work;
static atomic_long total_released_bytes;

static struct {
	size_t block_bytes, block_count;
	size_t freed_count; /* the first so many of blocks[] */
	void **blocks;
} heap;

static struct rng rng;
static long baseline_bytes;

static void record_release(void *start, size_t bytes)
{
	long resident_bytes = count_resident_bytes(start, bytes);

	call_work.released_bytes += resident_bytes;
	total_released_bytes += resident_bytes;
}

int madvise(void *start, size_t bytes, int advice)
{
	call_work.system_call_count++;
	if (advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED || advice == MADV_FREE)
		record_release(start, bytes);
	return (int)syscall(SYS_madvise, start, bytes, advice);
}

int munmap(void *start, size_t bytes)
{
	call_work.system_call_count++;
	record_release(start, bytes);
	return (int)syscall(SYS_munmap, start, bytes);
}

static void reset_call_work()
{
	call_work.system_call_count = 0;
	call_work.released_bytes = 0;
}

static void check_call_work(const char *function, size_t bytes)
{
	if (bytes <= MAX_CHECKED_BYTES &&
	    (call_work.system_call_count > MAX_SYSTEM_CALLS_PER_CALL ||
	     call_work.released_bytes > MAX_RELEASED_BYTES_PER_CALL))
		check_failed(__FILE__, __LINE__,
			     "%s of %zu bytes made %ld system calls and released %ld KiB", function,
			     bytes, call_work.system_call_count, call_work.released_bytes / KIB);
}

static void *allocate_checked(size_t bytes)
{
	void *block;

	reset_call_work();
	block = malloc(bytes);
	check_call_work("malloc", bytes);
	return touch(block, bytes);
}

static void free_checked(void *block, size_t bytes)
{
	reset_call_work();
	free(block);
	check_call_work("free", bytes);
}

static void serve_request()
{
	size_t bytes = rng_size(&rng, 4, 12);
	void *blocks[REQUEST_BLOCK_COUNT];

	for (int i = 0; i < REQUEST_BLOCK_COUNT; i++)
		blocks[i] = allocate_checked(bytes);
	for (int i = 0; i < REQUEST_BLOCK_COUNT; i++)
		free_checked(blocks[i], bytes);
}

static void build_heap(size_t block_bytes, size_t heap_bytes)
{
	heap.block_bytes = block_bytes;
	heap.block_count = MIN(heap_bytes / block_bytes, MAX_BLOCK_COUNT);
	log_case("allocate %zu blocks of %zu bytes", heap.block_count, block_bytes);
	for (size_t i = 0; i < heap.block_count; i++)
		heap.blocks[i] = allocate_checked(block_bytes);
}

static void *free_leading_blocks(void *)
{
	for (size_t i = 0; i < heap.freed_count; i++) {
		free_checked(heap.blocks[i], heap.block_bytes);
		/* The work that an unchecked free defers must not fall on one small call. */
		if (heap.block_bytes > MAX_CHECKED_BYTES)
			serve_request();
	}
	return nullptr;
}

static void free_heap(size_t percent, enum free_order order)
{
	bool is_remote = !rng_below(&rng, 4);

	log_case("free %zu%%, %s, in %s thread", percent, FREE_ORDER_NAMES[order],
		 is_remote ? "another" : "the same");
	arrange_blocks(heap.blocks, heap.block_count, order, &rng);
	heap.freed_count = heap.block_count * percent / 100;
	if (is_remote)
		join_thread(start_measured_thread(free_leading_blocks, nullptr));
	else
		free_leading_blocks(nullptr);
}

static void begin_case()
{
	rng = make_case_rng();
	heap.blocks = (void **)map_shared_table(MAX_BLOCK_COUNT * sizeof(*heap.blocks));
	baseline_bytes = rss_bytes();
}

SCENARIO(tear_down_and_regrow)
{
	size_t heap_bytes, percent;

	begin_case();
	heap_bytes = rng_between(&rng, 32 * MIB, MAX_HEAP_BYTES - 32 * MIB);
	build_heap(rng_below(&rng, 4) ? rng_size(&rng, 6, 15) : rng_size(&rng, 15, 23), heap_bytes);
	percent = PICK_NUMBER(&rng, 50, 93, 100, 100);
	free_heap(percent, rng_below(&rng, FREE_ORDER_COUNT));
	/* Growth in another size class is a further occasion to release idle pages. */
	build_heap(rng_size(&rng, 7, 15), 32 * MIB);
}

TEST(teardown_and_growth_release_in_bounded_steps)
{
	EXPECT_EQ(0, count_failed_cases("tear_down_and_regrow", 12, 3));
}

static long count_live_page_bytes()
{
	struct page_set *live_pages = page_set_create();

	for (size_t i = heap.freed_count; i < heap.block_count; i++)
		page_set_add(live_pages, heap.blocks[i], heap.block_bytes);
	return page_set_get_bytes(live_pages);
}

/* Does light work until three quarters of the pages without a live block have been released. */
static void work_until_released(long full_bytes)
{
	long live_bytes = count_live_page_bytes(), resident_bytes = full_bytes;
	long limit_bytes = live_bytes + (full_bytes - live_bytes) / 4 + RETAINED_BYTES;

	log_case("light work, with %ld of %ld KiB of pages live", live_bytes / KIB,
		 full_bytes / KIB);
	for (int i = 0; i < TIMEOUT_REQUEST_COUNT && resident_bytes > limit_bytes; i++) {
		serve_request();
		usleep(REQUEST_INTERVAL_US);
		if (i % 32 == 0)
			resident_bytes = get_rss_without_stacks() - baseline_bytes;
	}
	CHECK_OP(resident_bytes, <=, limit_bytes);
	/* Fails if the library releases pages by a system call that this program does not count. */
	CHECK_OP(total_released_bytes, >=, (full_bytes - resident_bytes) / 2);
}

static void free_heap_then_work(size_t percent, enum free_order order)
{
	long full_bytes = rss_bytes() - baseline_bytes;

	free_heap(percent, order);
	/* On the device the module releases idle pages, with no call by the library. */
	if (!strcmp(karena_backend(), "mmap"))
		work_until_released(full_bytes);
	for (int i = 0; i < 1000; i++)
		serve_request();
}

SCENARIO(drop_half_then_work)
{
	begin_case();
	build_heap(getpagesize() * PICK_NUMBER(&rng, 1, 2, 4, 8), MAX_HEAP_BYTES);
	free_heap_then_work(50, FREE_RANDOM);
}

TEST(scattered_idle_pages_are_released_over_many_calls)
{
	EXPECT_EQ(0, count_failed_cases("drop_half_then_work", 2, 1));
}

SCENARIO(tear_down_then_work)
{
	size_t block_bytes;

	begin_case();
	block_bytes = rng_size(&rng, 8, 22);
	build_heap(block_bytes, rng_between(&rng, MAX_HEAP_BYTES / 2, MAX_HEAP_BYTES));
	free_heap_then_work(100, rng_below(&rng, FREE_ORDER_COUNT));
}

TEST(an_empty_heap_is_released_over_many_calls)
{
	EXPECT_EQ(0, count_failed_cases("tear_down_then_work", 4, 1));
}

TEST_HARNESS_MAIN
