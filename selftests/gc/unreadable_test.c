// SPDX-License-Identifier: MIT
/* Pages that fault when they are read, in blocks and in roots: for the collector and leak finder.
 */
#include <sys/mman.h>

#include "gc/probes.h"
#include "lib/harness.h"

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

#define MAX_PAGE_BYTES (64 * KIB)

static char *volatile kept;

static long get_page_bytes(void)
{
	return sysconf(_SC_PAGESIZE);
}

/* Returns the first page that starts after the first word of @block. */
static char *get_inner_page(char *block)
{
	return block + get_page_bytes() - (uintptr_t)block % get_page_bytes();
}

/* Plants probes 0, 1 and 2 in the last word before @page, within it, and in the first after it. */
static void plant_around(char *page)
{
	plant(0, (void **)page - 1);
	plant(1, (void **)page + 200);
	plant(2, (void **)(page + get_page_bytes()));
}

static void protect_page(char *page, int protection)
{
	CHECK(!mprotect(page, get_page_bytes(), protection));
}

static void check_protected_page_is_scanned(char *page)
{
	plant_around(page);
	protect_page(page, PROT_NONE);
	collect();
	collect();
	CHECK(is_intact(0) && is_intact(1) && is_intact(2));
	protect_page(page, PROT_READ | PROT_WRITE);
}

TEST(a_protected_page_in_a_block)
{
	const long sizes[] = { 3 * get_page_bytes(), MIB, 40 * MIB };

	for (int i = 0; i < 3; i++)
		check_protected_page_is_scanned(get_inner_page(kept = karena_gc_alloc(sizes[i])));
}

TEST(a_protected_page_in_static_data)
{
	static char data[4 * MAX_PAGE_BYTES];

	check_protected_page_is_scanned(get_inner_page(data));
}

TEST(a_protected_page_under_a_list_of_small_blocks)
{
	const long length = 200000;
	void **head = NULL, **middle = NULL;
	long count = 0;

	for (long i = 0; i < length; i++) {
		void **cell = karena_gc_alloc(2 * sizeof(void *));

		*cell = head;
		head = cell;
		middle = i == length / 2 ? cell : middle;
	}
	protect_page(get_inner_page((char *)middle) - get_page_bytes(), PROT_NONE);
	/* The second is parallel, where there is another CPU. */
	for (int i = 0; i < 2; i++)
		ASSERT_EQ(0, karena_gc_collect());
	protect_page(get_inner_page((char *)middle) - get_page_bytes(), PROT_READ | PROT_WRITE);
	for (; head && karena_gc_base(head); head = *head)
		count++;
	EXPECT_EQ(length, count);
}

TEST(a_large_reservation_in_a_block_stays_untouched)
{
	char *page = get_inner_page(kept = karena_gc_alloc(130 * MIB));
	long faults;

	plant(0, (void **)(page + 64 * MIB));
	plant(1, (void **)(page + 128 * MIB));
	ASSERT_EQ(0, mprotect(page, 128 * MIB, PROT_NONE));
	faults = page_faults();
	collect();
	EXPECT_TRUE(is_intact(0) && is_intact(1));
	EXPECT_LT(page_faults() - faults, 64 * MIB / get_page_bytes());
}

TEST(a_guard_region_in_a_block)
{
	char *page = get_inner_page(kept = karena_gc_alloc(MIB));

	plant_around(page);
	if (madvise(page, get_page_bytes(), MADV_GUARD_INSTALL))
		SKIP(return, "MADV_GUARD_INSTALL: %s", strerror(errno));
	collect();
	EXPECT_TRUE(is_intact(0) && !is_alive(1) && is_intact(2));
}

TEST(an_added_range_with_a_hole_and_a_truncated_file)
{
	const long page_bytes = get_page_bytes();
	char *range = map_table(5 * page_bytes);
	int fd = memfd_create("empty", 0);

	ASSERT_EQ(0, karena_gc_add_roots(range, 5 * page_bytes));
	plant(0, (void **)range);
	plant(1, (void **)(range + 5 * page_bytes) - 1);
	ASSERT_NE(MAP_FAILED, mmap(range + 3 * page_bytes, page_bytes, PROT_READ,
				   MAP_SHARED | MAP_FIXED, fd, 0));
	ASSERT_EQ(0, munmap(range + page_bytes, page_bytes));
	collect();
	EXPECT_TRUE(is_intact(0) && is_intact(1));
}

static volatile sig_atomic_t fault_count;

static void unprotect_on_fault(int, siginfo_t *info, void *)
{
	fault_count++;
	protect_page(info->si_addr, PROT_READ | PROT_WRITE);
}

static void install_fault_handler(void)
{
	CHECK(!sigaction(
		SIGSEGV,
		&(struct sigaction){ .sa_sigaction = unprotect_on_fault, .sa_flags = SA_SIGINFO },
		NULL));
}

TEST(the_program_s_handler_sees_only_its_own_faults)
{
	char *page = get_inner_page(kept = karena_gc_alloc(MIB));
	struct sigaction action;

	install_fault_handler();
	check_protected_page_is_scanned(page);
	EXPECT_EQ(0, fault_count);
	ASSERT_EQ(0, sigaction(SIGSEGV, NULL, &action));
	EXPECT_TRUE(action.sa_sigaction == unprotect_on_fault);
	ASSERT_EQ(0, sigaction(SIGBUS, NULL, &action));
	EXPECT_TRUE(action.sa_handler == SIG_DFL);
}

static volatile bool is_finished;

static void *fault_repeatedly(void *page)
{
	for (sig_atomic_t count = 1; !is_finished; count++) {
		protect_page(page, PROT_NONE);
		*(volatile char *)page = 1;
		CHECK_OP(fault_count, ==, count);
	}
	return NULL;
}

static void *fault_in_blocking_region(void *page)
{
	return karena_gc_call_blocking(fault_repeatedly, page);
}

TEST(a_thread_that_is_not_stopped_keeps_its_handler)
{
	pthread_t thread;

	install_fault_handler();
	kept = karena_gc_alloc(4 * MIB);
	thread = start_thread(fault_in_blocking_region, map_table(get_page_bytes()));
	while (!fault_count)
		sched_yield();
	for (int i = 0; i < 100; i++)
		ASSERT_EQ(0, karena_gc_collect());
	is_finished = true;
	join_thread(thread);
}

static void protect_block_of_malloc(void)
{
	char *page = get_inner_page(kept = calloc(1, MIB));

	((void **)page)[-1] = malloc(12345);
	((void **)page)[200] = malloc(12345);
	*(void **)(page + get_page_bytes()) = malloc(12345);
	protect_page(page, PROT_NONE);
	for (int i = 0; i < 100; i++)
		opaque(malloc(77));
}

SCENARIO(protected_block_of_malloc)
{
	apart(protect_block_of_malloc);
	exit(0);
}

TEST(the_leak_finder_scans_a_protected_page)
{
	struct outcome outcome;

	run_scenario(&outcome, "protected_block_of_malloc", "leaks=1");
	EXPECT_EQ(0, outcome.signal);
	EXPECT_CONTAINS(outcome.err, "leak: ");
	EXPECT_EQ(NULL, strstr(outcome.err, "12345 bytes"));
}

TEST_HARNESS_MAIN
