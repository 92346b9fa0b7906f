// SPDX-License-Identifier: MIT
/* karena_stats and glibc's statistics and tuning calls tell the truth. */
#include <karena/karena.h>
#include <limits.h>
#include <malloc.h>

#include "lib/harness.h"
#include "malloc/blocks.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* mallinfo */

#define THREADS 4

FIXTURE_OF_KINDS(kind);

static struct karena_stats read_stats(void)
{
	struct karena_stats stats;

	memset(&stats, 0xa5, sizeof(stats));
	CHECK(!karena_stats(&stats));
	return stats;
}

static long mallinfo_live_bytes(void)
{
	struct mallinfo2 info = mallinfo2();

	return (long)(info.uordblks + info.hblkhd);
}

TEST(null_is_refused)
{
	EXPECT_EQ(-1, karena_stats(NULL));
	EXPECT_EQ(EINVAL, errno);
}

TEST_F(kind, live_bytes_follow_the_usable_size)
{
	long before = live_bytes(), before_by_mallinfo = mallinfo_live_bytes();
	void *block = malloc(variant->bytes);

	EXPECT_EQ((long)malloc_usable_size(block), live_bytes() - before);
	EXPECT_EQ((long)malloc_usable_size(block), mallinfo_live_bytes() - before_by_mallinfo);
	block = realloc(block, variant->bytes * 3);
	EXPECT_EQ((long)malloc_usable_size(block), live_bytes() - before);
	free(block);
	EXPECT_EQ(before, live_bytes());
	EXPECT_EQ(before_by_mallinfo, mallinfo_live_bytes());
}

TEST(a_burst_shows_in_every_figure)
{
	struct blocks blocks = blocks_make(100000);
	struct karena_stats before = read_stats(), full, trimmed;
	struct rng rng = { 1 };

	blocks_fill_mixed(&blocks, &rng, 48 * MIB);
	full = read_stats();
	/* The kernel's running count lags its page tables by a batch for each CPU. */
	EXPECT_LT(labs((long)full.resident_bytes - rss_bytes()), 2 * MIB);
	EXPECT_GE(full.live_bytes, before.live_bytes + 48 * MIB);
	EXPECT_GE(full.mapped_bytes, full.live_bytes + full.free_bytes);
	EXPECT_GE(full.arenas, 1);
	EXPECT_TRUE(is_filled(full.reserved, 0, sizeof(full.reserved)));

	blocks_free(&blocks);
	malloc_trim(0);
	trimmed = read_stats();
	EXPECT_LT(labs((long)trimmed.resident_bytes - rss_bytes()), 2 * MIB);
	EXPECT_EQ(before.live_bytes, trimmed.live_bytes);
	EXPECT_LT(trimmed.free_bytes, 2 * MIB);
	EXPECT_GE(trimmed.released_bytes, before.released_bytes + 46 * MIB);
	EXPECT_LE(trimmed.released_bytes, before.released_bytes + 72 * MIB);
	EXPECT_GE(trimmed.peak_bytes + 2 * MIB, full.resident_bytes);
	EXPECT_LE(trimmed.peak_bytes, full.resident_bytes + 8 * MIB);
}

SCENARIO(keep_freed_memory)
{
	struct blocks blocks = blocks_make(100);

	CHECK(mallopt(M_TRIM_THRESHOLD, 8 * MIB));
	blocks_fill(&blocks, LARGE_BYTES, 3 * MIB);
	blocks_free(&blocks);
	CHECK_OP(read_stats().free_bytes, >=, 3 * MIB);
	CHECK_OP(mallinfo2().fordblks, >=, 3 * MIB);
	CHECK_OP(malloc_trim(0), ==, 1);
	CHECK_OP(read_stats().free_bytes, <, MIB);
	CHECK_OP(malloc_trim(0), ==, 0);
}

TEST(free_bytes_last_until_trim_which_says_whether_it_released_any)
{
	EXPECT_SCENARIO(keep_freed_memory, "delay=1min");
}

static pthread_barrier_t barrier;
static struct blocks batches[THREADS];

static void *swap_blocks(void *argument)
{
	size_t self = (struct blocks *)argument - batches;
	struct rng rng = { self };

	pthread_barrier_wait(&barrier);
	blocks_fill_mixed(&batches[self], &rng, 4 * MIB);
	pthread_barrier_wait(&barrier);
	blocks_free(&batches[(self + 1) % THREADS]);
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	return NULL;
}

TEST(blocks_freed_by_other_threads_return_to_the_baseline)
{
	pthread_t threads[THREADS];
	long baseline;

	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++) {
		batches[i] = blocks_make(50000);
		threads[i] = start_thread(swap_blocks, &batches[i]);
	}
	baseline = live_bytes();
	for (int phase = 0; phase < 2; phase++) {
		pthread_barrier_wait(&barrier);
		/* A negative figure would show as a vast one. */
		for (int i = 0; i < 50; i++) {
			struct karena_stats stats = read_stats();

			EXPECT_LT(stats.live_bytes, 64 * MIB);
			EXPECT_LT(stats.free_bytes, 128 * MIB);
		}
	}
	pthread_barrier_wait(&barrier);
	EXPECT_EQ(baseline, live_bytes());
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	/* libc keeps a few blocks for each stack that it caches, and frees none. */
	EXPECT_EQ(baseline, live_bytes());
}

TEST(mallinfo_agrees_with_mallinfo2)
{
	void *large = malloc(LARGE_BYTES), *huge = malloc(HUGE_BYTES);
	struct mallinfo2 wide = mallinfo2();
	struct mallinfo narrow = mallinfo();

	EXPECT_EQ(wide.uordblks, (size_t)narrow.uordblks);
	EXPECT_EQ(wide.hblkhd, (size_t)narrow.hblkhd);
	EXPECT_GE(wide.hblks, 1);
	EXPECT_GE(wide.hblkhd, HUGE_BYTES);
	EXPECT_EQ(wide.arena, wide.uordblks + wide.fordblks);
	free(large);
	free(huge);
}

static void print_stats_with_a_block(void *bytes)
{
	void *block = malloc(*(size_t *)bytes);

	malloc_stats();
	free(block);
}

TEST(malloc_stats_prints_glibcs_totals)
{
	size_t bytes = 20 * MIB;
	struct outcome child;
	const char *total;

	run_function(&child, print_stats_with_a_block, &bytes);
	EXPECT_STREQ("", child.out);
	total = strstr(child.err, "Total (incl. mmap):\nsystem bytes");
	ASSERT_NE(NULL, total);
	total = strstr(total, "in use bytes     =");
	ASSERT_NE(NULL, total);
	EXPECT_EQ(20, strtol(strchr(total, '=') + 1, NULL, 10) / MIB);
}

TEST(malloc_info_writes_xml_to_a_stream_that_allocates)
{
	static const char mapped[] = "<total type=\"mmap\" count=\"1\" size=\"";
	void *huge = malloc(HUGE_BYTES);
	size_t length;
	char *xml;
	FILE *stream = open_memstream(&xml, &length);

	EXPECT_EQ(EINVAL, malloc_info(1, stream));
	EXPECT_EQ(0, malloc_info(0, stream));
	ASSERT_EQ(0, fclose(stream));
	EXPECT_EQ(xml, strstr(xml, "<malloc version=\"1\">\n"));
	EXPECT_STREQ("</malloc>\n", xml + length - strlen("</malloc>\n"));
	ASSERT_NE(NULL, strstr(xml, mapped)) TH_LOG("%s", xml);
	EXPECT_EQ(malloc_usable_size(huge),
		  strtoul(strstr(xml, mapped) + strlen(mapped), NULL, 10));
	free(xml);
	free(huge);
}

/* The number after the first @prefix in @text. */
static long parse_number_after(const char *text, const char *prefix)
{
	const char *match = strstr(text, prefix);

	if (!match)
		check_failed(__FILE__, __LINE__, "'%s' is not in '%s'", prefix, text);
	return strtol(match + strlen(prefix), NULL, 10);
}

static void print_stats_after_freeing_mmap_blocks(void *)
{
	void *blocks[3];

	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = malloc(HUGE_BYTES);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		free(blocks[i]);
	malloc_stats();
}

TEST(malloc_stats_prints_the_peak_of_mmap_blocks)
{
	struct outcome child;

	run_function(&child, print_stats_after_freeing_mmap_blocks, NULL);
	EXPECT_EQ(3, parse_number_after(child.err, "\nmax mmap regions ="));
	EXPECT_EQ(3, parse_number_after(child.err, "\nmax mmap bytes   =") / HUGE_BYTES);
}

/* The output of malloc_info, in a static buffer. */
static const char *read_malloc_info(void)
{
	static char xml[64 * KIB];
	FILE *stream = fmemopen(xml, sizeof(xml), "w");

	CHECK(!malloc_info(0, stream));
	CHECK(!fclose(stream));
	return xml;
}

TEST(malloc_info_gives_the_peak_and_the_address_space_of_the_heap_and_in_total)
{
	struct blocks blocks = blocks_make(1000);
	const char *sections[2];

	blocks_fill(&blocks, LARGE_BYTES, 24 * MIB);
	blocks_free(&blocks);
	malloc_trim(0);
	sections[0] = read_malloc_info();
	sections[1] = strstr(sections[0], "</heap>");
	EXPECT_LT(strstr(sections[0], "<aspace type=\"mprotect\""), sections[1]);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		long current = parse_number_after(sections[i], "<system type=\"current\" size=\"");
		long peak = parse_number_after(sections[i], "<system type=\"max\" size=\"");

		EXPECT_LT(current, 4 * MIB);
		EXPECT_GE(peak, 23 * MIB);
		EXPECT_LE(peak, 36 * MIB);
		EXPECT_GE(parse_number_after(sections[i], "<aspace type=\"total\" size=\""),
			  current);
		EXPECT_GE(parse_number_after(sections[i], "<aspace type=\"mprotect\" size=\""),
			  current);
	}
}

TEST(malloc_info_size_rows_fit_their_total_when_slabs_have_released_pages)
{
	struct blocks blocks = blocks_make(20000);
	long row_bytes = 0, row_slot_count = 0;
	const char *xml, *total;

	blocks_fill(&blocks, KIB, 16 * MIB);
	for (size_t i = 0; i < blocks.count; i++)
		if (i % 50)
			free(blocks.items[i]);
	malloc_trim(0);
	xml = read_malloc_info();
	for (const char *row = xml; (row = strstr(row, "<size from")); row++) {
		row_bytes += parse_number_after(row, "total=\"");
		row_slot_count += parse_number_after(row, "count=\"");
	}
	total = strstr(xml, "<total type=\"rest\"");
	ASSERT_NE(NULL, total);
	EXPECT_GT(row_bytes, 0);
	EXPECT_LE(row_bytes, parse_number_after(total, "size=\""));
	EXPECT_EQ(row_slot_count, parse_number_after(total, "count=\""));
	EXPECT_LE(parse_number_after(total, "size=\""),
		  parse_number_after(total, "<system type=\"current\" size=\""));
}

TEST(mallopt_accepts_what_glibc_accepts)
{
	static const int settings[][2] = {
		{ M_MXFAST, 64 },	   { M_TRIM_THRESHOLD, 128 * KIB },
		{ M_TRIM_THRESHOLD, -1 },  { M_TOP_PAD, MIB },
		{ M_MMAP_THRESHOLD, MIB }, { M_MMAP_MAX, 0 },
		{ M_ARENA_MAX, 1 },	   { M_ARENA_TEST, 1 },
		{ M_PERTURB, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		EXPECT_EQ(1, mallopt(settings[i][0], settings[i][1]));
	EXPECT_EQ(0, mallopt(M_MXFAST, -1));
	EXPECT_EQ(0, mallopt(M_MXFAST, INT_MAX));
	exercise(1, 2000);
}

TEST_HARNESS_MAIN
