// SPDX-License-Identifier: MIT
/* Seeded cases, page sets, free orders and measured threads. */
#include "malloc/property.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/check.h"
#include "lib/child.h"
#include "lib/files.h"
#include "lib/memory.h"

#define SEED_VARIABLE "TEST_SEED"
#define FACTOR_VARIABLE "TEST_CASE_FACTOR"

constexpr int PAGE_SET_SHIFT = 18;
constexpr size_t PAGE_SET_CAPACITY = 1 << PAGE_SET_SHIFT;
constexpr size_t STRIDE_BLOCKS = 16;
constexpr size_t MAX_THREAD_COUNT = 2048;
constexpr size_t STACK_BYTES = 256 * KIB;

/* A hash table of page numbers with linear probing. 0 is an empty entry. */
struct page_set {
	atomic_size_t count;
	atomic_uintptr_t pages[PAGE_SET_CAPACITY];
};

const char *const FREE_ORDER_NAMES[FREE_ORDER_COUNT] = { "fifo", "lifo", "random", "strided" };

static char *stacks;
static size_t stack_count;

static long get_number_from_environment(const char *name, long default_value)
{
	const char *text = getenv(name);

	return text ? strtol(text, nullptr, 10) : default_value;
}

static void log_failed_case(const char *scenario, long seed, const struct outcome *outcome)
{
	log_case("# TEST_SCENARIO=%s " SEED_VARIABLE "=%ld %s: status %d, signal %d", scenario,
		 seed, program_invocation_name, outcome->status, outcome->signal);
	for (const char *line = outcome->err; *line;) {
		int length = (int)strcspn(line, "\n");

		log_case("#     %.*s", length, line);
		line += length + (line[length] == '\n');
	}
}

int count_failed_cases(const char *scenario, int native_count, int guest_count)
{
	long case_count = get_number_from_environment(FACTOR_VARIABLE, 1) *
			  (in_guest() ? guest_count : native_count);
	int failure_count = 0;

	CHECK_OP(case_count, >, 0);
	for (long seed = 1; seed <= case_count; seed++) {
		struct outcome outcome;
		char text[24];

		snprintf(text, sizeof(text), "%ld", seed);
		CHECK(!setenv(SEED_VARIABLE, text, 1));
		run_scenario(&outcome, scenario, nullptr);
		if (outcome.status) {
			log_failed_case(scenario, seed, &outcome);
			failure_count++;
		}
	}
	return failure_count;
}

struct rng make_case_rng()
{
	struct rng seed_rng = { get_number_from_environment(SEED_VARIABLE, 1) };

	return (struct rng){ rng_next(&seed_rng) };
}

void log_case(const char *format, ...)
{
	char line[512];
	va_list arguments;
	size_t length;

	va_start(arguments, format);
	length = vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	length = MIN(length, sizeof(line) - 1);
	line[length++] = '\n';
	CHECK_OP(write(STDERR_FILENO, line, length), ==, length);
}

void *map_shared_table(size_t bytes)
{
	void *table = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	CHECK(table != MAP_FAILED);
	return table;
}

long count_resident_bytes(void *start, size_t bytes)
{
	size_t page_bytes = getpagesize(), page_count = howmany(bytes, page_bytes);
	unsigned char flags[1024];
	long resident_bytes = 0;

	for (size_t first = 0; first < page_count; first += sizeof(flags)) {
		size_t count = MIN(page_count - first, sizeof(flags));

		CHECK(!mincore((char *)start + first * page_bytes, count * page_bytes, flags));
		for (size_t i = 0; i < count; i++)
			resident_bytes += (flags[i] & 1) * page_bytes;
	}
	return resident_bytes;
}

struct page_set *page_set_create()
{
	return map_shared_table(sizeof(struct page_set));
}

void page_set_clear(struct page_set *set)
{
	memset(set, 0, sizeof(*set));
}

static void page_set_insert(struct page_set *set, uintptr_t page)
{
	size_t index = page * 0x9e3779b97f4a7c15 >> (64 - PAGE_SET_SHIFT);

	for (;; index = (index + 1) % PAGE_SET_CAPACITY) {
		uintptr_t entry = set->pages[index];

		if (!entry && atomic_compare_exchange_strong(&set->pages[index], &entry, page)) {
			CHECK_OP(++set->count, <=, PAGE_SET_CAPACITY / 2);
			return;
		}
		if (entry == page)
			return;
	}
}

void page_set_add(struct page_set *set, const void *start, size_t bytes)
{
	int shift = __builtin_ctz(getpagesize());
	uintptr_t last_page = ((uintptr_t)start + bytes - 1) >> shift;

	CHECK(start && bytes);
	for (uintptr_t page = (uintptr_t)start >> shift; page <= last_page; page++)
		page_set_insert(set, page);
}

void page_set_write(struct page_set *set, void *start, size_t bytes)
{
	page_set_add(set, touch(start, bytes), bytes);
}

long page_set_get_bytes(const struct page_set *set)
{
	return (long)set->count * getpagesize();
}

static void swap_blocks(void **blocks, size_t first, size_t second)
{
	void *block = blocks[first];

	blocks[first] = blocks[second];
	blocks[second] = block;
}

void arrange_blocks(void **blocks, size_t count, enum free_order order, struct rng *rng)
{
	if (order == FREE_RANDOM)
		rng_shuffle(rng, blocks, count);
	if (order == FREE_LIFO)
		for (size_t i = 0; i < count / 2; i++)
			swap_blocks(blocks, i, count - 1 - i);
	if (order == FREE_STRIDED)
		for (size_t i = 0, early_count = 0; i < count; i++)
			if (i % STRIDE_BLOCKS)
				swap_blocks(blocks, early_count++, i);
}

void free_blocks_in_order(void **blocks, size_t count, enum free_order order, struct rng *rng)
{
	arrange_blocks(blocks, count, order, rng);
	for (size_t i = 0; i < count; i++)
		free(blocks[i]);
}

pthread_t start_measured_thread(void *(*function)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	if (!stacks) {
		stacks = mmap(nullptr, MAX_THREAD_COUNT * STACK_BYTES, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		CHECK(stacks != MAP_FAILED);
		/* This fails only on a kernel without THP. */
		madvise(stacks, MAX_THREAD_COUNT * STACK_BYTES, MADV_NOHUGEPAGE);
	}
	CHECK_OP(stack_count, <, MAX_THREAD_COUNT);
	CHECK(!pthread_attr_init(&attributes));
	CHECK(!pthread_attr_setstack(&attributes, stacks + stack_count++ * STACK_BYTES,
				     STACK_BYTES));
	CHECK_OP(pthread_create(&thread, &attributes, function, argument), ==, 0);
	pthread_attr_destroy(&attributes);
	return thread;
}

long get_rss_without_stacks()
{
	/* The stacks are read last, so that one that grows in between cannot raise the result. */
	long resident_bytes = rss_bytes();

	return resident_bytes - count_resident_bytes(stacks, stack_count * STACK_BYTES);
}

void sleep_forever()
{
	for (;;)
		pause();
}
