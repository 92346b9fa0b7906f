// SPDX-License-Identifier: MIT
/* The shrinker, against fake clients whose delay never runs out. */
#include "module/cgroup_fixture.h"

#define SMALL_BYTES (4 * MIB)
#define WRITER_COUNT 3

TEST_F(cgroup, pressure_takes_young_pages)
{
	struct fake_client *client = &self->client;
	long before = read_total("released_bytes");

	cgroup_enter();
	client_fill(client, 0, client->pages);
	client_mark_idle(client, 1, client->pages - 1);
	WAIT_UNTIL((cgroup_reclaim(BYTES), resident_pages(client->start, client->bytes) == 1));
	EXPECT_TRUE(client_is_filled(client, 0, 1, FILL_BYTE));
	WAIT_UNTIL(read_total("released_bytes") > before + BYTES / 2);
}

static void create_and_reclaim_idle_pages(const struct fake_client *client)
{
	client_fill(client, 0, SMALL_BYTES / PAGE_BYTES);
	client_mark_idle(client, 0, SMALL_BYTES / PAGE_BYTES);
	cgroup_reclaim(PAGE_BYTES);
}

/* If a trylock fails, the worker releases the pages instead, and this tries again. */
TEST_F(cgroup, the_shrinker_releases_pages_itself)
{
	long old_bytes = read_total("shrinker_released_bytes");

	cgroup_enter();
	WAIT_UNTIL((create_and_reclaim_idle_pages(&self->client),
		    read_total("shrinker_released_bytes") > old_bytes));
}

TEST_F(cgroup, lazy_pages_are_released_at_the_limit)
{
	struct fake_client *client = &self->client;
	long half = client->pages / 2;

	cgroup_enter();
	client_fill(client, 0, client->pages);
	/* With no MADV_FREE, as if a fork had made that ineffective. */
	memset(client->states, KARENA_PAGE_IDLE | KARENA_PAGE_LAZY, half);
	memset(client->hints, 1, half / KARENA_CHUNK_PAGES);
	client_mark_idle(client, half, half);
	/* Below the limit they are left to the LRU, if memory.reclaim counts nothing else. */
	if (!kernel_counts_shrinker_pages()) {
		WAIT_UNTIL((cgroup_reclaim(PAGE_BYTES),
			    client_count_pages(client, KARENA_PAGE_ABSENT) >= half));
		EXPECT_EQ(half, resident_pages(client->start, BYTES));
	}
	/* 1 MiB is within the shrinker's LIMIT_MARGIN_PAGES. */
	WAIT_UNTIL((cgroup_set_limit("memory.max", cgroup_bytes() + MIB),
		    cgroup_reclaim(PAGE_BYTES),
		    client_count_pages(client, KARENA_PAGE_ABSENT) > half));
}

/* The shrinker takes no fault, so it has to pass the client to the worker. */
TEST_F(cgroup, pressure_reaches_a_client_whose_hints_are_swapped_out)
{
	struct fake_client *client = &self->client;

	SKIP_UNLESS_GUEST();
	swap_on();
	client_fill(client, 0, SMALL_BYTES / PAGE_BYTES);
	client_mark_idle(client, 0, SMALL_BYTES / PAGE_BYTES);
	cgroup_enter();
	ASSERT_EQ(0, madvise(client->hints, PAGE_BYTES, MADV_PAGEOUT));
	WAIT_UNTIL((cgroup_reclaim(PAGE_BYTES), !resident_pages(client->start, BYTES)));
	swap_off();
}

TEST_F(cgroup, pressure_elsewhere_takes_nothing)
{
	client_fill(&self->client, 0, self->client.pages);
	client_mark_idle(&self->client, 0, self->client.pages);
	cgroup_reclaim(BYTES);
	EXPECT_EQ(self->client.pages, client_count_pages(&self->client, KARENA_PAGE_IDLE));
}

TEST_F(cgroup, pressure_on_the_machine_takes_young_pages)
{
	SKIP_UNLESS_GUEST();
	cgroup_enter();
	client_fill(&self->client, 0, self->client.pages);
	client_mark_idle(&self->client, 0, self->client.pages);
	WAIT_UNTIL((write_text("/proc/sys/vm/drop_caches", "2"),
		    !resident_pages(self->client.start, self->client.bytes)));
}

TEST_F(cgroup, a_child_that_moved_after_it_rang_is_covered)
{
	pid_t child = fork_child();

	if (!child) {
		client_notify(&self->client);
		cgroup_enter();
		client_fill(&self->client, 0, self->client.pages);
		client_mark_idle(&self->client, 0, self->client.pages);
		stop_self();
	}
	wait_for_stop(child);
	WAIT_UNTIL((cgroup_reclaim(BYTES), cgroup_bytes() < BYTES / 8));
	end_child(child);
}

/*
 * The states of a forked child are copy-on-write, so only the worker can release its pages. A
 * charge does not wait for the worker, so this repeats the pressure instead of setting a limit.
 */
TEST_F(cgroup, both_sides_of_a_fresh_fork_yield_to_pressure)
{
	pid_t child;

	cgroup_enter();
	client_fill(&self->client, 0, self->client.pages);
	client_mark_idle(&self->client, 0, self->client.pages);
	child = fork_child();
	if (!child)
		stop_self();
	wait_for_stop(child);
	WAIT_UNTIL((cgroup_reclaim(PAGE_BYTES), cgroup_bytes() < BYTES / 4));
	end_child(child);
}

TEST_F(cgroup, swapped_pages_and_states_are_released)
{
	struct fake_client *client = &self->client;
	pid_t child;

	SKIP_UNLESS_GUEST();
	swap_on();
	child = fork_child();
	if (!child) {
		client_fill(client, 0, SMALL_BYTES / PAGE_BYTES);
		CHECK(!madvise(client->start, SMALL_BYTES, MADV_PAGEOUT));
		client_mark_idle(client, 0, SMALL_BYTES / PAGE_BYTES);
		CHECK(!madvise(client->states, client->pages, MADV_PAGEOUT));
		CHECK(!madvise(client->hints, PAGE_BYTES, MADV_PAGEOUT));
		CHECK_OP(mapping_bytes(client->start, "Swap"), >, SMALL_BYTES / 2);
		client->root->delay_ms = SOON_MS;
		WAIT_UNTIL(!mapping_bytes(client->start, "Swap"));
		_exit(0);
	}
	EXPECT_EQ(0, wait_for(child));
	swap_off();
}

/* A shared mapping merges with no other, so this takes the write lock and allocates nothing. */
static void call_mprotect(void *page)
{
	CHECK(!mprotect(page, PAGE_BYTES, PROT_READ) && !mprotect(page, PAGE_BYTES, PROT_NONE));
}

static void call_mmap(void *page __attribute__((unused)))
{
	CHECK(!munmap(map_table(PAGE_BYTES), PAGE_BYTES));
}

/* Changing this many PTEs keeps the write lock held nearly all the time. */
static void call_long_mprotect(void *)
{
	static thread_local char *start;

	if (!start)
		start = touch(map_base_pages(SMALL_BYTES), SMALL_BYTES);
	CHECK(!mprotect(start, SMALL_BYTES, PROT_READ));
	CHECK(!mprotect(start, SMALL_BYTES, PROT_READ | PROT_WRITE));
}

/* Each fork also write-protects the page states again. */
static void call_fork(void *page __attribute__((unused)))
{
	pid_t child = fork_child();

	if (!child)
		_exit(0);
	CHECK_OP(wait_for(child), ==, 0);
}

static void (*take_write_lock)(void *page);
static int started_writer_count;

static void *run_writer(void *page)
{
	take_write_lock(page);
	__atomic_fetch_add(&started_writer_count, 1, __ATOMIC_RELAXED);
	for (;;)
		take_write_lock(page);
	return NULL;
}

/* Threads that keep the mmap write lock held or awaited. */
static void start_writers(void (*function)(void *page))
{
	take_write_lock = function;
	for (int i = 0; i < WRITER_COUNT; i++)
		start_thread(run_writer,
			     mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
	WAIT_UNTIL(__atomic_load_n(&started_writer_count, __ATOMIC_RELAXED) == WRITER_COUNT);
}

/* These cgroups have no limit, as mmap and fork charge while they hold the write lock. */
FIXTURE(busy_lock){};

FIXTURE_VARIANT(busy_lock)
{
	void (*take_write_lock)(void *page);
};

FIXTURE_VARIANT_ADD(busy_lock, by_mprotect){ call_mprotect };
FIXTURE_VARIANT_ADD(busy_lock, by_long_mprotect){ call_long_mprotect };
FIXTURE_VARIANT_ADD(busy_lock, by_mmap){ call_mmap };
FIXTURE_VARIANT_ADD(busy_lock, by_fork){ call_fork };

FIXTURE_SETUP(busy_lock)
{
	cgroup_create(0);
}

FIXTURE_TEARDOWN(busy_lock)
{
	cgroup_remove();
}

TEST_F(busy_lock, a_heap_yields_to_pressure_and_to_age)
{
	pid_t child = fork_child();

	if (!child) {
		struct fake_client client;

		cgroup_enter();
		client = client_create(SMALL_BYTES, NEVER_MS);
		start_writers(variant->take_write_lock);
		client_mark_idle(&client, 0, client.pages / 2);
		WAIT_UNTIL((cgroup_reclaim(PAGE_BYTES),
			    client_count_pages(&client, KARENA_PAGE_ABSENT) == client.pages / 2));
		CHECK(client_is_filled(&client, client.pages / 2, client.pages / 2, FILL_BYTE));
		client.root->delay_ms = SOON_MS;
		client_mark_idle(&client, client.pages / 2, client.pages / 2);
		WAIT_UNTIL_ABSENT(&client, client.pages);
		_exit(0);
	}
	EXPECT_EQ(0, wait_for(child));
}

TEST_HARNESS_MAIN
