// SPDX-License-Identifier: MIT
/* The memory of a huge page that is released in part returns, and no race leaks the page. */
#include "module/cgroup_fixture.h"

#include <sys/uio.h>

#define HUGE_PAGES (HUGE_BYTES / PAGE_BYTES)
#define DEFAULT_RACE_COUNT 64

/* Faults in huge pages, then forbids more, as the library does. */
static void fill_with_huge_pages(const struct fake_client *client)
{
	CHECK(!madvise(client->start, client->bytes, MADV_HUGEPAGE));
	client_fill(client, 0, client->pages);
	CHECK(!madvise(client->start, client->bytes, MADV_NOHUGEPAGE));
	CHECK_OP(mapping_bytes(client->start, "AnonHugePages"), >, client->bytes / 2);
}

/* Keeps the last page of one huge page and the first of the next, and so on. */
static void keep_one_page_of_each(const struct fake_client *client)
{
	long count = client->pages / HUGE_PAGES;

	for (long i = 0; i < count; i++)
		client_mark_idle(client, i * HUGE_PAGES + i % 2, HUGE_PAGES - 1);
	client->root->delay_ms = 0;
	WAIT_UNTIL_ABSENT(client, client->pages - count);
	for (long i = 0; i < count; i++)
		CHECK(client_is_filled(client, i * HUGE_PAGES + (i % 2 ? 0 : HUGE_PAGES - 1), 1,
				       FILL_BYTE));
}

/* A split fails if the page is locked at that moment, so the bound leaves room for several. */
static void wait_for_uncharge(void)
{
	if (kernel_can_split())
		WAIT_UNTIL(cgroup_bytes() < BYTES / 2);
	cgroup_reclaim_until_below(BYTES / 4);
}

TEST_F(cgroup, huge_pages_released_in_part_are_uncharged)
{
	cgroup_enter();
	fill_with_huge_pages(&self->client);
	keep_one_page_of_each(&self->client);
	wait_for_uncharge();
}

TEST_F(cgroup, huge_pages_shared_by_fork_are_uncharged)
{
	pid_t child;

	cgroup_enter();
	fill_with_huge_pages(&self->client);
	child = fork_child();
	keep_one_page_of_each(&self->client);
	if (!child)
		stop_self();
	wait_for_stop(child);
	wait_for_uncharge();
	end_child(child);
}

TEST_F(cgroup, huge_pages_that_the_shrinker_releases_in_part_are_uncharged)
{
	struct fake_client *client = &self->client;

	cgroup_enter();
	fill_with_huge_pages(client);
	for (long page = 0; page < client->pages; page += HUGE_PAGES)
		client_mark_idle(client, page + 1, HUGE_PAGES - 1);
	cgroup_reclaim_until_below(BYTES / 4);
	for (long page = 0; page < client->pages; page += HUGE_PAGES)
		EXPECT_TRUE(client_is_filled(client, page, 1, FILL_BYTE));
}

TEST_F(cgroup, huge_pages_that_cannot_be_split_are_still_unmapped)
{
	struct fake_client *client = &self->client;
	int pipe_fds[2];

	ASSERT_EQ(0, pipe(pipe_fds));
	fill_with_huge_pages(client);
	for (char *page = client->start; page < client->start + BYTES / 2; page += HUGE_BYTES)
		ASSERT_EQ(1, vmsplice(pipe_fds[1], &(struct iovec){ page, 1 }, 1, 0));
	keep_one_page_of_each(client);
	EXPECT_EQ(BYTES / HUGE_BYTES, resident_pages(client->start, BYTES));
}

/* MADV_FREE locks a whole huge page. The claim names the one that the worker is about to split. */
static void *lock_claimed_pages(void *root)
{
	for (;;) {
		uint64_t claim =
			__atomic_load_n(&((struct karena_root *)root)->claim, __ATOMIC_RELAXED);

		if (claim)
			madvise((void *)((claim >> KARENA_CLAIM_SHIFT) * PAGE_BYTES), HUGE_BYTES,
				MADV_FREE);
	}
	return nullptr;
}

static void race_for_page_locks(long race_count)
{
	struct fake_client client = client_prepare(BYTES, 0);

	client_attach(&client);
	start_thread(lock_claimed_pages, client.root);
	for (; race_count > 0; race_count -= BYTES / HUGE_BYTES) {
		/* A new mapping, because a split leaves a page table that prevents a huge fault. */
		CHECK(mmap(client.start, BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == client.start);
		CHECK(!madvise(client.start, BYTES, MADV_HUGEPAGE));
		for (long page = 0; page < client.pages; page += HUGE_PAGES)
			client_fill(&client, page, 1);
		for (long page = 0; page < client.pages; page += HUGE_PAGES)
			client_mark_idle(&client, page, 1);
		WAIT_UNTIL_ABSENT(&client, client.pages);
	}
}

/* TEST_ROUNDS is the number of huge pages. A leaked one would stay charged to the cgroup. */
TEST_F(cgroup, a_race_for_the_page_lock_leaks_no_huge_page)
{
	long race_count = get_setting("TEST_ROUNDS", DEFAULT_RACE_COUNT);
	pid_t child = fork_child();

	if (!child) {
		cgroup_enter();
		race_for_page_locks(race_count);
		_exit(0);
	}
	ASSERT_EQ(0, wait_for(child));
	cgroup_reclaim_until_below(HUGE_BYTES);
	printf("# %ld races, %ld huge pages faulted; %ld KiB remain charged\n", race_count,
	       cgroup_read("memory.stat", "thp_fault_alloc"), cgroup_bytes() / KIB);
}

TEST_HARNESS_MAIN
