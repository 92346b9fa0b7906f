// SPDX-License-Identifier: MIT
/* mallctl and malloc_stats_print. The tests of the fixture `conventions` hold for jemalloc too. */
#include <karena/heap.h>
#include <karena/karena.h>
#include <karena/mallocx.h>
#include <limits.h>
#include <malloc.h>
#include <stdarg.h>

#include "lib/harness.h"
#include "malloc/blocks.h"
#include "malloc/reclaimer_support.h"

#define ALL "4096"
#define JUNK 0xa5a5a5a5a5a5a5a5
#define LOAD_BYTES (16 * MIB)
#define THREAD_COUNT 4

#define READ(type, ...)                                           \
	({                                                        \
		type value_;                                      \
                                                                  \
		read_control(&value_, sizeof(type), __VA_ARGS__); \
		value_;                                           \
	})

[[gnu::format(printf, 3, 4)]] static void read_control(void *value, size_t bytes,
						       const char *format, ...)
{
	char name[64];
	va_list arguments;
	int error;

	va_start(arguments, format);
	vsnprintf(name, sizeof(name), format, arguments);
	va_end(arguments);
	error = mallctl(name, value, &bytes, nullptr, 0);
	if (error)
		check_failed(__FILE__, __LINE__, "mallctl(\"%s\") returned %d", name, error);
}

static int run_operation(const char *name)
{
	return mallctl(name, nullptr, nullptr, nullptr, 0);
}

static int run_arena_operation(unsigned int arena, const char *operation)
{
	char name[64];

	snprintf(name, sizeof(name), "arena.%u.%s", arena, operation);
	return run_operation(name);
}

static void advance_epoch()
{
	uint64_t epoch = 1;

	CHECK(!mallctl("epoch", nullptr, nullptr, &epoch, sizeof(epoch)));
}

static size_t read_fresh_statistic(const char *name)
{
	advance_epoch();
	return READ(size_t, "stats.%s", name);
}

/* As Redis 7.4 and later compute it, by changing the indices in MIBs. */
static size_t sum_bin_fragmentation(unsigned int arena)
{
	size_t slots_mib[8], slabs_mib[8], slots_length = 8, slabs_length = 8, total_bytes = 0;

	CHECK(!mallctlnametomib("stats.arenas.0.bins.0.curregs", slots_mib, &slots_length));
	CHECK(!mallctlnametomib("stats.arenas.0.bins.0.curslabs", slabs_mib, &slabs_length));
	for (unsigned int bin = 0; bin < READ(unsigned int, "arenas.nbins"); bin++) {
		size_t slot_count, slab_count, capacity, size = sizeof(size_t);

		slots_mib[2] = slabs_mib[2] = arena;
		slots_mib[4] = slabs_mib[4] = bin;
		CHECK(!mallctlbymib(slots_mib, slots_length, &slot_count, &size, nullptr, 0));
		CHECK(!mallctlbymib(slabs_mib, slabs_length, &slab_count, &size, nullptr, 0));
		capacity = slab_count * READ(uint32_t, "arenas.bin.%u.nregs", bin);
		CHECK_OP(slot_count, <=, capacity);
		total_bytes += (capacity - slot_count) * READ(size_t, "arenas.bin.%u.size", bin);
	}
	return total_bytes;
}

FIXTURE(conventions){};

FIXTURE_SETUP(conventions)
{
}

FIXTURE_TEARDOWN(conventions)
{
}

TEST_F(conventions, an_unknown_name_or_index_is_enoent)
{
	static const char *const names[] = {
		"",
		".",
		"stats",
		"stats.",
		".epoch",
		"epoch.",
		"epoc",
		"epochs",
		"Epoch",
		"epoch.epoch",
		"stats..active",
		"stats.active.a.b.c.d.e.f.g.h",
		"arena.0",
		"arena.4000.purge",
		"arena.18446744073709551616.purge",
		"arena.#.purge",
		"arena.x.purge",
		"arenas.bin.1000.size",
		"stats.arenas.4000.pactive",
		"stats.arenas.0.small.resident",
	};
	size_t value = JUNK, size = sizeof(value);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		EXPECT_EQ(ENOENT, mallctl(names[i], &value, &size, nullptr, 0))
		TH_LOG("\"%s\"", names[i]);
		EXPECT_EQ(JUNK, value);
		EXPECT_EQ(sizeof(value), size);
	}
}

TEST_F(conventions, a_forbidden_access_is_eperm)
{
	size_t value = 0, size = sizeof(value);
	unsigned int index = READ(unsigned int, "tcache.create");

	EXPECT_EQ(EPERM, mallctl("stats.active", nullptr, nullptr, &value, size));
	EXPECT_EQ(EPERM, mallctl("stats.active", &value, &size, nullptr, size));
	EXPECT_EQ(EPERM, mallctl("arena.0.purge", &value, &size, nullptr, 0));
	EXPECT_EQ(EPERM, mallctl("thread.tcache.flush", nullptr, nullptr, &value, size));
	EXPECT_EQ(EPERM, mallctl("tcache.destroy", &value, &size, &index, sizeof(index)));
	EXPECT_EQ(0, mallctl("tcache.flush", nullptr, nullptr, &index, sizeof(index)));
	EXPECT_EQ(0, mallctl("tcache.destroy", nullptr, nullptr, &index, sizeof(index)));
	EXPECT_EQ(0, run_operation("stats.active"));
}

/* Redis's DEBUG MALLCTL finds the size of a value by halving its buffer until a call succeeds. */
TEST_F(conventions, a_wrong_size_is_einval)
{
	uint64_t epoch = READ(uint64_t, "epoch"), value = JUNK;
	unsigned int arena_count = READ(unsigned int, "arenas.narenas");
	size_t size = sizeof(value);

	EXPECT_EQ(EINVAL, mallctl("arenas.narenas", &value, &size, nullptr, 0));
	EXPECT_EQ(sizeof(arena_count), size);
	EXPECT_EQ(0, memcmp(&value, &arena_count, size));
	value = JUNK;
	size = 1;
	EXPECT_EQ(EINVAL, mallctl("arenas.page", &value, &size, nullptr, 0));
	EXPECT_EQ(1, size);
	EXPECT_TRUE(is_filled((char *)&value + 1, 0xa5, sizeof(value) - 1));

	EXPECT_EQ(EINVAL, mallctl("epoch", nullptr, nullptr, &value, sizeof(int)));
	EXPECT_EQ(epoch, READ(uint64_t, "epoch"));
	EXPECT_EQ(EINVAL, run_operation("tcache.destroy"));
	size = sizeof(value);
	EXPECT_EQ(EINVAL, mallctl("arenas.create", &value, &size, nullptr, 0));
	EXPECT_EQ(0, size);
	EXPECT_EQ(arena_count, READ(unsigned int, "arenas.narenas"));
}

TEST_F(conventions, a_mib_has_an_element_for_each_component)
{
	size_t mib[8], prefix[8], length = 8, prefix_length = 8, value, size = sizeof(value);

	ASSERT_EQ(0, mallctlnametomib("arenas.bin.3.size", mib, &length));
	EXPECT_EQ(4, length);
	EXPECT_EQ(3, mib[2]);
	mib[2] = 5;
	EXPECT_EQ(0, mallctlbymib(mib, length, &value, &size, nullptr, 0));
	EXPECT_EQ(READ(size_t, "arenas.bin.5.size"), value);
	EXPECT_EQ(value, nallocx(value, 0));

	ASSERT_EQ(0, mallctlnametomib("arenas.bin.5", prefix, &prefix_length));
	EXPECT_EQ(3, prefix_length);
	EXPECT_EQ(0, memcmp(mib, prefix, 3 * sizeof(*mib)));
	prefix_length = 2;
	prefix[2] = JUNK;
	EXPECT_EQ(0, mallctlnametomib("arenas.bin.5.size", prefix, &prefix_length));
	EXPECT_EQ(2, prefix_length);
	EXPECT_EQ(JUNK, prefix[2]);

	for (size_t count = 0; count < length; count++)
		EXPECT_EQ(ENOENT, mallctlbymib(mib, count, &value, &size, nullptr, 0));
	for (size_t i = 0; i < length; i++) {
		size_t element = mib[i];

		mib[i] = 1000;
		EXPECT_EQ(ENOENT, mallctlbymib(mib, length, &value, &size, nullptr, 0));
		mib[i] = element;
	}
}

TEST_F(conventions, statistics_change_only_when_the_epoch_is_written)
{
	size_t before = read_fresh_statistic("allocated");
	uint64_t epoch = READ(uint64_t, "epoch");
	void *block = malloc(LOAD_BYTES);

	EXPECT_EQ(before, READ(size_t, "stats.allocated"));
	EXPECT_LE(before + LOAD_BYTES, read_fresh_statistic("allocated"));
	EXPECT_EQ(epoch + 1, READ(uint64_t, "epoch"));
	free(block);
}

/* MariaDB uses the version unchecked, and folly looks for a change in the counter. */
TEST_F(conventions, programs_that_probe_for_jemalloc_get_valid_results)
{
	volatile uint64_t *counter = READ(uint64_t *, "thread.allocatedp");
	uint64_t before = *counter;

	EXPECT_EQ(0, strncmp(READ(const char *, "version"), "5.3.0-", 6));
	EXPECT_TRUE(READ(bool, "config.stats"));
	EXPECT_EQ(sysconf(_SC_PAGESIZE), READ(size_t, "arenas.page"));
	free(malloc(1));
	EXPECT_LT(before, *counter);
}

/* Redis exits, and BIND aborts, if creating or destroying one fails. */
TEST_F(conventions, a_created_arena_can_be_used_and_destroyed)
{
	unsigned int arena = READ(unsigned int, "arenas.create");
	int flags = MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE;

	EXPECT_NE(0, arena);
	EXPECT_LT(arena, READ(unsigned int, "arenas.narenas"));
	advance_epoch();
	EXPECT_EQ(0, READ(size_t, "stats.arenas.%u.pactive", arena));
	EXPECT_EQ(0, READ(size_t, "stats.arenas.%u.small.allocated", arena));
	EXPECT_EQ(0, READ(size_t, "stats.arenas.%u.large.allocated", arena));
	EXPECT_EQ(0, sum_bin_fragmentation(arena));
	dallocx(touch(mallocx(SMALL_BYTES, flags), SMALL_BYTES), flags);
	EXPECT_EQ(0, run_arena_operation(arena, "decay"));
	EXPECT_EQ(0, run_arena_operation(arena, "destroy"));
	EXPECT_EQ(EFAULT, run_arena_operation(arena, "destroy"));
	EXPECT_EQ(EFAULT, run_arena_operation(0, "destroy"));
	EXPECT_EQ(arena, READ(unsigned int, "arenas.create"));
}

TEST(indices_run_out_with_jemallocs_errors)
{
	unsigned int index = 0, count = 0;
	size_t size = sizeof(index);
	int error;

	while (!(error = mallctl("arenas.create", &index, &size, nullptr, 0)))
		ASSERT_EQ(++count, index);
	EXPECT_EQ(EAGAIN, error);
	EXPECT_EQ(4094, index);
	for (count = 0; !(error = mallctl("tcache.create", &index, &size, nullptr, 0));)
		ASSERT_EQ(count++, index);
	EXPECT_EQ(EFAULT, error);
	EXPECT_EQ(4093, index);
	index = UINT_MAX;
	EXPECT_EQ(EFAULT, mallctl("tcache.destroy", nullptr, nullptr, &index, size));
	EXPECT_EQ(EFAULT, run_operation("arena." ALL ".destroy"));
}

static void check_statistics()
{
	size_t page_bytes = READ(size_t, "arenas.page");
	size_t allocated = read_fresh_statistic("allocated"), active = READ(size_t, "stats.active");
	size_t idle_pages = READ(size_t, "stats.arenas." ALL ".pdirty") +
			    READ(size_t, "stats.arenas." ALL ".pmuzzy");

	CHECK_OP(allocated, <=, active);
	CHECK_OP(allocated, ==,
		 READ(size_t, "stats.arenas.0.small.allocated") +
			 READ(size_t, "stats.arenas.0.large.allocated"));
	CHECK_OP(active, ==, READ(size_t, "stats.arenas." ALL ".pactive") * page_bytes);
	CHECK_OP(READ(size_t, "stats.resident"), ==,
		 active + idle_pages * page_bytes + READ(size_t, "stats.metadata"));
	CHECK_OP(READ(size_t, "stats.resident"), ==, READ(size_t, "stats.arenas.0.resident"));
	CHECK_OP(READ(size_t, "stats.resident"), <=, READ(size_t, "stats.mapped"));
	sum_bin_fragmentation(MALLCTL_ARENAS_ALL);
}

FIXTURE_OF_KINDS(kind);

TEST_F(kind, statistics_follow_the_live_blocks)
{
	struct blocks blocks = blocks_make(LOAD_BYTES / SMALL_BYTES + 1);
	size_t before = read_fresh_statistic("allocated"), usable_bytes;

	blocks_fill(&blocks, variant->bytes, LOAD_BYTES);
	usable_bytes = blocks.count * malloc_usable_size(blocks.items[0]);
	check_statistics();
	EXPECT_EQ(before + usable_bytes, READ(size_t, "stats.allocated"));
	EXPECT_LE(usable_bytes, READ(size_t, "stats.arenas.0.%s.allocated",
				     variant->bytes == SMALL_BYTES ? "small" : "large"));
	EXPECT_GT(usable_bytes / 4 * 5, READ(size_t, "stats.active"));
	blocks_free(&blocks);
	check_statistics();
	EXPECT_EQ(before, READ(size_t, "stats.allocated"));
}

/* Frees all but every @stride-th block of a load. */
static void leave_survivors(size_t stride)
{
	struct blocks blocks = blocks_make(LOAD_BYTES / 256 + 1);

	blocks_fill(&blocks, 256, LOAD_BYTES);
	for (size_t i = 0; i < blocks.count; i++)
		if (i % stride)
			free(blocks.items[i]);
	advance_epoch();
}

TEST(free_slots_beside_survivors_are_fragmentation)
{
	leave_survivors(2);
	EXPECT_LT(LOAD_BYTES / 4, sum_bin_fragmentation(MALLCTL_ARENAS_ALL));
	EXPECT_LT(LOAD_BYTES / 4, READ(size_t, "stats.active") - READ(size_t, "stats.allocated"));
}

TEST(free_pages_inside_slabs_are_not_fragmentation)
{
	if (sysconf(_SC_PAGESIZE) != 4 * KIB)
		SKIP(return, "a slab of 64 KiB has too few pages");
	leave_survivors(256);
	EXPECT_GT(LOAD_BYTES / 2, sum_bin_fragmentation(MALLCTL_ARENAS_ALL));
	EXPECT_GT(LOAD_BYTES / 2, READ(size_t, "stats.active"));
}

/* With this threshold, nothing but a purge releases memory. Redis names arena arenas.narenas. */
TEST_WITH_OPTIONS(purge_releases_every_free_page, "delay=60min")
{
	const unsigned int arenas[] = { 0, READ(unsigned int, "arenas.narenas"),
					MALLCTL_ARENAS_ALL };
	struct blocks blocks = blocks_make(LOAD_BYTES / KIB + 1);

	CHECK(mallopt(M_TRIM_THRESHOLD, -1));
	for (size_t i = 0; i < ARRAY_SIZE(arenas); i++) {
		long rss_before;

		blocks_fill(&blocks, KIB, LOAD_BYTES);
		blocks_free(&blocks);
		rss_before = rss_bytes();
		CHECK_OP(read_fresh_statistic("resident"), >, LOAD_BYTES / 2);
		errno = EDOM;
		CHECK(!run_arena_operation(arenas[i], "purge"));
		CHECK_OP(errno, ==, EDOM);
		CHECK_OP(rss_before - rss_bytes(), >, LOAD_BYTES / 2);
		CHECK_OP(read_fresh_statistic("resident"), <, LOAD_BYTES / 4);
		check_statistics();
	}
}

TEST_WITH_OPTIONS(flush_empties_the_callers_cache, "delay=60min,background=0")
{
	struct karena_stats stats;

	for (int i = 0; i < 100; i++)
		free(malloc(SMALL_BYTES));
	CHECK(!karena_stats(&stats) && stats.cached_bytes);
	CHECK(!run_operation("thread.tcache.flush"));
	CHECK(!karena_stats(&stats));
	CHECK_OP(stats.cached_bytes, ==, 0);
}

static void *check_thread_counters(void *)
{
	static const size_t sizes[] = { 1, SMALL_BYTES, 5000, LARGE_BYTES, HUGE_BYTES };
	const volatile uint64_t *allocated = READ(uint64_t *, "thread.allocatedp");
	const volatile uint64_t *freed = READ(uint64_t *, "thread.deallocatedp");
	uint64_t expected_bytes = 0;

	for (size_t i = 0; i < 4 * ARRAY_SIZE(sizes); i++) {
		size_t bytes = sizes[i / 4], small_bytes = bytes % MIB;
		void *blocks[] = { malloc(bytes), calloc(small_bytes, 1), memalign(4096, bytes),
				   mallocx(small_bytes + 1, MALLOCX_ZERO) };
		uint64_t freed_before = expected_bytes;

		CHECK(is_filled(blocks[1], 0, small_bytes));
		memset(blocks[1], 1, small_bytes);
		expected_bytes += malloc_usable_size(blocks[3]);
		blocks[3] = realloc(blocks[3], 2 * small_bytes + 1);
		CHECK_OP(*freed, ==, expected_bytes);
		CHECK(!malloc(opaque_size(PTRDIFF_MAX)));
		CHECK(!realloc(opaque(blocks[0]), opaque_size(PTRDIFF_MAX)));
		for (size_t j = 0; j < ARRAY_SIZE(blocks); j++) {
			expected_bytes += malloc_usable_size(blocks[j]);
			free(blocks[j]);
		}
		CHECK_OP(expected_bytes - freed_before, >=, 2 * bytes);
		CHECK_OP(*allocated, ==, expected_bytes);
		CHECK_OP(*freed, ==, expected_bytes);
		/* It closes every gate, and the public one must stay closed afterwards. */
		if (i % 4 == 1)
			malloc_trim(0);
	}
	CHECK_OP(READ(uint64_t, "thread.allocated"), ==, expected_bytes);
	CHECK_OP(READ(uint64_t, "thread.deallocated"), ==, expected_bytes);
	return nullptr;
}

SCENARIO(count_in_several_threads)
{
	pthread_t threads[THREAD_COUNT];

	for (size_t i = 0; i < THREAD_COUNT; i++)
		threads[i] = start_thread(check_thread_counters, nullptr);
	check_thread_counters(nullptr);
	for (size_t i = 0; i < THREAD_COUNT; i++)
		join_thread(threads[i]);
}

TEST(thread_counters_are_exact_in_every_mode)
{
	EXPECT_SCENARIO(count_in_several_threads, nullptr);
	EXPECT_SCENARIO(count_in_several_threads, "check=1");
	EXPECT_SCENARIO(count_in_several_threads, "guard=3");
	EXPECT_SCENARIO(count_in_several_threads, "profile=/dev/null");
}

TEST(thread_counters_omit_the_blocks_of_explicit_heaps)
{
	struct karena_heap *heap = karena_heap_create(nullptr);
	uint64_t before = READ(uint64_t, "thread.deallocated");

	free(karena_heap_alloc(heap, SMALL_BYTES));
	EXPECT_EQ(before, READ(uint64_t, "thread.deallocated"));
	karena_heap_destroy(heap);
}

static int set_prof_active(bool is_active)
{
	return mallctl("prof.active", nullptr, nullptr, &is_active, sizeof(is_active));
}

TEST(thread_counters_survive_the_start_and_stop_of_sampling)
{
	uint64_t before;

	ASSERT_EQ(0, set_prof_active(true));
	before = READ(uint64_t, "thread.deallocated");
	free(malloc(SMALL_BYTES));
	ASSERT_EQ(0, set_prof_active(false));
	free(malloc(SMALL_BYTES));
	EXPECT_EQ(before + 2UL * SMALL_BYTES, READ(uint64_t, "thread.deallocated"));
}

/* Returns the previous value. */
static bool set_background_thread(bool is_enabled)
{
	bool was_enabled;
	size_t size = sizeof(bool);

	CHECK(!mallctl("background_thread", &was_enabled, &size, &is_enabled, size));
	return was_enabled;
}

TEST_WITH_OPTIONS(background_thread_starts_and_stops_the_reclaimer, OPTIONS)
{
	struct worker worker;

	CHECK(!set_background_thread(true));
	CHECK_OP(count_threads(), ==, 2);
	allocate_and_free_burst();
	WAIT_UNTIL(read_fresh_statistic("resident") < BURST_BYTES / 2);
	CHECK(set_background_thread(false));
	WAIT_UNTIL(count_threads() == 1);
	start_worker(&worker, nullptr);
	CHECK_OP(count_threads(), ==, 2);
	CHECK(!set_background_thread(true));
	stop_worker(&worker);
	CHECK(READ(bool, "background_thread"));
}

TEST_WITH_OPTIONS(a_requested_reclaimer_is_not_inherited_and_ends_before_confinement, OPTIONS)
{
	pid_t child;

	set_background_thread(true);
	child = fork();
	if (!child)
		_exit(READ(bool, "background_thread") || count_threads() != 1);
	CHECK_OP(wait_for(child), ==, 0);
	set_no_new_privs();
	CHECK(!READ(bool, "background_thread"));
	WAIT_UNTIL(count_threads() == 1);
}

static void request_reclaimer_and_exit_thread(void *)
{
	set_background_thread(true);
	CHECK(READ(bool, "background_thread"));
	pthread_exit(nullptr);
}

/* Not a scenario: one runs in a constructor, where the main thread cannot call pthread_exit(). */
TEST(a_requested_reclaimer_does_not_keep_the_process_alive)
{
	struct outcome outcome;

	run_function(&outcome, request_reclaimer_and_exit_thread, nullptr);
	EXPECT_SUCCESS(&outcome);
}

TEST_WITH_OPTIONS(the_background_option_overrides_the_program, "backend=mmap,background=0")
{
	set_background_thread(true);
	CHECK(!READ(bool, "background_thread"));
	CHECK_OP(count_threads(), ==, 1);
}

static void append_text(void *stream, const char *text)
{
	free(malloc(LARGE_BYTES));
	fputs(text, stream);
}

static char *print_statistics(const char *options)
{
	char *text;
	size_t length;
	FILE *stream = open_memstream(&text, &length);

	malloc_stats_print(append_text, stream, options);
	CHECK(!fclose(stream));
	return text;
}

static void print_to_default(void *)
{
	malloc_stats_print(nullptr, nullptr, nullptr);
}

TEST(stats_print_has_jemallocs_summary_line)
{
	void *block = malloc(HUGE_BYTES);
	char *text = print_statistics(""), line[128];
	struct outcome outcome;

	EXPECT_LE(HUGE_BYTES, READ(size_t, "stats.allocated"));
	snprintf(line, sizeof(line), "\nAllocated: %zu, active: %zu, metadata: %zu, ",
		 READ(size_t, "stats.allocated"), READ(size_t, "stats.active"),
		 READ(size_t, "stats.metadata"));
	EXPECT_CONTAINS(text, line);
	EXPECT_CONTAINS(text, "Version: ");
	EXPECT_CONTAINS(text, "\nbins: ");
	EXPECT_EQ(NULL, strstr(print_statistics("g"), "Version: "));
	EXPECT_EQ(NULL, strstr(print_statistics("b"), "\nbins: "));
	EXPECT_EQ(NULL, strstr(print_statistics("m"), "Merged"));
	run_function(&outcome, print_to_default, nullptr);
	EXPECT_CONTAINS(outcome.err, "--- End jemalloc statistics ---\n");
	free(block);
}

TEST_HARNESS_MAIN
