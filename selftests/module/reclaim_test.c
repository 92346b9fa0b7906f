// SPDX-License-Identifier: MIT
/* The worker's and the shrinker's side of the protocol, against a fake client. */
#include "module/module.h"

#define BYTES (4 * MIB)
#define GREEDY_CHILDREN 8
#define MAX_TURNS 200

static void release_all_pages(const struct fake_client *client)
{
	client_mark_idle(client, 0, client->pages);
	WAIT_UNTIL_ABSENT(client, client->pages);
	CHECK_OP(resident_pages(client->start, client->bytes), ==, 0);
}

TEST(idle_pages_go_and_no_others)
{
	const uint8_t kept[] = { KARENA_PAGE_USED, KARENA_PAGE_USED | KARENA_PAGE_IDLE,
				 KARENA_PAGE_IDLE | 0x10, KARENA_PAGE_CLEAN, UINT8_MAX };
	/* The last chunk is short, and the states after it are not the arena's. */
	struct fake_client client = client_create(BYTES - 2 * PAGE_BYTES, SOON_MS);

	client.states[client.pages] = KARENA_PAGE_IDLE;
	for (long page = 0; page < client.pages; page += 2) {
		client.states[page] = kept[page % sizeof(kept)];
		client_mark_idle(&client, page + 1, 1);
	}
	WAIT_UNTIL_ABSENT(&client, client.pages / 2);
	EXPECT_EQ(client.pages / 2, resident_pages(client.start, client.bytes));
	for (long page = 0; page < client.pages; page++)
		EXPECT_TRUE(client_is_filled(&client, page, 1, page % 2 ? 0 : FILL_BYTE));
	EXPECT_EQ(KARENA_PAGE_IDLE, client.states[client.pages]);
	WAIT_UNTIL(!client.root->claim && !client.hints[0] && !client.hints[1]);
}

/* Whether the first page grew older, and could still be taken back whole. */
static bool ages_and_stays(const struct fake_client *client)
{
	volatile uint8_t *state = client->states;
	bool aged;

	client_fill(client, 0, 1);
	client_mark_idle(client, 0, 1);
	WAIT_UNTIL(*state != KARENA_PAGE_IDLE);
	aged = *state > KARENA_PAGE_IDLE && *state < KARENA_PAGE_IDLE + KARENA_RELEASE_AGE;
	client_mark_used(client, 0, 1);
	return aged && client_is_filled(client, 0, 1, FILL_BYTE);
}

/* A test that is kept off its processor for most of the delay misses a turn, and starts again. */
TEST(pages_age_one_step_at_a_time_and_reuse_resets_them)
{
	struct fake_client client = client_create(BYTES, 1000);

	for (int turn = 0, in_a_row = 0; in_a_row <= KARENA_RELEASE_AGE; turn++) {
		ASSERT_GT(MAX_TURNS, turn);
		in_a_row = ages_and_stays(&client) ? in_a_row + 1 : 0;
	}
	EXPECT_TRUE(client_is_filled(&client, 0, client.pages, FILL_BYTE));
}

TEST(a_change_of_delay_is_followed)
{
	struct fake_client client = client_create(BYTES, NEVER_MS);
	long visits = read_total("worker_visits");

	client_mark_idle(&client, 0, client.pages);
	WAIT_UNTIL(read_total("worker_visits") > visits + KARENA_RELEASE_AGE);
	EXPECT_TRUE(client_is_filled(&client, 0, client.pages, FILL_BYTE));
	client.root->delay_ms = 0;
	WAIT_UNTIL_ABSENT(&client, client.pages);
}

static long count_faults_of_two_notifications(const struct fake_client *client)
{
	long faults;

	/* The first call may itself fault. */
	page_faults();
	faults = page_faults();
	client_notify(client);
	client_notify(client);
	return page_faults() - faults;
}

TEST(the_worker_is_idle_until_the_doorbell_faults)
{
	struct fake_client client = client_create(BYTES, SOON_MS);

	SKIP_UNLESS_GUEST();
	release_all_pages(&client);
	wait_for_idle_worker();
	WAIT_UNTIL(count_faults_of_two_notifications(&client) == 1);
	client_fill(&client, 0, client.pages);
	wait_for_idle_worker();
	release_all_pages(&client);
}

TEST(locked_pages_stay_and_are_not_polled)
{
	struct fake_client client = client_create(BYTES, SOON_MS);

	SKIP_UNLESS_GUEST();
	ASSERT_EQ(0, mlock(client_get_page(&client, 10), 5 * PAGE_BYTES));
	client_mark_idle(&client, 0, client.pages);
	WAIT_UNTIL_ABSENT(&client, client.pages - 5);
	wait_for_idle_worker();
	EXPECT_EQ(5, client_count_pages(&client, KARENA_PAGE_IDLE));
	EXPECT_TRUE(client_is_filled(&client, 10, 5, FILL_BYTE));

	/* They do not hold up the ageing of their neighbours. */
	client_fill(&client, 0, 1);
	client_mark_idle(&client, 0, 1);
	WAIT_UNTIL_ABSENT(&client, client.pages - 5);

	ASSERT_EQ(0, munlockall());
	client_notify(&client);
	WAIT_UNTIL_ABSENT(&client, client.pages);
}

TEST(shared_read_only_and_unmapped_pages_are_refused)
{
	struct fake_client client = client_create(BYTES, SOON_MS);

	ASSERT_NE(MAP_FAILED, mmap(client_get_page(&client, 1), PAGE_BYTES, PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	client_fill(&client, 1, 1);
	ASSERT_EQ(0, mprotect(client_get_page(&client, 3), PAGE_BYTES, PROT_READ));
	ASSERT_EQ(0, munmap(client_get_page(&client, 5), PAGE_BYTES));
	client_mark_idle(&client, 0, client.pages);
	WAIT_UNTIL_ABSENT(&client, client.pages - 3);
	EXPECT_EQ(0, trim_process(0));
	EXPECT_EQ(3, client_count_pages(&client, KARENA_PAGE_IDLE));
	EXPECT_TRUE(client_is_filled(&client, 1, 1, FILL_BYTE) &&
		    client_is_filled(&client, 3, 1, FILL_BYTE));
}

TEST(states_in_shared_memory_are_not_written)
{
	struct fake_client client = client_create(BYTES, 0);

	ASSERT_NE(MAP_FAILED, mmap(client.states, client.pages, PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	client_mark_idle(&client, 0, client.pages);
	EXPECT_EQ(0, trim_process(0));
	EXPECT_TRUE(is_filled(client.states, KARENA_PAGE_IDLE, client.pages));
}

TEST(nothing_is_released_once_the_doorbell_is_unmapped)
{
	struct fake_client gone = client_create(BYTES, NEVER_MS), clock = client_create(BYTES, 400);

	client_mark_idle(&gone, 0, gone.pages);
	ASSERT_EQ(0, munmap((void *)gone.doorbell, PAGE_BYTES));
	gone.root->delay_ms = 0;
	release_all_pages(&clock);
	EXPECT_TRUE(client_is_filled(&gone, 0, gone.pages, FILL_BYTE));
}

TEST(two_heaps_in_one_process)
{
	struct fake_client first = client_create(BYTES, SOON_MS), second = client_create(BYTES, 0);

	release_all_pages(&first);
	EXPECT_TRUE(client_is_filled(&second, 0, second.pages, FILL_BYTE));
	release_all_pages(&second);
	EXPECT_EQ(2, get_row(getpid()).stats.arenas);
	/* A fault of ours during a zap makes the count a little low. */
	WAIT_UNTIL(get_row(getpid()).stats.released_bytes > BYTES * 3 / 2);
	EXPECT_GE(2 * BYTES, get_row(getpid()).stats.released_bytes);
}

TEST(each_side_of_a_fork_releases_only_its_own)
{
	static struct karena_root root_in_data = { .delay_ms = 1 };
	struct fake_client client = client_prepare(BYTES, SOON_MS);
	long half = client.pages / 2;
	pid_t child;

	root_in_data = *client.root;
	client.root = &root_in_data;
	client_attach(&client);
	client_fill(&client, 0, client.pages);
	child = fork_child();
	client_mark_idle(&client, child ? 0 : half, half);
	WAIT_UNTIL_ABSENT(&client, half);
	if (!child) {
		stop_self();
		_exit(!client_is_filled(&client, 0, half, FILL_BYTE) ||
		      !client_is_filled(&client, half, half, 0));
	}
	wait_for_stop(child);
	EXPECT_TRUE(client_is_filled(&client, 0, half, 0) &&
		    client_is_filled(&client, half, half, FILL_BYTE));
	kill(child, SIGCONT);
	EXPECT_EQ(0, wait_for(child));
}

TEST(a_child_that_never_rings_loses_the_idle_pages_it_inherits)
{
	struct fake_client client = client_create(BYTES, NEVER_MS);
	pid_t child;

	client_mark_idle(&client, 0, client.pages);
	child = fork_child();
	if (!child) {
		client.root->delay_ms = SOON_MS;
		stop_self();
	}
	wait_for_stop(child);
	WAIT_UNTIL(get_row(child).stats.released_bytes > BYTES / 2);
	EXPECT_TRUE(client_is_filled(&client, 0, client.pages, FILL_BYTE));
	end_child(child);
}

TEST(reuse_races_the_worker_and_loses_nothing)
{
	struct fake_client client = client_create(64 * PAGE_BYTES, 0);
	long released = read_total("worker_released_bytes");
	struct rng rng = { 1 };

	client_mark_idle(&client, 0, client.pages);
	while (read_total("worker_released_bytes") < released + 16 * MIB) {
		for (int turn = 0; turn < 200; turn++) {
			long page = (long)rng_below(&rng, client.pages);

			client_fill(&client, page, 1);
			ASSERT_TRUE(client_is_filled(&client, page, 1, FILL_BYTE));
			client_mark_idle(&client, page, 1);
		}
	}
}

/* Every entry of a full table names one vast arena, and every hint of that is set. */
static void list_endless_work(struct fake_client *client)
{
	const long bytes = 64 * GIB, pages = bytes / PAGE_BYTES,
		   chunks = pages / KARENA_CHUNK_PAGES;
	struct karena_arena *table = map_table(KARENA_MAX_ARENAS * sizeof(*table));
	char *room = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(room != MAP_FAILED);
	table[0] = (struct karena_arena){
		.start = (uintptr_t)room,
		.pages = pages,
		.states = (uintptr_t)memset(map_table(pages), KARENA_PAGE_IDLE, pages),
		.hints = (uintptr_t)memset(map_table(chunks), 1, chunks),
	};
	for (int i = 1; i < KARENA_MAX_ARENAS; i++)
		table[i] = table[0];
	client->root->arenas = (uintptr_t)table;
	client->root->arena_count = UINT32_MAX;
	client_notify(client);
}

TEST(endless_work_starves_nobody)
{
	struct fake_client greedy = client_create(PAGE_BYTES, 0), modest;
	pid_t children[GREEDY_CHILDREN];

	list_endless_work(&greedy);
	for (int i = 0; i < GREEDY_CHILDREN; i++)
		if (!(children[i] = fork_child()))
			pause();
	EXPECT_ERRNO(EAGAIN, trim_process(0));
	client_destroy(&greedy);
	modest = client_create(BYTES, SOON_MS);
	release_all_pages(&modest);
	for (int i = 0; i < GREEDY_CHILDREN; i++)
		end_child(children[i]);
}

/* Half of the words are random, and half are plausible: small numbers and the client's addresses.
 */
static void spoil(struct rng *rng, const struct fake_client *client, void *start, long bytes)
{
	const uintptr_t plausible[] = { 1,
					2,
					client->pages,
					(uintptr_t)client->start,
					(uintptr_t)client->state,
					(uintptr_t)client->states,
					(uintptr_t)client->hints,
					(uintptr_t)client->doorbell };
	uint64_t *words = start;

	for (long i = 0; i < bytes / (long)sizeof(*words); i++)
		if (!rng_below(rng, 4))
			words[i] = rng_below(rng, 2) ?
					   rng_next(rng) :
					   plausible[rng_below(rng, ARRAY_SIZE(plausible))];
}

static void spoil_state_in_every_way(const struct fake_client *client)
{
	const struct client_state whole = *client->state;
	struct rng rng = { 2 };

	for (int turn = 0; turn < 300; turn++) {
		struct client_state spoiled = whole;

		spoil(&rng, client, &spoiled, sizeof(spoiled));
		/* An arena that began in another mapping would let the test zap its own libc. */
		if (spoiled.table[0].start % PAGE_BYTES == 0)
			spoiled.table[0].start = whole.table[0].start;
		spoiled.table[1].start |= 1;
		*client->state = spoiled;
		client_mark_idle(client, 0, client->pages);
		spoil(&rng, client, client->states, client->pages);
		CHECK(trim_process(0) >= 0);
		CHECK_OP(get_row(getpid()).stats.live_bytes, <, GIB);
	}
	*client->state = whole;
	client_mark_idle(client, 0, client->pages);
	CHECK(!munmap(client->states, client->pages) && trim_process(0) >= 0);
	CHECK(!munmap(client->hints, PAGE_BYTES) && trim_process(0) == 0);
	CHECK(!munmap(client->state, sizeof(whole)) && trim_process(0) == 0);
	client_notify(client);
}

TEST(garbage_or_unmapped_state_harms_nobody_else)
{
	struct fake_client client = client_create(BYTES, 0);
	pid_t child = fork_child();

	if (!child) {
		switch_user(ALICE);
		spoil_state_in_every_way(&client);
		stop_self();
	}
	wait_for_stop(child);
	EXPECT_EQ(0, get_row(child).stats.arenas);
	EXPECT_TRUE(client_is_filled(&client, 0, client.pages, FILL_BYTE));
	EXPECT_EQ(client.pages, client_count_pages(&client, KARENA_PAGE_USED));
	release_all_pages(&client);
	if (in_guest())
		wait_for_idle_worker();
	end_child(child);
}

TEST_HARNESS_MAIN
